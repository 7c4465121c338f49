"""Turn diffs into HTML with line numbers and colours, within the limits of one page."""

import hashlib
import re
from dataclasses import dataclass
from functools import cache, cached_property
from html import escape
from pathlib import PurePosixPath

from markupsafe import Markup
from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class, find_lexer_class_for_filename, get_all_lexers
from pygments.token import Token

DIFF_LIMIT = 200_000
"""Characters of one diff."""
PAGE_LIMIT = 3_000_000
"""Characters of all diffs. Each gets an equal share."""
FILE_LIMIT = 300
"""Files of one diff."""
SYNTAX_LIMIT = 100_000
"""Characters that get syntax colours, which are slow to compute. Added and removed lines are always marked."""
_LONGEST_COLOURED_LINE = 500  # a lexer can take very long over minified code

_HUNK_START = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
_NEW_PATH = re.compile(r'(?m)^rename to "?(.*?)"?$|^diff --git "?a/(.*?)"? "?b/\2"?$')
_HEADER_NOTE = re.compile(r"(?m)^(?:new file|deleted file|Binary file|rename from .*|new mode .*)")
_TOKEN_CLASSES = (
    (Token.Comment, "comment"),
    (Token.Keyword, "keyword"),
    (Token.String, "string"),
    (Token.Number, "literal"),
    (Token.Name.Function, "name"),
    (Token.Name.Class, "name"),
    (Token.Name.Tag, "name"),
)


@dataclass(frozen=True)
class ShownDiff:
    """The changes to one file. The counts include any lines that were cut."""

    path: str
    notes: list[str]
    """What git says of it, such as "new file"."""
    added: int
    removed: int
    html: Markup
    lines_cut: int

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(f"{self.path} {self.html}".encode(errors="replace")).hexdigest()[:12]


class DiffRenderer:
    """Renders the diffs of one page."""

    def __init__(self, diffs_on_page: int) -> None:
        self.limit = min(DIFF_LIMIT, PAGE_LIMIT // max(diffs_on_page, 1))
        self._syntax_left = SYNTAX_LIMIT

    def files(self, diff: str) -> list[ShownDiff]:
        """The largest files are cut first, so that a generated file does not crowd out the code."""
        texts = re.split(r"\n(?=diff --git )", diff.removesuffix("\n")) if diff else []
        sizes = sorted(map(len, texts[:FILE_LIMIT]))
        room = share = self.limit
        for index, size in enumerate(sizes):
            share = room // (len(sizes) - index)
            if size > share:
                break
            room -= size
        return [self._file(text, share if index < FILE_LIMIT else 0) for index, text in enumerate(texts)]

    def _file(self, text: str, limit: int) -> ShownDiff:
        header, marker, rest = text.partition("\n@@")
        body = (marker + rest).removeprefix("\n")
        named = _NEW_PATH.search(header)
        path = (named[1] or named[2]) if named else header.partition("\n")[0]
        shown = body if len(body) <= limit else body[:limit].rpartition("\n")[0]
        hunks = [hunk.split("\n") for hunk in re.split(r"\n(?=@@)", shown) if hunk]
        html = "".join(_hunk(lines, self._code(path, lines[1:])) for lines in hunks)
        lines_cut = body.count("\n") + 1 - sum(map(len, hunks)) if body else 0
        notes = [note.replace("Binary", "binary") for note in _HEADER_NOTE.findall(header)]
        return ShownDiff(path, notes, body.count("\n+"), body.count("\n-"), Markup(html), lines_cut)

    def _code(self, path: str, lines: list[str]) -> list[str]:
        """Each line of a hunk as HTML, without its sign."""
        code = "\n".join(line[1:] for line in lines)
        if lines and len(code) <= self._syntax_left and max(map(len, lines)) <= _LONGEST_COLOURED_LINE:
            file = PurePosixPath(path)
            if lexer := _lexer(f"file{file.suffix}" if file.suffix else file.name):
                self._syntax_left -= len(code)
                return _coloured(lexer, code).split("\n")
        return escape(code, quote=False).split("\n")


def _hunk(lines: list[str], code: list[str]) -> str:
    start = _HUNK_START.match(lines[0])
    old, new = map(int, start.groups()) if start else (0, 0)
    rows = [f'<p class="hunk">{escape(lines[0])}</p>']
    for line, html in zip(lines[1:], code, strict=False):
        if line.startswith("+"):
            rows.append(f'<ins data-line="{new} +">{html}</ins>')
            new += 1
        elif line.startswith("-"):
            rows.append(f'<del data-line="{old} -">{html}</del>')
            old += 1
        elif line.startswith("\\"):  # git's remark that the file ends without a newline
            rows.append(f'<p class="hunk">{escape(line)}</p>')
        else:
            rows.append(f'<p data-line="{new}  ">{html}</p>')
            old, new = old + 1, new + 1
    return "".join(rows)


def _coloured(lexer: Lexer, code: str) -> str:
    """No element spans two lines, so that the result can be split into lines."""
    parts = []
    for token, text in lexer.get_tokens(code + "\n"):
        html = escape(text, quote=False)
        if name := _class_of(token):
            html = "\n".join(f'<span class="{name}">{line}</span>' for line in html.split("\n"))
        parts.append(html)
    return "".join(parts)


@cache
def _class_of(token: tuple[str, ...]) -> str | None:
    return next((name for parent, name in _TOKEN_CLASSES if token in parent), None)


@cache
def _lexer(file_name: str) -> Lexer | None:
    # Pygments' own search compiles a thousand patterns, so it is left for where the suffix does not decide.
    pattern = f"*{PurePosixPath(file_name).suffix}"
    names = [name for name, _, patterns, _ in get_all_lexers(plugins=False) if pattern in patterns]
    found = find_lexer_class(names[0]) if len(names) == 1 else find_lexer_class_for_filename(file_name)
    return found(stripnl=False) if found else None
