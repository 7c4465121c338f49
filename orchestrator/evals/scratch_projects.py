"""The empty projects in which an eval's agents work, each with a set of skills beside it."""

import contextlib
import itertools
import os
import shutil
import stat
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from orchestrator.agents.runtime import AgentRuntime
from orchestrator.core.errors import Misconfigured, OrchestrateError
from orchestrator.core.text import decoded, one_line
from orchestrator.evals.jobs import EvalFile, SkillSet, Trial
from orchestrator.opencode.api import AllowedPaths, ListedSkill, wait_for_skill
from orchestrator.opencode.frontmatter import FILE_NAME
from orchestrator.opencode.tools import DEFAULT_AGENT, Rule
from orchestrator.opencode.user_config import PROJECT_FOLDER
from orchestrator.skills.names import nearest
from orchestrator.skills.scan import SKIPPED
from orchestrator.system import diagnostic_log
from orchestrator.system.files import MEGABYTE
from orchestrator.system.sandbox.runner import SandboxedFolder

OUTPUT_BYTES = 25 * MEGABYTE
OUTPUT_FILES = 500
_NOT_OUTPUT = SKIPPED | {PROJECT_FOLDER, ".venv", "venv", ".pytest_cache"}


class ScratchProject:
    """A temporary project folder, with copies of the skills that its agent is shown."""

    def __init__(self, parent: Path, number: int, skill_set: SkillSet) -> None:
        self.root = root = parent / str(number)
        self.skills = root / "skills"
        self.allowed_paths = AllowedPaths(root / "project", root / "tmp", (self.skills,))
        self.rules: list[Rule] = []
        """The agent's own permission rules, with the user's."""
        self.listed: list[ListedSkill] = []
        self.is_dirty = False
        """Whether a run may have changed it."""
        for folder in (self.skills, self.allowed_paths.directory, self.allowed_paths.scratch):
            folder.mkdir(parents=True)
        for skill in skill_set.skills:
            for file in skill.files:
                # OpenCode caches front matter by the file's text, a failed first try included. So a skill with
                # an unquoted colon would load in one project only, unless trailing spaces make each copy differ.
                padding = b"\n" + b" " * number if file.path == FILE_NAME else b""
                file.model_copy(update={"content": file.content + padding}).write(self.skills / skill.folder)

    def reset(self, files: Sequence[EvalFile]) -> None:
        """Leave the project holding these files and no others."""
        if self.is_dirty:
            for entry in (*self.allowed_paths.directory.iterdir(), *self.allowed_paths.scratch.iterdir()):
                if entry.name != PROJECT_FOLDER:
                    _remove(entry)
        for file in files:
            file.write(self.allowed_paths.directory)
        self.is_dirty |= bool(files)

    def copy_of(self, name: str) -> ListedSkill | None:
        """The listed skill of this name: our copy, if there are several."""
        named = [each for each in self.listed if each.name == name]
        return max(named, key=lambda each: each.path.is_relative_to(self.skills), default=None)

    def outputs(self, given: Sequence[EvalFile]) -> tuple[list[EvalFile], list[str]]:
        """The files that are new or changed, and the names of those left out. No link is followed."""
        before = {file.path: file.content for file in given}
        found: list[EvalFile] = []
        left_out, room = [], OUTPUT_BYTES
        for folder, folders, names in os.walk(self.allowed_paths.directory):
            folders[:] = sorted(set(folders) - _NOT_OUTPUT)
            for path in (Path(folder, name) for name in sorted([*names, *folders])):
                name = decoded(str(path.relative_to(self.allowed_paths.directory)))
                status = path.lstat()
                if stat.S_ISDIR(status.st_mode):
                    continue
                readable = stat.S_ISREG(status.st_mode) and os.access(path, os.R_OK)
                if not readable or status.st_size > room or len(found) == OUTPUT_FILES:
                    left_out.append(name)
                elif (content := path.read_bytes()) != before.get(name):
                    found.append(EvalFile(path=name, content=content))
                    room -= len(content)
        return found, left_out[:OUTPUT_FILES]


class ScratchProjectPool:
    """Lends scratch projects, and reuses unchanged ones: a new folder costs OpenCode more than a run does."""

    def __init__(self, runtime: AgentRuntime, most_idle: int) -> None:
        self._runtime = runtime
        self._most_idle = most_idle
        self._root = runtime.private / "projects"
        self._numbers = itertools.count(1)
        self._idle: list[tuple[object, ScratchProject]] = []
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def borrow(self, trial: Trial | None = None) -> Iterator[ScratchProject]:
        """With no trial, the project has no skills, and is for one of our own roles."""
        kind = trial and (trial.skill_set.digest, trial.skill, trial.agent, trial.hidden)
        with self._lock:
            found = next((each for each in self._idle if each[0] == kind), None)
            if found:
                self._idle.remove(found)
        if found:
            project = found[1]
        elif trial:
            project = self._create_for(trial)
        else:
            project = self._create(SkillSet())
        try:
            yield project
        finally:
            with self._lock:
                stale = [project] if project.is_dirty else []
                if not project.is_dirty:
                    self._idle.append((kind, project))
                while len(self._idle) > self._most_idle:
                    stale.append(self._idle.pop(0)[1])
            for each in stale:
                self._discard(each)

    def _create_for(self, trial: Trial) -> ScratchProject:
        if trial.plugins:  # their copy of the skill is the one to measure, if they bring one
            project = self._create_and_load(trial, trial.skill_set.without(trial.skill))
            if project.copy_of(trial.skill):
                return project
            self._discard(project)
        project = self._create_and_load(trial, trial.skill_set)
        is_copied = any(skill.name == trial.skill for skill in trial.skill_set.skills)
        found, name = project.copy_of(trial.skill), one_line(trial.skill)
        if not found and trial.plugins:
            raise Misconfigured(
                f"No skill named {name} is installed, and the plugin brings none. Check both names, and that "
                f"the plugin works in OpenCode {self._runtime.server.binary.version}."
            )
        if is_copied and not found:
            raise Misconfigured(f"OpenCode does not load {name}. `orchestrate skills validate` says why.")
        is_not_ours = found and not found.path.is_relative_to(project.skills)
        if found and is_not_ours and (is_copied or not self._runtime.server.client().hides_denied_skills):
            raise Misconfigured(
                f"OpenCode lists another skill named {name} ({found.path}), which would spoil the "
                "result. Rename yours, or turn off the plugin that brings the other."
            )
        return project

    def _create(self, skill_set: SkillSet, hidden: Sequence[str] = ()) -> ScratchProject:
        project = ScratchProject(self._root, next(self._numbers), skill_set)
        scratch, unreadable = project.allowed_paths.scratch, [Path(path) for path in hidden]
        self._runtime.sandbox.admit(
            SandboxedFolder(project.root, scratch, scratch / "home", hidden=unreadable)
        )
        return project

    def _create_and_load(self, trial: Trial, skill_set: SkillSet) -> ScratchProject:
        project, server = self._create(skill_set, trial.hidden), self._runtime.server
        directory = project.allowed_paths.directory
        server.require_guard(directory)
        client = server.client()
        project.rules = client.rules(directory, DEFAULT_AGENT)  # 2.x has loaded once this agent is there
        if trial.agent != DEFAULT_AGENT:
            if trial.agent not in (agents := client.agent_names(directory)):
                raise Misconfigured(
                    f"OpenCode has no agent `{one_line(trial.agent)}`. {nearest(trial.agent, agents)}"
                    "Name one of yours with --agent, or leave it out."
                )
            project.rules = client.rules(directory, trial.agent)
        has_skill = any(skill.name == trial.skill for skill in skill_set.skills)
        project.listed = wait_for_skill(client, directory, trial.skill if has_skill else None)
        return project

    def _discard(self, project: ScratchProject) -> None:
        with diagnostic_log.ignoring(OrchestrateError, doing="closing a scratch project"):
            self._runtime.server.dispose(project.allowed_paths.directory)
        # The root stays: sandbox policies are filed by inode, which a new folder might be given.
        for entry in project.root.iterdir():
            _remove(entry)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink()
