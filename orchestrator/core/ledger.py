"""A cycle's summary in Markdown, which is the readable ledger."""

import re
from collections.abc import Iterator

from orchestrator.core import check_report, deferred_findings, tryouts
from orchestrator.core.dispatch import Usage
from orchestrator.core.progress import Progress
from orchestrator.core.task_state import WorkState
from orchestrator.core.text import count, one_line
from orchestrator.core.work import Check

_COMMAND_WIDTH = 80


def tests_line(progress: Progress) -> str:
    """How the branch's tests stand, as plain text."""
    check = progress.tip_check
    if check is None:
        return "not run yet"
    if check.outcome == "empty":
        return "unverified: the branch has no tests to run"
    passed = f"{check.passed:,} passed" if check.passed else "passed"
    if check.outcome == "passed" and not check.ran_tests:
        return f"none; the build passed ({_commands(check)})"
    if check.outcome == "passed":
        return f"{passed} ({_commands(check)})"
    failing = count(len(check.distinct_failures), "test") if check.failures else "the suite"
    before = progress.checks.baseline
    old = before and before.outcome == "failed" and set(check.failures) <= set(before.failures)
    why = "still failing, as before this cycle" if old else "failing, which you accepted"
    return f"{failing} {why}{f'; {passed}' if check.passed else ''} ({_commands(check)})"


def _commands(check: Check) -> str:
    """One of the commands that ran, and a count of the others. A failing one comes first, then a test command."""
    ran = [part for part in check.parts if part.outcome not in ("excluded", "pending")]
    if len(ran) <= 1:
        return one_line(check.command or "", _COMMAND_WIDTH)
    named = min(ran, key=lambda part: (not part.is_red, part.kind != "test"))
    return f"{one_line(named.command, _COMMAND_WIDTH)}, and {count(len(ran) - 1, 'other check')}"


def status_words(state: WorkState) -> str:
    """A task's status with what qualifies it, as plain text."""
    if state.status == "blocked":
        return f"blocked: {state.blocked_reason}"
    if state.status != "landed":
        return state.status
    if state.landed_check is None:
        return "done before this run"
    words = "landed" if state.landed_commit else "done, with nothing to commit"
    return f"{words}, unverified (no tests yet)" if state.landed_check.outcome == "empty" else words


def caveats(progress: Progress) -> dict[str, list[str]]:
    """What a reader should know before merging, by heading, as plain text."""
    states = progress.all_work
    landed = [state for state in states if state.status == "landed"]
    flaky = {
        name
        for check in progress.checks.by_tree.values()
        if check.flaky
        for name in check.flaky_tests or ("the suite",)
    }
    found = {
        "Skipped": [f"{state.id}: {state.title}" for state in states if state.status == "skipped"],
        "Still open": list(dict.fromkeys(_open_findings(progress))),
        "Not checked": check_report.not_checked(progress.tip_check) if progress.tip_check else (),
        "Failed when tried, and not tried again after the fix": tryouts.failed_and_not_tried_again(
            progress.branch_review
        ),
        "Tests changed or removed, as a reviewer accepted": [
            f"{state.id}: {loss.name}"
            for state in states
            if state.status == "landed"
            for loss in state.testing.losses
        ],
        "Made by agents but not committed": [
            f"{state.id}: {line}"
            for state in states
            if (left_out := state.implementation.left_out)
            for line in left_out.lines
        ],
        "Conflicts settled by choosing a version": [
            f"{state.id}: {choice.description}" for state in landed for choice in state.base.choices.values()
        ],
        "Files with the same number": [
            f"{state.id}: {line}" for state in landed for line in state.base.clashes
        ],
        "Slower than it could be": [check_report.COLLIDED] if progress.checks.collided else (),
        "Parked findings": [
            f"{state.id}: {finding.title} ({why})"
            for state in states
            for finding, why in deferred_findings.parked(progress, state)
        ],
        "The judge overruled the plan": [
            f"{state.id}: {ruling}" for state in states for ruling in state.reviews.plan_overruled
        ],
        "Flaky: failed once, then passed": sorted(flaky),
        "Agents' concerns": [
            f"{state.id}: {state.implementation.summary}"
            for state in states
            if state.status == "landed" and state.implementation.has_concerns
        ],
        "Left for you": [
            f"{state.id}: {step}"
            for state in states
            if state.status == "landed"
            for step in state.implementation.left_for_user
        ],
    }
    return {heading: [one_line(line, 500) for line in lines] for heading, lines in found.items() if lines}


def markdown(progress: Progress, usage: Usage) -> str:
    return "\n".join(_lines(progress, usage)) + "\n"


def _requirement_lines(progress: Progress) -> list[str]:
    if not (result := tryouts.latest(progress.branch_review)):
        return []
    lines = []
    for name, status in tryouts.statuses(result).items():
        commands = [each.command for each in result.tried if each.requirement == name and each.command]
        lines.append(f"{name}: {status} ({'; '.join(commands)})" if commands else f"{name}: {status}")
    return lines


def _open_findings(progress: Progress) -> Iterator[str]:
    for state in progress.all_work:
        if state.status == "blocked":
            yield from (f"{state.id}: {fault.title}" for fault in state.faults)
    # A skipped task takes its faults with it. A skipped review's fix is lost, so all that it found remains.
    review = progress.branch_review
    if review and review.status == "skipped":
        yield from (f"{review.id}: {finding.title}" for finding in review.reviews.all_blocking)


def _lines(progress: Progress, usage: Usage) -> Iterator[str]:
    yield f"# {escaped(progress.opened.title)}\n"
    yield f"- **Tests:** {escaped(tests_line(progress))}"
    if progress.branch_review:
        yield f"- **In use:** {escaped(tryouts.summary(progress.branch_review))}"
    yield f"- **Spent:** {usage.price}, {count(usage.tokens, 'token')}\n"
    yield "| Task | Title | Status | Fix rounds | Model | Commit |\n|---|---|---|---|---|---|"
    minor: list[str] = []
    for state in progress.all_work:
        model = state.implementation.model or ""
        cells = (state.id, state.title, status_words(state), str(state.round), model)
        yield f"| {' | '.join(map(escaped, cells))} | {(state.landed_commit or '')[:10]} |"
        minor += [
            f"{state.id}: {each.title}. {each.detail}" for each in deferred_findings.minor(progress, state)
        ]
    sections = {
        "Requirements": _requirement_lines(progress),
        **caveats(progress),
        "Minor findings": minor,
        "Key decisions": progress.decisions,
    }
    for heading, lines in sections.items():
        if lines:
            yield f"\n## {heading}\n"
            yield from (f"- {escaped(line)}" for line in lines)


def escaped(text: str, width: int = 500) -> str:
    """No markup, HTML, mention or closing keyword in text from a plan or a model takes effect."""
    safe = re.sub(r"([\\`*_\[\]|~!$])", r"\\\1", one_line(text, width).replace("&", "&amp;"))
    return re.sub(r"(?i)([@#]|/issues/|\bGH-)(?=\w)", "\\1\u200b", safe.replace("<", "&lt;"))
