"""The names of skills."""

import difflib
import re
import unicodedata
from collections.abc import Iterable

from orchestrator.core.text import one_line

LENGTH_LIMIT = 64


def canonical(name: str) -> str:
    """Return the closest name that meets the spec, or an empty string. It is safe as a folder name."""
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name).lower())
    return "-".join(words)[:LENGTH_LIMIT].rstrip("-")


def meets_spec(name: str) -> bool:
    return bool(name) and canonical(name) == unicodedata.normalize("NFKC", name)


def nearest(wanted: str, names: Iterable[str]) -> str:
    """Return the sentence `Did you mean …? `, or an empty string if no name is close."""
    wanted = wanted.lower()[:200]
    known = {name.lower(): name for name in names}
    close = difflib.get_close_matches(wanted, known, 1) or [name for name in known if wanted in name]
    return f"Did you mean {one_line(known[close[0]])}? " if close else ""
