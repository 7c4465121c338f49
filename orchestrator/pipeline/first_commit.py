"""Make sure that a project has a commit for agents to start from."""

import os

from orchestrator.core.errors import Misconfigured
from orchestrator.core.text import one_line
from orchestrator.opencode import user_config
from orchestrator.system.git.repository import Repository
from orchestrator.system.project import Project, locate


def ensure_repository(project: Project) -> Project:
    """Give an empty folder git and a first commit."""
    if has_first_commit(project):
        return project
    repository = Repository(project.root) if project.git_dir else Repository.create(project.root)
    repository.first_commit()
    return Project(project.root, locate(project.root).git_dir, project.cycle)


def has_first_commit(project: Project) -> bool:
    """True for a commit, False for an empty folder. Notes, a plan and dot files still count as empty."""
    repository = Repository(project.root)
    repository.require_recent_git()
    repository.require_no_git_crypt()
    if project.git_dir and repository.resolve("HEAD"):
        return True
    not_code = (".md", ".markdown", ".txt", "-lock.json", "prd.json", "LICENSE", *user_config.FILE_NAMES)
    if code := [
        name for name in os.listdir(project.root) if not name.startswith(".") and not name.endswith(not_code)
    ]:
        raise Misconfigured(
            f"{project.root} holds files ({one_line(', '.join(sorted(code)), 80)}) but no commit, and agents start "
            f"from a commit. Run `{'' if project.git_dir else 'git init && '}git add -A && git commit -m Start`, "
            "then try again."
        )
    return False
