"""Make the repairs to a skill that are unambiguous, and leave every other byte as it is."""

import os
import re
from collections.abc import Callable

from orchestrator.core.errors import Refused
from orchestrator.opencode import frontmatter, js_yaml
from orchestrator.opencode.frontmatter import BOM, SkillLoadError
from orchestrator.skills import bundle, names
from orchestrator.system.files import is_inside, write_text

# A top-level value that is on one line, and is not quoted or a block.
_BARE_VALUE = re.compile(r"^([\w-]+ *: ++)([^\s\"'|>][^\r\n]*+)(?=\r?\n(?!\s*?[ \t]\S)|\r?\Z)", re.MULTILINE)
_METADATA = re.compile(r"^metadata:[ \t\r]*(?:\n +.*)+", re.MULTILINE)
_METADATA_NUMBER = re.compile(r"^( +[\w.-]+: +)(\d[\w.:-]*)(?=[ \t\r]*$)", re.MULTILINE)


def fix(path: str) -> list[str]:
    """Repair one SKILL.md and the scripts beside it. Returns what was done."""
    folder = os.path.dirname(os.path.abspath(path))
    if os.path.basename(path) != frontmatter.FILE_NAME or not is_inside(path, folder):
        return []
    try:
        text = frontmatter.read_bytes(path).decode()
        scripts = [entry for entry in bundle.entries(folder) if entry.lacks_run_bit and entry.has_shebang]
    except (Refused, UnicodeDecodeError):  # validation says why
        return []
    repaired, done = fix_text(text, os.path.basename(folder))
    if done:
        write_text(path, repaired)
    for script in scripts:
        read_bits = script.mode & 0o444
        os.chmod(script.path, script.mode | read_bits >> 2)  # whoever may read it may run it
        done.append(f"made {script.name} executable")
    return done


def fix_text(text: str, folder_name: str) -> tuple[str, list[str]]:
    """Repair the text only if it then loads and, if it loaded before, means the same as before."""
    steps: list[tuple[str, Callable[[str], str]]] = [
        ("removed the byte order mark", lambda text: text.removeprefix(BOM)),
        ("removed blank lines above the front matter", lambda text: re.sub(r"\A\s+(?=---\r?\n)", "", text)),
        ("quoted values that were not valid YAML", lambda text: _in_header(text, _quote_broken)),
        ("quoted numbers and dates in metadata", lambda text: _in_header(text, _quote_metadata)),
        ("added the folder's name as the name", lambda text: _add_name(text, folder_name)),
    ]
    repaired, done = text, []
    for label, step in steps:
        if (changed := step(repaired)) != repaired:
            repaired = changed
            done.append(label)
    after = _loaded_values(repaired)
    return (repaired, done) if after and _loaded_values(text) in (None, after) else (text, [])


def _loaded_values(text: str) -> tuple[str, str | None, str] | None:
    try:
        document = frontmatter.parse(text)
    except SkillLoadError:
        return None
    return document.name, document.description, document.body


def _in_header(text: str, change: Callable[[str], str]) -> str:
    end = text.find("\n---", 0, frontmatter.HEADER_LIMIT)
    return change(text[:end]) + text[end:] if text.startswith("---") and end > 0 else text


def _quote_broken(header: str) -> str:
    def quote(entry: re.Match[str]) -> str:
        # An alias, or a bracket that a later line closes, is only broken when read alone.
        opens = entry[2].count("[") + entry[2].count("{") > entry[2].count("]") + entry[2].count("}")
        alias = entry[2].startswith("*") and f"&{entry[2][1:].strip()}" in header
        # `[a,,b]` is a list with a typo, not text.
        if js_yaml.is_valid(re.sub(r",[ ,]+", ", ", entry[0])) or alias or (opens and entry[2][0] in "[{"):
            return entry[0]
        return entry[1] + js_yaml.scalar(entry[2].strip())

    return header if js_yaml.is_valid(header.partition("\n")[2]) else _BARE_VALUE.sub(quote, header)


def _quote_metadata(header: str) -> str:
    def quote(entry: re.Match[str]) -> str:
        return entry[1] + js_yaml.scalar(entry[2])

    def flat(block: re.Match[str]) -> str:
        """Deeper lines may be part of a longer text, so only a flat mapping is touched."""
        indents = {len(line) - len(line.lstrip(" ")) for line in block[0].split("\n")[1:]}
        return _METADATA_NUMBER.sub(quote, block[0]) if len(indents) == 1 else block[0]

    return _METADATA.sub(flat, header)


def _add_name(text: str, folder_name: str) -> str:
    try:
        fields = frontmatter.split(text).fields
    except SkillLoadError:
        return text
    if "name" in fields or "description" not in fields or not names.meets_spec(folder_name):
        return text
    name = js_yaml.scalar(folder_name)
    return re.sub(r"\r?\n", lambda end: f"{end[0]}name: {name}{end[0]}", text, count=1)
