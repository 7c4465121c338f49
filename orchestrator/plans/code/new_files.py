"""Place a block that has no label, but begins as a file does and can only be one of the task's new files."""

import posixpath
import re
from collections.abc import Collection, Iterator, Sequence

from orchestrator.core.planned_code import FileEdit
from orchestrator.plans.code.blocks import SHELLS, Block, PlanStep, is_elided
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
_HOLDS_TESTS = re.compile(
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
    unplaced = [block for step in steps for block in step.blocks if block not in placed]
    for step in steps:
        for block, lead in step.blocks_with_leads():
            nearest = lead[-1] if lead else ""
            if block in placed or is_in_doubt(block, step, lead) or _NOT_THE_WHOLE_FILE.search(nearest):
                continue
            named = paths.mentioned(nearest)
            if not named and len(step.blocks) == 1 and not _NOT_THE_WHOLE_FILE.search(step.title):
                named = paths.mentioned(step.title)
            if named:
                found = [path for path in files if set(named) & set(paths.suffixes(path))]
                found = [] if found and named[0] not in paths.suffixes(found[0]) else found
            elif step.title and not _NOT_THE_WHOLE_FILE.search(step.title):
                found = _by_elimination(block, unplaced, files)
            else:
                continue
            if len(found) == 1 and _could_be(block, found[0], files):
                edit = FileEdit("create", found[0], block.text)
                if is_allowed(edit, files, open_files):
                    yield Placement((edit,), (block,))


def _by_elimination(block: Block, unplaced: Sequence[Block], files: Collection[str]) -> list[str]:
    """The task's files of the block's language and kind, tests or not. No other block may be of that sort."""

    def sort(each: Block) -> tuple[str, bool]:
        return each.language, bool(_HOLDS_TESTS.search(each.text))

    if block.language in SHELLS or [sort(each) for each in unplaced].count(sort(block)) > 1:
        return []
    return [path for path in files if block.suits(path) and is_test(path) == sort(block)[1]]


def _could_be(block: Block, path: str, files: Collection[str]) -> bool:
    stem, extension = posixpath.splitext(posixpath.basename(path))
    if start := _START_BY_EXTENSION.get(extension):
        begins_a_file = block.text.startswith(start)
    else:
        begins_a_file = bool(_START_OF_A_FILE.match(block.text) and _MORE_THAN_IMPORTS.search(block.text))
    # Code that imports the file shows how to use it. A comment on top may name another file, or a place in it.
    imports_it = re.search(
        rf"(?m)^(?:from|import|\}} from) [^\n]*\b{re.escape(stem)}(?:\.[jt]s)?(?:['\"]|$| import)", block.text
    )
    first_line = block.text.partition("\n")[0]
    points_elsewhere = first_line.startswith(("#", "//", "--")) and (
        _NOT_THE_WHOLE_FILE.search(first_line)
        or any(each not in paths.suffixes(path) for each in paths.mentioned(first_line))
    )
    return (
        begins_a_file
        and block.suits(path)
        and (not is_test(path) or bool(_HOLDS_TESTS.search(block.text)))
        and not (
            imports_it or points_elsewhere or is_elided(block.text) or holds_other_files(block.text, files)
        )
    )
