"""Place a block that has no label, but begins as a file does and can only be one of the task's new files."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from orchestrator.core.planned_code import FileEdit
from orchestrator.plans.code.blocks import Block, PlanStep, is_elided
from orchestrator.plans.code.placement import Placement, holds_other_files, is_allowed, is_in_doubt
from orchestrator.plans.parse import paths
from orchestrator.toolchains.registry import is_test

_START_OF_A_FILE = re.compile(
    r"(?:(?://|# |--).*\n|/\*(?s:.*?)\*/\n|\n)*+"
    r"(?:#!|\"\"\"|import |from [\w.]+ import |using [\w.]+;|package |namespace [\w.]+;|#include |#pragma once"
    r"|use [\w:]+|<\?|<!doctype |<Project |['\"]use \w+['\"]|const [^=\n]+= require\()",
    re.I,
)
_MORE_THAN_IMPORTS = re.compile(r"^(?!import|from|using|use |#|//)[^\s)}]", re.M)
_START_BY_EXTENSION = {".json": ("{",), ".md": ("# ", "---\n")}
_TEST_CASE = re.compile(
    r"^[ \t]*+(?:(?:async )?def test_|(?:describe|it|test)(?:\.\w+)?\(|func [Tt]est|TEST(?:_F)?\("
    r"|@Test|\[Fact|#\[test)",
    re.M,
)
_NOT_THE_WHOLE_FILE = re.compile(
    r"\b(?:append\w*|insert\w*|replace|change|update|modify|extend|add(?: \w+){0,4} to|imports?|top of|start\w* with"
    r"|interfaces?:|contracts?|signatures?|structure|shape|pattern|template:|usage|use|callers?|assert\w*"
    r"|produces|consumes|expected|output|existing|current|before|after|first part|stubs?)(?!\w)",
    re.I,
)


def placements(
    steps: Sequence[PlanStep],
    placed: Collection[str | Block],
    files: Collection[str],
    open_files: Collection[str],
) -> Iterator[Placement]:
    """`open_files` are the task's new files that have no code yet."""
    kinds = Counter(_kind(block) for step in steps for block in step.blocks if block not in placed)
    for step in steps if open_files else ():
        for block, lead in step.blocks_with_leads():
            if block in placed or is_in_doubt(block, step, lead):
                continue
            found = _candidates(block, step, lead, files, is_only_of_its_kind=kinds[_kind(block)] == 1)
            if (
                len(found) == 1
                and _is_a_whole_file(block, found[0])
                and not _is_for_another_file(block, found[0], files)
            ):
                edit = FileEdit("create", found[0], block.text)
                if is_allowed(edit, files, open_files):
                    yield Placement((edit,), (block,))


def _kind(block: Block) -> tuple[str, bool]:
    return block.language, _holds_tests(block)


def _holds_tests(block: Block) -> bool:
    return bool(_TEST_CASE.search(block.text))


def _candidates(
    block: Block, step: PlanStep, lead: list[str], files: Collection[str], is_only_of_its_kind: bool
) -> list[str]:
    """The task's files that the line above the block or its step's title names, or else all that it suits."""
    above = lead[-1] if lead else ""
    if _NOT_THE_WHOLE_FILE.search(above):
        return []
    if named := paths.mentioned(above):
        return _files_called(named, files)
    if not step.title or _NOT_THE_WHOLE_FILE.search(step.title):
        return []
    if len(step.blocks) == 1 and (named := paths.mentioned(step.title)):
        return _files_called(named, files)
    suited = [path for path in files if block.suits(path) and is_test(path) == _holds_tests(block)]
    return suited if is_only_of_its_kind else []


def _files_called(names: list[str], files: Collection[str]) -> list[str]:
    """None unless the first name is of one of `files`: later ones are often only for comparison."""
    if not any(names[0] in paths.suffixes(path) for path in files):
        return []
    return [path for path in files if set(names) & set(paths.suffixes(path))]


def _is_a_whole_file(block: Block, path: str) -> bool:
    if not block.suits(path) or is_elided(block.text) or (is_test(path) and not _holds_tests(block)):
        return False
    if start := _START_BY_EXTENSION.get(posixpath.splitext(path)[1]):
        return block.text.startswith(start)
    return bool(_START_OF_A_FILE.match(block.text) and _MORE_THAN_IMPORTS.search(block.text))


def _is_for_another_file(block: Block, path: str, files: Collection[str]) -> bool:
    """Code that imports the file only shows how to use it. A comment on top may name another file or place."""
    module = re.escape(posixpath.splitext(posixpath.basename(path))[0])
    import_of_it = rf"(?m)^(?:from|import|\}} from) [^\n]*\b{module}(?:\.[jt]s)?(?:['\"]|$| import)"
    first_line = block.text.partition("\n")[0]
    comment = first_line if first_line.startswith(("#", "//", "--")) else ""
    return bool(
        re.search(import_of_it, block.text)
        or _NOT_THE_WHOLE_FILE.search(comment)
        or set(paths.mentioned(comment)) - set(paths.suffixes(path))
        or holds_other_files(block.text, files)
    )
