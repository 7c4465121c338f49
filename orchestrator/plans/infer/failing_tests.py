"""Pair a task that only writes failing tests with the task that makes them pass.

It could never land alone, because the checks must pass at every commit.
"""

import posixpath
import re
from collections.abc import Sequence

from orchestrator.plans.infer import snippets
from orchestrator.plans.model import PlanTask
from orchestrator.toolchains.registry import is_for_tests

_FAILING_TESTS = re.compile(
    r"\bfailing(?: [\w-]+){0,3} (?:tests?|specs?)\b|(?-i:\bRED\b)|\(red\)|\bred (?:tests?|phase)"
    r"|\btests? first\b|\b(?:must|should|they|it|to) fail(?: (?:first|before|until|initially)|\))"
    r"|失败的?测试|失敗するテスト|先红|先写测试|падающ",
    re.I,
)
_EXPECTATION = re.compile(
    r"(?:^[\s*>-]*+|[.—–-] )(?:expect(?:ed)?\b(?![(.]| ?:?=)|esperado|erwartet|ожида|预期|期望|期待|예상)"
    r"|\b(?:verify|confirm|watch|see|ensure|make)\b[^\n]{0,30}? (?:fails?|pass(?:es)?)\b",
    re.I,
)
_FAILS = re.compile(r"fail|error|паден|失[败敗]|실패", re.I)
_PASSES = re.compile(
    r"(?<!not )\bpass|green|\b(?:0|no|zero|without) (?:\w+ )?(?:fail|error)|通过|全绿|통과", re.I
)
_TESTS = re.compile(r"\btests?\b|测试|テスト|тест|테스트", re.I)
_TESTS_SECTION = re.compile(r"\W{0,6}(?:tests? for\b|tests? first)|.{0,80}\bTDD\b", re.I)
_IMPLEMENTS = re.compile(r"\b(?:then|and) (?:implement|fix|make)|(?-i:\bGREEN\b)|再实现", re.I)
_LOOK_AHEAD = 30
"""How many tasks ahead the implementation is looked for."""


def partners(tasks: Sequence[PlanTask], checklist: bool) -> dict[str, str]:
    """Map the id of each task that only writes failing tests to the id of the task that makes them pass."""
    only_fails = _item_only_fails if checklist else _heading_only_fails
    red = [only_fails(task) for task in tasks]
    found = {}
    for position, task in enumerate(tasks):
        if red[position]:
            ahead = range(position + 1, min(len(tasks), position + 1 + _LOOK_AHEAD))
            later = [(tasks[other], red[other]) for other in ahead]
            if partner := _end_of_implementation(task, later) if checklist else _implementer(task, later):
                found[task.id] = partner.id
    return found


def _only_tests(task: PlanTask) -> bool:
    return all(map(is_for_tests, task.files))


def _heading_only_fails(task: PlanTask) -> bool:
    """It writes nothing but tests, and the last thing it expects of them is to fail."""
    if not _only_tests(task):
        return False
    if _FAILING_TESTS.search(task.title):
        return not _IMPLEMENTS.search(task.title)
    return bool(task.files) and _expects_failure(task)


def _expects_failure(task: PlanTask) -> bool:
    """Whether the last result that it expects is a failure."""
    for line in reversed(task.body.split("\n")):
        if expectation := _EXPECTATION.search(line):
            result = line[expectation.start() :][:300]
            return bool(_FAILS.search(result)) and not _PASSES.search(result)
    return False


def _item_only_fails(task: PlanTask) -> bool:
    if _FAILING_TESTS.search(task.title):
        return not _IMPLEMENTS.search(task.title) or (bool(task.files) and _only_tests(task))
    if not (_only_tests(task) and (task.files or _TESTS.search(task.title))):
        return False
    sections = task.sections if task.files else task.sections[-1:]
    return bool(_FAILING_TESTS.search(task.body)) or any(
        _TESTS_SECTION.match(section.title) or _FAILING_TESTS.search(section.text[:600])
        for section in sections
    )


def _implementer(test: PlanTask, later: list[tuple[PlanTask, bool]]) -> PlanTask | None:
    """The first task to run these tests, else the last to supply a module that they import, else the next."""
    candidates = [task for task, red in later if not red and not (task.files and _only_tests(task))]
    for task in candidates:
        runs = any(posixpath.basename(path) in task.body for path in test.files)
        if runs and task.files and not _expects_failure(task):
            return task
    words = snippets.names(test.body.lower())
    suppliers: dict[str, PlanTask] = {}
    for task in candidates:
        for path in task.files:
            stem = posixpath.basename(snippets.module_of(path.lower()))
            if not is_for_tests(path) and words & {stem, f"test_{stem}", f"{stem}_test"}:
                suppliers.setdefault(stem, task)
    return max(suppliers.values() or candidates[:1], key=lambda task: task.line, default=None)


def _end_of_implementation(test: PlanTask, later: list[tuple[PlanTask, bool]]) -> PlanTask | None:
    """A checklist does not say which item makes a test pass, so take the last of the next section."""
    last = None
    for task, red in later:
        if last and (red or _leaves_section(test, last, task)):
            break
        if not red:
            last = task
    return last


def _leaves_section(test: PlanTask, last: PlanTask, task: PlanTask) -> bool:
    """The section is the outermost one or, where the tests and the code share one, the innermost."""
    if test.sections == last.sections:
        return task.sections != last.sections
    return task.sections[:1] != last.sections[:1]
