"""Fit text into the columns of a terminal, where some characters take two and some none."""

import unicodedata
from collections.abc import Sequence

from orchestrator.core.text import one_line


def width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text if not unicodedata.combining(c)
    )


def fit(text: str, columns: int) -> str:
    """The text as one printable line, cut short if it does not fit."""
    if columns < 1:
        return ""
    line = one_line(text, columns)
    while width(line) > columns:
        line = line[:-2] + "…"
    return line


def pad(text: str, columns: int) -> str:
    line = fit(text, columns)
    return line + " " * (columns - width(line))


def table(rows: Sequence[Sequence[str]]) -> str:
    """The rows as lines, with their cells in aligned columns."""
    widths = [max(width(one_line(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(pad, row, widths)).rstrip() for row in rows)
