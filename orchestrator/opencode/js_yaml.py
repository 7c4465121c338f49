"""YAML as OpenCode reads it.

OpenCode uses js-yaml 3. libyaml gives us the syntax; this module adds js-yaml's types (`no` is text,
`1.10` is not), its refusal of repeated keys, and its tolerance of tabs and odd characters.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

DEPTH_LIMIT = 50
VALUE_LIMIT = 50_000
_TOLERATED_LIMIT = 50
_TOO_DEEP = f"it is nested more than {DEPTH_LIMIT} levels deep"
_QUOTE_IT = "Put the whole value in single quotes, doubling any inside it, and indent lines that continue it."
_DELETE_IT = "Delete that character."


class YamlError(Exception):
    """Text that js-yaml would refuse, with the line of the error."""

    def __init__(self, reason: str, line: int, remedy: str = _QUOTE_IT) -> None:
        super().__init__(reason)
        self.remedy = remedy
        self.line = line
        """Counted from 0."""


class YamlLimitError(YamlError):
    """YAML that is too large or too deeply nested for us to read."""


@dataclass(frozen=True)
class NonTextScalar:
    """A number, date or other scalar that is not text."""

    kind: str
    text: str


_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_TYPES = re.compile(
    r"""(?P<number>(?:
        [-+]?(?:0b[01_]+|0x[\da-fA-F_]+|0[0-7_]*|[1-9][\d_]*(?::[0-5]?\d)*)
      | (?:[-+]?(?:0|[1-9][\d_]*)(?:\.[\d_]*)?|\.[\d_]+)(?:[eE][-+]?\d+)?
      | [-+]?\d[\d_]*(?::[0-5]?\d)+\.[\d_]* | [-+]?\.(?:inf|Inf|INF) | \.(?:nan|NaN|NAN)
    )(?<!_))
    | (?P<date>\d{4}-\d\d-\d\d
      | \d{4}-\d\d?-\d\d?(?:[Tt]|[ \t]+)\d\d?:\d\d:\d\d(?:\.\d*)?(?:[ \t]*(?:Z|[-+]\d\d?(?::\d\d)?))?)""",
    re.VERBOSE | re.ASCII,
)
_STANDARD = "tag:yaml.org,2002:"
_TAGS = {
    yaml.ScalarEvent: ("str", "null", "bool", "int", "float", "timestamp", "binary"),
    yaml.SequenceStartEvent: ("seq", "omap", "pairs"),
    yaml.MappingStartEvent: ("map", "set"),
}

_PLAIN_REASONS = {
    "mapping values are not allowed in this context": "an unquoted value holds a colon",
    "did not find expected key": "text follows a closing quote or bracket, or a line is wrongly indented",
    "could not find expected ':'": "a line is neither `key: value` nor indented",
    "found character that cannot start any token": "an unquoted value begins with `, @ or %",
    "found unknown escape character": "a backslash inside double quotes begins no known escape",
    "found unexpected end of stream": "a quote is never closed",
}

# libyaml rejects these characters, or breaks lines at them, and rejects `\ud83d` escapes, wherever
# they stand. They pass through it moved into a private plane, and are judged in the scalar they end up in.
_PRIVATE = 0x100000
_BACKSLASH = ord("\\")
_UNPRINTABLE = "\x01-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff"
_AWKWARD = re.compile(rf"[{_UNPRINTABLE}\x85\u2028\u2029\ufeff]|\\\\|\\(?=u[dD][89a-fA-F][0-9a-fA-F]{{2}})")
_MOVED = re.compile("[\U00100000-\U0010ffff]")
_MOVED_ESCAPE = re.compile(f"{chr(_PRIVATE + _BACKSLASH)}u([0-9a-fA-F]{{4}})")
_BAD_IN_QUOTES = re.compile("[\x01-\x08\x0b\x0c\x0e-\x1f]")
_BAD_ELSEWHERE = re.compile(f"[{_UNPRINTABLE}]")


def load(text: str) -> object:
    """The one document in `text`: str, bool, None, NonTextScalar, list or dict."""
    return read(text)[0]


def read(text: str) -> tuple[object, list[YamlError]]:
    """The document, and the errors in it that js-yaml lets pass."""
    if "\0" in text:
        raise YamlError("it holds a null byte", text.count("\n", 0, text.index("\0")), _DELETE_IT)
    # js-yaml ends the text with a line break, which a final block scalar keeps.
    text = text.removeprefix("\ufeff") + ("" if text.endswith(("\n", "\r")) else "\n")
    text = _AWKWARD.sub(lambda found: found[0] if found[0] == "\\\\" else _move(found[0]), text)
    tolerated: list[YamlError] = []
    lines = text.count("\n")
    while len(tolerated) < _TOLERATED_LIMIT:
        try:
            return _Builder(text).document(), tolerated
        except yaml.MarkedYAMLError as error:
            # Once a line has been split, later line numbers are off, so report the error that split it.
            tolerated.append(_explain(text, error) if text.count("\n") == lines else tolerated[-1])
            changed = _work_around(text, error)
            if changed is None:
                raise tolerated[-1] from None
            text = changed
    raise YamlLimitError(
        f"it has {_TOLERATED_LIMIT} or more misplaced tabs, commas or quotes", tolerated[-1].line
    )


def is_valid(text: str) -> bool:
    """Whether every YAML reader would accept the text, and not only js-yaml."""
    try:
        return not read(text)[1]
    except YamlError:
        return False


def scalar(text: str) -> str:
    """One line of text as a value that reads back the same: bare if it can be, else quoted."""
    entry = f"key: {text}"
    return text if is_valid(entry) and load(entry) == {"key": text} else json.dumps(text, ensure_ascii=False)


def as_json(value: object) -> object:
    """A value that `load` returned, in JSON's types. Dates, and numbers that are not decimal, stay text."""
    if isinstance(value, dict):
        return {key: as_json(each) for key, each in value.items()}
    if isinstance(value, list):
        return [as_json(each) for each in value]
    if not isinstance(value, NonTextScalar):
        return value
    try:
        return float(value.text)  # JavaScript has no other kind of number
    except ValueError:
        return value.text


def _move(character: str) -> str:
    return chr(_PRIVATE + ord(character))


def _work_around(text: str, error: yaml.MarkedYAMLError) -> str | None:
    """Remove what libyaml stopped at, if js-yaml tolerates it. Otherwise return None."""
    assert error.problem_mark
    at = error.problem_mark.index
    before, after = text[:at], text[at:]
    if after.startswith(",") and error.context == "while parsing a flow node":
        return f"{before} ~{after}"
    indent = before[max(before.rfind("\n"), before.rfind("\r")) + 1 :]
    if error.problem == "did not find expected key" and indent.rstrip().endswith(tuple("\"']}")):
        # In `a: "say "hi" when: asked"`, what follows the closing quote is taken for the next key.
        assert error.context_mark
        column = error.context_mark.column
        if len(indent) - len(indent.lstrip(" ")) == column:
            return f"{before}\n{' ' * column}{after}"
    if not after.startswith("\t"):
        return None
    if indent.strip(" "):
        return f"{before} {after[1:]}"
    # Only leading spaces count as indentation. What follows them is content in a block scalar...
    rest = after.lstrip(" \t")
    if error.context == "while scanning a block scalar":
        assert error.context_mark
        if indent and not text[error.context_mark.index : at].partition("\n")[2].strip():
            return before + _move("\t") + after[1:]
        if rest.startswith(("\n", "\r")):
            return f"{before}#{rest}"
    # ...and is skipped everywhere else.
    return before + rest


def _explain(text: str, error: yaml.MarkedYAMLError) -> YamlError:
    assert error.problem_mark
    # An unclosed quote or bracket, or a line with no colon, is noticed only later.
    opened = error.context or ""
    late = "simple key" in opened or "flow" in opened or "end of stream" in (error.problem or "")
    mark = error.context_mark if late and error.context_mark else error.problem_mark
    line, reason = min(mark.line, text.count("\n") - 1), error.problem or "it cannot be read"
    if text.startswith("\t", error.problem_mark.index):
        return YamlError("a tab stands where only spaces may", line, "Indent with spaces.")
    if "nesting depth" in reason:  # newer libyaml looks far enough ahead to hit its own limit first
        return YamlLimitError(_TOO_DEEP, mark.line)
    return YamlError(_PLAIN_REASONS.get(reason, reason), line)


class _Builder:
    """Builds values from libyaml's events, by js-yaml's rules."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._events: Iterator[Any] = iter(yaml.CBaseLoader(text).get_event, None)
        self._moved = not text.isascii() and bool(_MOVED.search(text))
        self._anchors: dict[str, tuple[object, int]] = {}
        self._values = 0

    def document(self) -> object:
        documents: list[object] = []
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                if documents:
                    raise YamlError("it holds a second document", _line(event))
                documents.append(self._value(next(self._events), 0))
        return documents[0] if documents else None

    def _value(self, event: Any, depth: int) -> object:
        if depth > DEPTH_LIMIT:
            raise YamlLimitError(_TOO_DEEP, _line(event))
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise YamlError(f"*{event.anchor} is read as an alias, and names nothing", _line(event))
            value, size = self._anchors[event.anchor]
            self._count(size, event)
            return value
        tag = (event.tag or "").removeprefix(_STANDARD)
        if tag not in ("", "!", *_TAGS[type(event)]):
            raise YamlError(f"{tag} is read as a tag, and is not a known one", _line(event))
        counted = self._values
        self._count(1, event)
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event, tag)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in iter(self._next_inside, None)]
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._values - counted)
        return value

    def _next_inside(self) -> object:
        event = next(self._events)
        return None if isinstance(event, yaml.CollectionEndEvent) else event

    def _count(self, values: int, event: object) -> None:
        self._values += values
        if self._values > VALUE_LIMIT:
            raise YamlLimitError(f"it expands to more than {VALUE_LIMIT:,} values", _line(event))

    def _mapping(self, depth: int) -> dict[str, object]:
        own: dict[str, object] = {}
        merged: dict[str, object] = {}
        for event in iter(self._next_inside, None):
            key = _key(self._value(event, depth))
            value = self._value(next(self._events), depth)
            if key == "<<" and isinstance(event, yaml.ScalarEvent) and not event.style:
                for source in value if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise YamlError("only a mapping can be merged with <<", _line(event))
                    merged = source | merged
            elif key in own:
                raise YamlError(f"the key {key} is repeated", _line(event), "Keep one of the two.")
            else:
                own[key] = value
        return merged | own

    def _scalar(self, event: Any, tag: str) -> object:
        if event.style in ('"', "'") and event.start_mark.line != event.end_mark.line:
            event.value = _fold(self._text[event.start_mark.index : event.end_mark.index])
        text: str = self._restore(event) if self._moved else event.value
        if tag == "str" or (tag == "!" and text) or (event.style and not tag):
            return text
        if text in _WORDS:
            return _WORDS[text]
        if typed := _TYPES.fullmatch(text):
            return NonTextScalar(typed.lastgroup or "", text)
        if tag not in ("", "binary"):
            raise YamlError(f"the value does not fit its tag {tag}", _line(event))
        return NonTextScalar(tag, text) if tag else text

    def _restore(self, event: yaml.ScalarEvent) -> str:
        text: str = event.value
        moved = "".join(chr(ord(each) - _PRIVATE) for each in _MOVED.findall(text))
        if bad := (_BAD_IN_QUOTES if event.style in ('"', "'") else _BAD_ELSEWHERE).search(moved):
            raise YamlError(f"it holds the control character U+{ord(bad[0]):04X}", _line(event), _DELETE_IT)
        if event.style == '"':
            text = _MOVED_ESCAPE.sub(lambda found: chr(int(found[1], 16)), text)
        text = _MOVED.sub(lambda found: chr(ord(found[0]) - _PRIVATE), text)
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _fold(quoted: str) -> str:
    """Fold a quoted value of several lines, keeping the trailing blanks as js-yaml does."""
    fence = _move("\0")
    lines = (
        line + fence if line.strip(" \t") and line[-1] in " \t" else line for line in quoted.splitlines()
    )
    return str(yaml.load("\n".join(lines), yaml.CBaseLoader)).replace(fence, "")


def _key(value: object) -> str:
    """JavaScript makes every key a string."""
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        # Items are shortened because aliases can repeat a long one many times.
        return ",".join(item[:100] for item in value if isinstance(item, str))
    if isinstance(value, NonTextScalar):
        return value.text
    return "[object Object]" if isinstance(value, dict) else json.dumps(value)


def _line(event: Any) -> int:
    return int(event.start_mark.line)
