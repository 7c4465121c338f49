"""Give OpenCode's own `skill` tool the bundled skills, without installing them among the user's."""

import os
import shutil
import tempfile
from pathlib import Path

from orchestrator.skills import fragments, package
from orchestrator.skills.catalog import Catalog
from orchestrator.skills.skill import Skill
from orchestrator.system import app_folders, files

_COPIES = "chat-skills"


def offered(catalog: Catalog) -> list[dict[str, str]]:
    """The bundled skills, less any that the user has replaced: OpenCode picks between two of a name at random."""
    return [
        {
            "name": skill.name,
            "description": skill.description,
            "folder": str(_complete_copy(skill)),
            "body": skill.body(),
        }
        for skill in catalog.skills
        if skill.is_bundled
    ]


def _complete_copy(skill: Skill) -> Path:
    """A copy in the cache, with the shared fragments written in, since OpenCode reads the files as they are."""
    contents = package.build(skill.folder, lambda: app_folders.bundled(fragments.FOLDER))
    version = app_folders.cache() / _COPIES / contents.digest()[-12:]
    if not version.is_dir():
        version.parent.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.mkdtemp(dir=version.parent)
        contents.write(Path(scratch, skill.name))
        try:
            os.rename(scratch, version)
        except OSError:  # another OpenCode was quicker
            shutil.rmtree(scratch)
    return version / skill.name


def address(name: str, folder: str) -> str:
    """The catalog's name for a skill that OpenCode has loaded from `folder`."""
    return f"bundled:{name}" if files.is_inside(folder, app_folders.cache() / _COPIES) else folder
