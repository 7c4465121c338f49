"""Split a SKILL.md into fields and body exactly where OpenCode does, and say why when it would not load."""

import json
import os
import re
import stat
from dataclasses import astuple, dataclass, replace
from typing import Any

from orchestrator.core.errors import Refused
from orchestrator.opencode import js_yaml
from orchestrator.system.files import MEGABYTE

FILE_NAME = "SKILL.md"
FILE_LIMIT = 2 * MEGABYTE
HEADER_LIMIT = 100_000
BOM = "\ufeff"

_FENCED = re.compile(r"---\r?\n(.*?)\r?\n---", re.DOTALL)
_ENTRY = re.compile(r"([a-zA-Z_][a-zA-Z0-9_]*)\s*+:\s*+([^\r\u2028\u2029]*)")
_ADD_FRONT_MATTER = (
    "Begin the file with a `---` line, `name:` and `description:` lines, and another `---` line."
)


@dataclass(frozen=True)
class Defect:
    """Something wrong in a SKILL.md: the line, the cause and the remedy."""

    line: int
    cause: str
    remedy: str

    @property
    def message(self) -> str:
        return f"{self.cause} {self.remedy}"


class SkillLoadError(Refused):
    """OpenCode would drop this file, or it is past one of our limits."""

    def __init__(self, line: int, cause: str, remedy: str) -> None:
        super().__init__(f"Line {line}: {cause} {remedy}")
        self.defect = Defect(line, cause, remedy)


class SkillTooLarge(SkillLoadError):
    """The file or its front matter is past one of our limits."""


@dataclass(frozen=True)
class SkillDocument:
    """A Markdown file, split into its front matter and its body."""

    fields: dict[str, Any]
    header: str
    """The file's text from its start to the end of the front matter."""
    body: str
    closed: bool = True
    tolerated: Defect | None = None
    """The first YAML error that OpenCode gets past."""

    @property
    def name(self) -> str:
        return str(self.fields["name"])

    @property
    def description(self) -> str | None:
        description: str | None = self.fields.get("description")
        return description

    @property
    def metadata(self) -> dict[str, Any]:
        metadata = self.fields.get("metadata")
        return metadata if isinstance(metadata, dict) else {}

    @property
    def body_line(self) -> int:
        return self.header.count("\n") + 3

    def line_of(self, key: str, nested: bool = False) -> int:
        indent = "[ \t]+" if nested else ""
        found = re.search(rf"^{indent}[\"']?{re.escape(key)}[\"']?[ \t]*:", self.header, re.MULTILINE)
        return self.header.count("\n", 0, found.start()) + 1 if found else 1


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    """Read the raw bytes, because a byte order mark and line ends affect how OpenCode parses them."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise SkillLoadError(1, "This is not a regular file.", "Replace it with a text file.")
        if status.st_size > FILE_LIMIT:
            raise SkillTooLarge(
                1,
                f"The file is larger than the limit of {FILE_LIMIT // MEGABYTE} MB, so it was not read.",
                "Move the detail into files under references/.",
            )
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise SkillLoadError(1, f"Cannot read the file: {error.strerror}.", "Repair or remove it.") from None


def decode(data: bytes) -> str:
    """Like OpenCode, turn bytes that are not UTF-8 into U+FFFD."""
    return data.decode(errors="replace")


def read_text(path: str | os.PathLike[str]) -> str:
    return decode(read_bytes(path))


def read(path: str | os.PathLike[str]) -> SkillDocument:
    return parse(read_text(path))


def parse(text: str) -> SkillDocument:
    """Parse a skill as OpenCode does. Raises SkillLoadError."""
    document = split(text)
    if "name" not in document.fields:
        raise SkillLoadError(1, "The front matter has no name.", "Add a `name:` line with the folder's name.")
    for key in ("name", "description"):
        if not isinstance(value := document.fields.get(key, ""), str):
            remedy = "Write text after the colon." if value is None else "Put the value in quotes."
            raise SkillLoadError(document.line_of(key), f"The {key} is {kind_of(value)}, not text.", remedy)
    return document


def kind_of(value: object) -> str:
    if isinstance(value, js_yaml.NonTextScalar):
        return f"a {value.kind}"
    kinds = {type(None): "empty", bool: "true or false", list: "a list", dict: "a mapping", str: "text"}
    return kinds.get(type(value), "a number")


def split(text: str) -> SkillDocument:
    """Parse any Markdown file with front matter, without requiring a skill's keys."""
    try:
        return _split(text)
    except SkillTooLarge:
        raise
    except SkillLoadError as error:
        first = error.defect
    # OpenCode tries once more, with each top-level value that holds a colon made a block scalar.
    fenced = _FENCED.match(text)
    lines = re.split(r"\r?\n", fenced[1]) if fenced else []
    quoted = [_as_block(line) for line in lines]
    if not fenced or quoted == lines:
        raise SkillLoadError(*astuple(first))
    try:
        document = _split(text.replace(fenced[1], "\n".join(quoted), 1))
    except SkillLoadError as error:
        origins = [1, *(number for number, line in enumerate(quoted, 2) for _ in line.split("\n"))]
        line = origins[min(error.defect.line, len(origins)) - 1]
        raise SkillLoadError(line, error.defect.cause, error.defect.remedy) from None
    return replace(document, header=text[: fenced.end(1)], tolerated=first)


def _as_block(line: str) -> str:
    entry = _ENTRY.fullmatch(line)
    if entry and ":" in entry[2] and not entry[2].startswith(("'", '"')):
        return f"{entry[1]}: |-\n  {entry[2].strip()}"
    return line


def _split(text: str) -> SkillDocument:
    start = len(BOM) if text.startswith(BOM) else 0
    if not text.startswith("---", start) or text.startswith("----", start):
        if text.startswith("\ufffd\ufffd"):
            raise SkillLoadError(1, "The file is not UTF-8 text.", "Save it as UTF-8.")
        raise SkillLoadError(1, "The file does not begin with front matter.", _ADD_FRONT_MATTER)
    end = text.find("\n---", start)
    header = text[:end] if end >= 0 else text
    if len(header) > HEADER_LIMIT:
        raise SkillTooLarge(
            1,
            f"The front matter is longer than the limit of {HEADER_LIMIT:,} characters.",
            "Shorten it, and check that a `---` line closes it.",
        )
    language, _, matter = header[start + 3 :].partition("\n")
    try:
        fields, tolerated = _fields(language.strip(), matter)
    except js_yaml.YamlLimitError as error:
        raise SkillTooLarge(
            error.line + 2, f"The front matter is refused: {error}.", "Simplify it."
        ) from None
    except js_yaml.YamlError as error:
        raise SkillLoadError(*astuple(_defect(error, matter, end >= 0))) from None
    if not isinstance(fields, dict):
        raise SkillLoadError(1, "The front matter holds no `key: value` lines.", _ADD_FRONT_MATTER)
    body = text[end + 4 :].removeprefix("\r").removeprefix("\n") if end >= 0 else ""
    return SkillDocument(fields, header, body, end >= 0, _defect(tolerated[0], matter) if tolerated else None)


def _fields(language: str, matter: str) -> tuple[object, list[js_yaml.YamlError]]:
    # Whatever follows the opening dashes names a language. OpenCode would run `---js`; we never do.
    if language.lower() in ("", "yaml", "yml"):
        return js_yaml.read(matter)
    if "\r" in language:
        raise SkillLoadError(1, "Lines end in a bare carriage return.", "Save the file with LF line ends.")
    if language != "json":
        raise SkillLoadError(1, "Text follows the opening `---`.", "Leave the dashes alone on their line.")
    try:
        return json.loads(matter), []
    except (ValueError, RecursionError):
        raise SkillLoadError(1, "The front matter is not valid JSON.", "Write it as YAML.") from None


def _defect(error: js_yaml.YamlError, matter: str, closed: bool = True) -> Defect:
    remedy = error.remedy
    if not closed:
        remedy = "Close the front matter with a `---` line."
    elif re.search("^\xa0|:\xa0", matter, re.MULTILINE):
        remedy = "Replace the no-break spaces (U+00A0) in it with plain ones."
    return Defect(error.line + 2, f"The front matter is not valid YAML: {error}.", remedy)
