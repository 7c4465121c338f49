"""The Agent Skills specification's rules for front matter."""

import unicodedata
from collections.abc import Iterator

from orchestrator.core.text import one_line
from orchestrator.opencode.frontmatter import Defect, SkillDocument, kind_of
from orchestrator.skills import names

DESCRIPTION_LIMIT = 1024
COMPATIBILITY_LIMIT = 500
KEYS = ("name", "description", "license", "compatibility", "metadata", "allowed-tools")


def defects(document: SkillDocument, folder_name: str) -> Iterator[Defect]:
    if tolerated := document.tolerated:
        yield Defect(
            tolerated.line,
            f"{tolerated.cause} OpenCode gets past this, but may misread it, and other tools refuse it.",
            tolerated.remedy,
        )
    if not document.closed:
        yield Defect(
            1, "The front matter is never closed, so the body is empty.", "End it with a `---` line."
        )
    for key, cause, remedy in (*_name(document.name, folder_name), *_values(document)):
        yield Defect(document.line_of(key), cause, remedy)
    if extra := [key for key in document.fields if key not in KEYS]:
        yield Defect(
            document.line_of(extra[0]),
            f"The spec has no such keys: {one_line(', '.join(extra))}.",
            "Move them under `metadata`, unless an agent that you use reads them there.",
        )
    if odd := [key for key, value in document.metadata.items() if not isinstance(value, str)]:
        yield Defect(
            document.line_of(odd[0], nested=True),
            f"These metadata values are not text: {one_line(', '.join(odd))}.",
            "Write each as one quoted string.",
        )


def _name(name: str, folder: str) -> Iterator[tuple[str, str, str]]:
    if not names.meets_spec(name):
        yield (
            "name",
            f"The name is not 1 to {names.LENGTH_LIMIT} lowercase letters, digits and single hyphens.",
            f"Use a name such as {names.canonical(name) or 'my-skill'}.",
        )
    if unicodedata.normalize("NFKC", name) != unicodedata.normalize("NFKC", folder):
        yield "name", f"The name {one_line(name)} differs from its folder, {folder}.", "Rename one of them."


def _values(document: SkillDocument) -> Iterator[tuple[str, str, str]]:
    fields = document.fields
    if not (document.description or "").strip():
        yield (
            "description",
            "There is no description, so a model will not choose this skill.",
            "Say in `description:` what it does and when to use it.",
        )
    for key in ("license", "compatibility", "allowed-tools"):
        if not isinstance(fields.get(key, ""), str):
            yield (
                key,
                f"The {key} value is {kind_of(fields[key])}, not text.",
                "Write it as one quoted string.",
            )
    for key, limit in (("description", DESCRIPTION_LIMIT), ("compatibility", COMPATIBILITY_LIMIT)):
        if isinstance(value := fields.get(key), str) and len(value) > limit:
            yield key, f"The {key} has {len(value):,} characters; the limit is {limit:,}.", "Shorten it."
    if fields.get("compatibility") == "":
        yield "compatibility", "The compatibility value is empty.", "Fill it in, or remove the line."
    if not isinstance(fields.get("metadata", {}), dict):
        cause = f"The metadata is {kind_of(fields['metadata'])}, not a mapping."
        yield "metadata", cause, "Indent `key: value` lines under it, or remove it."
