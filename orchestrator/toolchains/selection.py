"""Decide which of the commands that a project proposes become its checks.

A command is adopted only if every program that it runs is known to check, is a harmless helper, or is the
project's own program under a check's name. A script that mixes checks, or holds something that we will not run,
is split into its lines.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from orchestrator.toolchains import calls, script_names
from orchestrator.toolchains.calls import CommandLine, ProgramCall
from orchestrator.toolchains.files import Folder
from orchestrator.toolchains.model import CHECK_ORDER, CandidateCheck, CheckKind, NotAdopted, in_folder
from orchestrator.toolchains.tool_runs import AdoptedRuns, CheckSource, ToolRun

_REFUSALS = {
    "publish": "it publishes or deploys",
    "rewrite": "it rewrites files",
    "unsuitable": "it never ends, cannot fail, or needs a browser, a container or another platform",
    "unknown": "it is not known to be a check",
}


@dataclass(frozen=True)
class Proposal:
    """Shell text that may hold checks."""

    source: CheckSource
    folder: Folder
    text: str
    origin: str
    kind: CheckKind | None = None
    """What it is known to check, from its place."""
    exports: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()
    file_list: str = ""
    """A command that lists the files to pass to it, separated by NUL."""


class Selection:
    """The checks adopted so far. The most trusted source is read first, and the first to run a tool wins."""

    def __init__(
        self,
        adapt: Callable[[ProgramCall, Sequence[str]], str],
        is_member: Callable[[Folder, Folder], bool],
    ) -> None:
        """`adapt` spells a call, given packages that it needs. `is_member` takes a package and a workspace."""
        self.checks: list[CandidateCheck] = []
        self.not_adopted: list[NotAdopted] = []
        self.adopted = AdoptedRuns(is_member)
        self._shells: dict[ToolRun, str] = {}
        """The check that each run is part of."""
        self._refused: set[tuple[str, ...]] = set()
        self._adapt = adapt

    def consider(self, proposal: Proposal) -> None:
        self._consider_lines(calls.follow(proposal.text, proposal.folder, proposal.kind), proposal)

    def _consider_lines(self, lines: Sequence[CommandLine], proposal: Proposal) -> None:
        helpers: list[CommandLine] = []
        for line in lines:
            effects = {call.effect for call in line.programs()}
            calls_script = any(call.scripts for call in line.calls)
            if self._should_split(line, proposal):
                self._split(line, proposal)
            elif checking := _without_fixing(line):
                self._consider_lines(checking, proposal)
            elif refused := next((each for each in _REFUSALS if each in effects), None):
                self._refuse(line, proposal, _reason(line, refused))
            elif kind := _kind_of(line):
                self._adopt(line, kind, proposal, [each for each in helpers if each.folder == line.folder])
                helpers = []
            elif "helper" in effects and "setup" not in effects:
                if _is_named_build(line):
                    self._adopt(line, "build", proposal, [])  # a build may be as little as `cp src/* dist`
                elif proposal.source != "ci" and line.stands_alone and not calls_script:
                    helpers.append(line)
            elif effects == {"nothing"} and calls_script and line.calls[0].scripts[0].kind:
                self._refuse(line, proposal, "it checks nothing")

    def _should_split(self, line: CommandLine, proposal: Proposal) -> bool:
        if line.statement.operators or len(line.calls) != 1 or not line.calls[0].scripts:
            return False
        programs = line.programs()
        if any(call.effect in (*_REFUSALS, "setup") for call in programs):
            has_check = any(call.kind and (call.kind, call.effect) != ("build", "own") for call in programs)
            return has_check or any(map(_is_fixing_linter, programs))
        if any(call.must_split for call in line.walk() if call is not line.calls[0]):
            return True
        scripts = line.calls[0].scripts
        if any(followed.script.must_split for followed in scripts):
            return True
        # Run apart, one check's failure hides no other's, and each test runner can write its own report.
        runs = [run for run in _tool_runs(line, proposal) if run.call.kind != "build"]
        is_mixed = (
            len({(run.call.kind, self.adopted.covering(run) is None) for run in runs}) > 1
            or len({run.name for run in runs if run.call.effect != "own"}) > 1
            or sum(run.call.effect == "test" for run in runs) > 1
            or len({run.call.folder for run in runs if run.call.kind == "test"}) > 1
        )
        return is_mixed and all(each.stands_alone for followed in scripts for each in followed.lines)

    def _split(self, line: CommandLine, proposal: Proposal) -> None:
        call = line.calls[0]
        has_refused = any(each.effect in _REFUSALS for each in line.programs())
        for followed in call.scripts:
            keeps_origin = proposal.source == "ci" or not followed.script.origin
            inner = replace(
                proposal,
                kind=followed.kind,
                origin=proposal.origin if keeps_origin else followed.script.origin,
                exports=(*proposal.exports, *line.exports, *call.command.assignments),
                packages=(*proposal.packages, *call.packages, *followed.script.packages),
            )
            # Without the step that was refused, a build's later steps have nothing to work on.
            lines = [each for each in followed.lines if not (has_refused and _is_own_build_step(each))]
            self._consider_lines(lines, inner)

    def _adopt(
        self, line: CommandLine, kind: CheckKind, proposal: Proposal, helpers: Sequence[CommandLine]
    ) -> None:
        runs = _tool_runs(line, proposal)
        if runs and all(map(self.adopted.covering, runs)):
            if proposal.source == "standard" and kind == "test":
                standard = CandidateCheck(
                    kind, line.folder.path, self._spelled(line, proposal), proposal.origin
                )
                self._keep_as_fallback(standard, runs[0])
            return
        if not line.stands_alone:
            self._refuse(line, proposal, "it depends on variables that we cannot work out")
            return
        if any(call.must_split for outer in line.calls if outer.scripts for call in outer.walk()):
            self._refuse(line, proposal, "it starts a task runner in a way that we cannot follow")
            return
        if "||" in line.statement.operators and not line.statement.can_exit_with_failure:
            self._refuse(line, proposal, "its failure is ignored")
            return
        command = " && ".join(self._spelled(each, proposal) for each in (*helpers, line))
        check = CandidateCheck(kind, line.folder.path, command, proposal.origin)
        # Tests may need a build, and must not lose it if a linter that also builds is left out.
        runs = [run for run in runs if run.call.kind != "build" or kind in ("build", "test")]
        for run in runs:
            self.adopted.add(run)
            self._shells[run] = check.shell
        if all(check.shell != other.shell for other in self.checks):
            self.checks.append(check)

    def _keep_as_fallback(self, standard: CandidateCheck, run: ToolRun) -> None:
        covering = self._shells[self.adopted.covering(run) or run]
        for index, check in enumerate(self.checks):
            if check.shell == covering != standard.shell and check.folder == standard.folder:
                self.checks[index] = replace(check, fallback=standard)

    def _refuse(self, line: CommandLine, proposal: Proposal, reason: str) -> None:
        """Name the command to the user, unless nobody would take it for a check, or we have named one like it."""
        words_compared = 1 if line.statement.operators else 3
        beginning = (line.folder.path, *line.statement.text.split()[:words_compared])
        if (
            proposal.source == "standard"
            or beginning in self._refused
            or _is_plainly_no_check(line, proposal)
        ):
            return
        self._refused.add(beginning)
        command = in_folder(line.folder.path, " ".join(line.statement.text.replace("\\\n", "").split()))
        self.not_adopted.append(NotAdopted(command, proposal.origin, reason))

    def _spelled(self, line: CommandLine, proposal: Proposal) -> str:
        statement = line.statement
        text = statement.text
        for call in sorted(line.calls, key=lambda call: call.typed.ends, reverse=True):
            if ends := call.typed.ends:
                start = ends[0] - len(call.typed.spelled[0]) - statement.start
                adapted = self._adapt(call, (*proposal.packages, *call.packages))
                text = text[:start] + adapted + text[ends[-1] - statement.start :]
        if proposal.file_list:
            text = f"{proposal.file_list} | xargs -0 -r {text}"
        exports = " ".join(dict.fromkeys((*proposal.exports, *line.exports)))
        if exports and (statement.operators or proposal.file_list):
            return f"(export {exports} && {text})"
        return f"{exports} {text}".strip()


def _is_fixing_linter(call: ProgramCall) -> bool:
    is_linter = call.tool is not None and call.tool.effect == "lint"
    return is_linter and call.effect == "rewrite" and "--fix" in call.command.spelled


def _without_fixing(line: CommandLine) -> list[CommandLine]:
    """Without `--fix`, a linter only checks. Empty for any other line."""
    if line.statement.operators or not line.stands_alone or not any(map(_is_fixing_linter, line.calls)):
        return []
    typed = line.calls[0].typed
    words = [*line.exports, *typed.assignments, *(word for word in typed.spelled if word != "--fix")]
    return calls.follow(" ".join(words), line.folder)


def _is_own_build_step(line: CommandLine) -> bool:
    effects = {call.effect for call in line.programs()}
    return (
        _kind_of(line) in ("build", None)
        and "build" not in effects
        and (_is_named_build(line) or "own" in effects)
    )


def _is_named_build(line: CommandLine) -> bool:
    return any(
        script_names.is_build(followed.script.name) for call in line.calls for followed in call.scripts
    )


def _kind_of(line: CommandLine) -> CheckKind | None:
    kinds = {call.kind for call in line.programs()}
    if kinds - {None} and "test" not in kinds and _is_named_build(line):
        return "build"
    return next((kind for kind in reversed(CHECK_ORDER) if kind in kinds), None)


def _is_plainly_no_check(line: CommandLine, proposal: Proposal) -> bool:
    """CI has many steps that nobody takes for a check."""
    if _kind_of(line) or any(call.tool and call.effect == "publish" for call in line.programs()):
        return False
    looks_like_check = re.search(r"check|lint|test\b|type|verify|format|fmt|audit", line.statement.text[:60])
    is_step_of_ci = proposal.source == "ci" and not (looks_like_check and line.folder.files)
    return is_step_of_ci or bool(line.statement.operators)


def _reason(line: CommandLine, effect: str) -> str:
    cause = next(call for call in line.programs() if call.effect == effect)
    if line.calls == (cause,):
        return _REFUSALS[effect]
    return (
        f"it runs `{' '.join(cause.command.spelled[:3])}`, and {_REFUSALS[effect].replace('it', 'that', 1)}"
    )


def _tool_runs(line: CommandLine, proposal: Proposal) -> list[ToolRun]:
    return [ToolRun.of(call, proposal.source, proposal.origin) for call in line.programs() if call.kind]
