"""Decide where the blocks of a step go. Only wordings that are listed here place a block."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from orchestrator.core.planned_code import EditKind, FileEdit
from orchestrator.plans.code.blocks import Block, PlanStep, is_elided, is_self_contained
from orchestrator.plans.parse import paths
from orchestrator.plans.parse.markdown import SPAN
from orchestrator.toolchains.registry import is_test

_PATH = r"`?(?P<path>[\w.@+/\[\]()-]{1,250}?)`?"
_FILLER = r"(?:(?:an?|the|new|file|minimal|failing|tests?|module|in) ){0,5}"
_CONTENT = r"(?: with(?: (?:this|these|the following|exactly))?(?: exact)?(?: contents?| code)?)?"
_WORDINGS: tuple[tuple[EditKind, str], ...] = (
    (
        "create",
        rf"(?:(?:create|write|implement|add|new file:|file:) {_FILLER})?{_PATH}(?: \(new(?: file)?\))?{_CONTENT}",
    ),
    ("append", rf"(?:append(?: this| these tests| the following)? to|add (?:to|at) the end of) {_PATH}"),
    (
        "overwrite",
        rf"(?:replace the (?:entire |whole |full )?(?:contents? of|file)|overwrite) {_PATH}{_CONTENT}",
    ),
    ("overwrite", rf"replace {_PATH} (?:(?:entirely |contents? )?with|contents?|entirely)"),
)
_LABELS = [(kind, re.compile(rf"{wording}[:.]?", re.I)) for kind, wording in _WORDINGS]
_COMMENT = re.compile(r"(?:#|//|--|/\*|<!--) ?(.{1,300}?)(?: ?(?:\*/|-->))?")
_DOUBT = re.compile(
    r"\b(?:examples?|e\.g|sample|sketch|excerpt|snippet|skeleton|outline|pseudo\w*|roughly|illustrat\w+|partial"
    r"|abridged|something like|looks? like|such as|for reference|if|unless|optional\w*|either|alternative\w*"
    r"|instead|wrong|bad|(?:do not|don't|never) (?:create|write|add|use|apply|copy))\b",
    re.I,
)
_EDITING = re.compile(r"\b(?:add|append|insert|replace|change|update|modify|extend|remove|delete)\b", re.I)
_BEFORE_OLD = re.compile(r"(?:.*[,:] )?(?:replace|change|find)(?: this| this line| these lines)?:", re.I)
_ONLY_BEFORE_OLD = re.compile(
    r"(?:in `[^`]+`(?: \(?lines? [\d–-]+\)?)?, )?\w+(?: this| this line| these lines)?:", re.I
)
_BEFORE_NEW = re.compile(r"(?:(?:and )?replace (?:it )?)?(?:with|to)(?: this)?:?", re.I)
_OLD_AND_NEW = re.compile(r"(?://|#) (?:Old|Before):\n(.+?\n)\n*(?://|#) (?:New|After):\n(.+)", re.S)
_BEFORE_NEW_CONTENTS = re.compile(
    r"replace (?:the|its) (?:entire|whole|full) (?:file|(?:file )?contents?) with:", re.I
)
_BEFORE_ADDED_TESTS = re.compile(rf"add(?: these| the following| the new)?(?: tests?)? to {_PATH}:", re.I)
_TOP_LEVEL_TEST = re.compile(
    r"(?:@pytest\.mark\..*\n)*(?:async )?def test_\w+\((?!self)|class \w*Test|describe\(|func Test"
)
_FLAT_FILES = (
    *(".py", ".js", ".mjs", ".ts", ".tsx", ".jsx", ".go", ".rs", ".css", ".sql", ".md", ".txt", "ignore"),
)
"""Files whose end is outside every class and element, so that "append" has one meaning."""
_PLAIN_PATH = re.compile(r"(?:[\w.@+\[\]()-]++/)*+[\w.@+\[\]()-]++")


@dataclass(frozen=True)
class Placement:
    """Edits, and the parts of a step that they account for."""

    edits: tuple[FileEdit, ...]
    parts: tuple[str | Block, ...]


def placements(step: PlanStep, files: Collection[str], new_files: Collection[str]) -> Iterator[Placement]:
    """`files` are those that the task writes, and `new_files` those of them that it is the first to write."""
    for block, lead in step.blocks_with_leads():
        if is_in_doubt(block, step, lead):
            continue
        index = step.parts.index(block)
        named = _named_file([step.title, *step.parts[:index]], files)
        if block.language in ("diff", "patch"):
            found = _diff(block, lead, named)
        else:
            found = (
                _replacement(block, lead, step.parts[index + 1 : index + 3], named)
                or _old_and_new(block, named)
                or _new_contents(block, lead, named)
                or _added_tests(block, lead)
                or _labelled(block, lead, step, files)
            )
        if found and all(is_allowed(edit, files, new_files) for edit in found.edits):
            yield found


def is_in_doubt(block: Block, step: PlanStep, lead: list[str]) -> bool:
    """Whether its end is unclear, or it is introduced as an example or under a condition."""
    introduction = SPAN.sub("", " ".join((step.title, *lead[-2:])))
    return not block.has_clear_end or bool(_DOUBT.search(introduction))


def is_allowed(edit: FileEdit, files: Collection[str], new_files: Collection[str]) -> bool:
    folders = {part.lower().rstrip(".") for part in edit.path.split("/")}
    if not _PLAIN_PATH.fullmatch(edit.path) or folders & {"", ".git", ".skillful"} or edit.path not in files:
        return False
    if edit.kind == "replace":
        return bool(edit.old.strip()) and edit.old != edit.text
    if edit.kind == "append" and not edit.path.endswith(_FLAT_FILES):
        return False
    if edit.path.endswith(".json") and not edit.text.startswith(("{", "[")):
        return False
    return is_self_contained(edit.text) and (edit.kind != "create" or edit.path in new_files)


def _named_file(parts: Sequence[str | Block], files: Collection[str]) -> str:
    """The one file that the text so far names, or failing any, the task's only file."""
    named = {path for part in parts if isinstance(part, str) for path in paths.mentioned(part)} or set(files)
    return named.pop() if len(named) == 1 else ""


def _label(text: str, files: Collection[str]) -> tuple[EditKind, str] | None:
    text = text.rpartition(" — ")[2]  # as in "Write the failing test — create `a.py`:"
    for kind, pattern in _LABELS:
        if (found := pattern.fullmatch(text)) and (path := found["path"].removeprefix("./")) in files:
            return kind, path
    return None


def _labelled(block: Block, lead: list[str], step: PlanStep, files: Collection[str]) -> Placement | None:
    """A block whose file is named just above it, in a comment on its first line, or in the step's title."""
    first_line, _, rest = block.text.partition("\n")
    comment = _COMMENT.fullmatch(first_line)
    inside = _label(comment[1], files) if comment else None
    # A path alone on its line may be the last entry of a list.
    is_entry = lead and lead[-1] != step.title and " " not in lead[-1] and not lead[-1].endswith(":")
    above = _label(lead[-1], files) if lead and not is_entry else None
    used = lead[-1:] if above and " — " not in lead[-1] else []
    if not above and lead:
        # Text that leads into the block, or that speaks of editing, may make it something other than a file.
        explanation = " ".join(lead[1:] if step.title == lead[0] else lead)
        if explanation.endswith(":") or _EDITING.search(explanation):
            return None
        if len(step.blocks) == 1 and not paths.mentioned(explanation):
            above = _label(step.title, files)
    found = above or inside
    if not found or (above and inside and above[1] != inside[1]):
        return None
    kind, path = found
    if comment and not inside and set(paths.mentioned(comment[1])) & set(files) - {path}:
        return None
    text = rest.lstrip("\n") if inside else block.text
    if is_elided(text) or not block.suits(path) or holds_other_files(text, files):
        return None
    return Placement((FileEdit(kind, path, text),), (*used, block))


def holds_other_files(text: str, files: Collection[str]) -> bool:
    """Whether a later comment in the block starts another file."""
    comments = filter(None, map(_COMMENT.fullmatch, text.split("\n")[1:]))
    starts = (paths.mentioned(" ".join(comment[1].split()[:3])) for comment in comments)
    return any(path in files for found in starts for path in found)


def _replacement(old: Block, lead: list[str], after: Sequence[str | Block], path: str) -> Placement | None:
    """ "Replace:", a block, "with:" and a block. The file must later prove to hold the first, once."""
    match after:
        case [str() as link, Block() as new] if lead and _BEFORE_OLD.fullmatch(lead[-1]):
            if _BEFORE_NEW.fullmatch(link) and new.has_clear_end and not is_elided(new.text):
                used = lead[-1:] if _ONLY_BEFORE_OLD.fullmatch(lead[-1]) else []
                return Placement((FileEdit("replace", path, new.text, old.text),), (*used, old, link, new))
    return None


def _old_and_new(block: Block, path: str) -> Placement | None:
    """One block with the old lines under a comment `Old:`, and the new ones under `New:`."""
    found = _OLD_AND_NEW.fullmatch(block.text)
    if not found or is_elided(found[2]) or _OLD_AND_NEW.search(found[2]):
        return None
    return Placement((FileEdit("replace", path, found[2], found[1]),), (block,))


def _new_contents(block: Block, lead: list[str], path: str) -> Placement | None:
    """ "Replace the entire file with:", under a title that names it."""
    if lead and _BEFORE_NEW_CONTENTS.fullmatch(lead[-1]) and block.suits(path) and not is_elided(block.text):
        return Placement((FileEdit("overwrite", path, block.text),), (lead[-1], block))
    return None


def _added_tests(block: Block, lead: list[str]) -> Placement | None:
    """ "Add to" names no place, but a test at the top level of its file works in any."""
    found = _BEFORE_ADDED_TESTS.fullmatch(lead[-1]) if lead else None
    if found and is_test(found["path"]) and _TOP_LEVEL_TEST.match(block.text) and not is_elided(block.text):
        return Placement((FileEdit("append", found["path"], block.text),), (lead[-1], block))
    return None


def _diff(block: Block, lead: list[str], path: str) -> Placement | None:
    """Each hunk is a replacement of its old lines. Line numbers in plans are too often wrong to be used."""
    text = re.sub(r"\A(?:diff --git .*\n)?(?:index .*\n)?", "", block.text)
    if header := re.match(r"--- (?:a/)?(\S+)\n\+\+\+ (?:b/)?\1\n", text):
        path, text = header[1], text[header.end() :]
    edits = []
    for hunk in filter(None, re.split(r"(?m)^@@.*\n", text)):
        lines = [line or " " for line in hunk.removesuffix("\n").split("\n")]
        if any(line[0] not in " +-" or line.startswith(("--- ", "+++ ")) for line in lines):
            return None
        old, new = ("".join(line[1:] + "\n" for line in lines if line[0] != other) for other in "+-")
        if is_elided(new):
            return None
        edits.append(FileEdit("replace", path, new, old))
    introduction = [line for line in lead[-1:] if re.fullmatch(r"(?:\w+ ){0,4}`[^`]+`:", line)]
    return Placement(tuple(edits), (*introduction, block)) if edits else None
