"""Read a skill's Markdown: leave out code blocks or sections, and find the files that it refers to."""

import os
import re
from collections.abc import Collection, Iterator
from itertools import zip_longest
from urllib.parse import unquote

_FENCE = re.compile(r"\n[ \t>]*+(`{3,}+|~{3,}+)([^\n]*)")
_LINK = re.compile(
    r"\](?:\( ?(?:<([^>\n]{1,300})>|([^\s()<>]{1,300})(?=\)| [\"']))|: (\.{0,2}[\w./-]{1,300})$)", re.M
)
_NOT_A_PATH = re.compile(r"^[a-zA-Z][\w+.-]*:|^//|^www\.|[{}$*\[\]|\\\0]|\.\.\.")
# One pattern for each conventional folder: a literal prefix makes the search many times faster.
_MENTIONS = {
    folder: re.compile(rf"{folder}/[\w./-]{{1,200}}\.[a-zA-Z]\w*+(?![*{{<\[/-])")
    for folder in ("scripts", "references", "assets")
}
_BEFORE_MENTION = re.compile(r"(?:^|[\s`\"'(*\[])(?:\./)?\Z")


def without_code(text: str) -> str:
    """`text` with fenced blocks emptied. Lines keep their numbers."""
    text = "\n" + text
    kept = []
    start = 0
    opening = None
    for fence in _FENCE.finditer(text):
        if opening is None:
            if "`" not in fence[2]:
                opening = fence
                kept.append(text[start : fence.start()])
        elif fence[1].startswith(opening[1]) and not fence[2].strip():
            kept.append("\n" * text.count("\n", opening.start(), fence.end()))
            start, opening = fence.end(), None
    return "".join(kept if opening else [*kept, text[start:]])[1:]


def without_sections(text: str, headings: Collection[str]) -> str:
    """Remove each `##` section that has one of these headings, in any letter case."""
    unwanted = {f"## {heading}".lower() for heading in headings}
    kept, skipping = [], False
    for line, prose in zip_longest(text.split("\n"), without_code(text).split("\n"), fillvalue=""):
        if prose.startswith(("# ", "## ")):
            skipping = " ".join(prose.lower().split()) in unwanted
        if not skipping:
            kept.append(line)
    return "\n".join(kept).strip("\n")


def referenced_files(body: str, folder: str) -> dict[str, int]:
    """Each path that is linked or named, with the line of the body where it first is, counted from 0."""
    prose = without_code(body)
    lines: dict[str, int] = {}
    for text, found in ((prose, _links(prose)), *_mentions(body, prose, folder)):
        line = counted = 0
        for path, at in found:
            line, counted = line + text.count("\n", counted, at), at
            lines[path] = min(line, lines.get(path, line))
    return lines


def leaves_folder(path: str) -> bool:
    return path.startswith(("/", "~/")) or os.path.normpath(path).split("/")[0] == ".."


def _links(prose: str) -> Iterator[tuple[str, int]]:
    for link in _LINK.finditer(prose):
        path = unquote(re.split("[#?]", link[link.lastindex or 0])[0])
        nearby = prose[max(0, link.start() - 1000) : link.start()].rpartition("\n")[2]
        # A bare word, as in `[text](url)`, is a placeholder.
        if re.search("[./]", path) and not _NOT_A_PATH.search(path) and nearby.count("`") % 2 == 0:
            yield path.removeprefix("./"), link.start()


def _mentions(body: str, prose: str, folder: str) -> Iterator[tuple[str, list[tuple[str, int]]]]:
    for name, pattern in _MENTIONS.items():
        # In a code block, `scripts/build.sh` may be the user's own, unless the skill has such a folder.
        text = body if f"{name}/" in body and os.path.isdir(os.path.join(folder, name)) else prose
        found = [(mention[0], mention.start()) for mention in pattern.finditer(text)]
        yield text, [(path, at) for path, at in found if _BEFORE_MENTION.search(text, max(0, at - 3), at)]
