"""Start a new skill."""

import os
from pathlib import Path

from orchestrator.core.errors import Refused
from orchestrator.core.text import one_line
from orchestrator.opencode import js_yaml
from orchestrator.opencode.frontmatter import FILE_NAME
from orchestrator.skills import names, spec
from orchestrator.skills.validation import SHORT_DESCRIPTION
from orchestrator.system.files import write_text

_BODY = """
# {title}

## When to use

List the requests that this skill is for, and the near misses that it is not for.

## Steps

1. Write what the agent should do, in order.
2. Say how it can tell that the work is finished.
"""


def create(folder: Path, description: str | None = None) -> Path:
    """Write a SKILL.md that validates, named after `folder`, and return its path."""
    name = folder.name
    if not names.meets_spec(name):
        raise Refused(
            f"A skill's name is 1 to {names.LENGTH_LIMIT} lowercase letters, digits and single hyphens. "
            f"Try {names.canonical(name) or 'my-skill'}."
        )
    if description is None:
        description = f"Replace this with what {name} does, and the requests that should trigger it."
    description = one_line(description, len(description) + 1)
    if not SHORT_DESCRIPTION <= len(description) <= spec.DESCRIPTION_LIMIT:
        raise Refused(
            f"A description needs {SHORT_DESCRIPTION} to {spec.DESCRIPTION_LIMIT:,} characters, and this has "
            f"{len(description):,}. Say what the skill does and when to use it."
        )
    path = folder / FILE_NAME
    if os.path.lexists(path):
        raise Refused(f"{path} already exists. Edit it, or choose another name.")
    header = f"---\nname: {js_yaml.scalar(name)}\ndescription: {js_yaml.scalar(description)}\n---\n"
    write_text(path, header + _BODY.format(title=name.replace("-", " ").capitalize()))
    return path
