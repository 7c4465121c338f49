"""Put another description into a SKILL.md, and leave every other byte."""

import re

from orchestrator.core.errors import Refused
from orchestrator.core.text import one_line
from orchestrator.opencode import frontmatter, js_yaml
from orchestrator.skills.skill import Skill
from orchestrator.system import files

# The key's line, and the indented lines that go on with its value.
_ENTRY = re.compile(
    r"""^["']?description["']?[ \t]*:[^\r\n]*(?:(?:[ \t]*\r?\n)+[ \t]+\S[^\r\n]*)*""", re.MULTILINE
)


def replaced(text: str, description: str) -> str:
    """The text with the new description. Refuses if any other field, or the body, would change."""
    before = frontmatter.parse(text)
    if before.description == description:
        return text
    entry = f"description: {js_yaml.scalar(description)}"
    if found := _ENTRY.search(before.header):
        changed = text[: found.start()] + entry + text[found.end() :]
    else:
        changed = re.sub(r"\r?\n", lambda end: f"{end[0]}{entry}{end[0]}", text, count=1)
    try:
        after = frontmatter.parse(changed)
        if (after.fields, after.body) == ({**before.fields, "description": description}, before.body):
            return changed
    except frontmatter.SkillLoadError:
        pass
    raise Refused(
        f"The description of {one_line(before.name)} cannot be replaced without changing more. "
        "Write it on one line, as `description: …`, and try again."
    )


def apply(skill: Skill, description: str) -> None:
    """Edits made to the rest of the file since `skill` was read are kept."""
    try:
        text = frontmatter.read_bytes(skill.path).decode()
    except UnicodeDecodeError:
        raise Refused(f"{skill.path} is not UTF-8 text. Save it as UTF-8 and try again.") from None
    if (frontmatter.parse(text).description or "") != skill.description:
        raise Refused(
            f"The description in {skill.path} was edited meanwhile, so it was left. Put this in yourself if "
            f"you prefer it:\n{description}"
        )
    files.write_text(skill.path, replaced(text, description))
