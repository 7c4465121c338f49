"""Keep text from users, models and skills harmless and bounded."""

import re

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Drop whatever a terminal would obey rather than show. Newlines and tabs stay."""
    return _CONTROLS.sub("", _ESCAPES.sub("", text))


def decoded(name: str) -> str:
    """A file name or an argument as valid text. Python spells their undecodable bytes as lone surrogates."""
    return name.encode(errors="surrogateescape").decode(errors="replace")


def one_line(text: str, width: int = 200) -> str:
    line = " ".join(printable(text).split())
    return line if len(line) <= width else line[: width - 1] + "…"


def clip(text: str, limit: int) -> str:
    """Cut the middle out of long text, and say so. The end, where tools sum up, gets the larger share."""
    if len(text) <= limit:
        return text
    head = limit // 4
    return f"{text[:head]}\n[… {len(text) - limit} characters left out …]\n{text[head - limit :]}"


def slug(text: str, fallback: str, width: int = 40) -> str:
    """A name that is safe in a path and in a git ref."""
    words = "-".join(re.findall(r"[a-z0-9]+", text.lower()))
    if len(words) > width:
        words = words[: width + 1].rpartition("-")[0] or words[:width]
    return words or fallback


def first_few(names: list[str], most: int) -> str:
    """Up to `most` of the names, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
