"""An eval's jobs and their outcomes, as values that can be stored or sent to another machine."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict, Field, JsonValue

from orchestrator.core.dispatch import Usage
from orchestrator.core.value import Value
from orchestrator.opencode.tools import DEFAULT_AGENT


def _inside(path: str) -> str:
    if "\0" in path or {"", ".", ".."} & set(path.split("/")):
        raise ValueError("it must be a plain relative path")
    return path


Relative = Annotated[str, AfterValidator(_inside)]


def as_text(content: bytes) -> str | None:
    """None unless it is UTF-8 text."""
    try:
        return None if b"\0" in content else content.decode()
    except UnicodeDecodeError:
        return None


class EvalFile(Value):
    """A file that a job carries, or that an agent has made."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    path: Relative
    content: bytes
    executable: bool = False

    def write(self, folder: Path) -> None:
        target = folder / self.path
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(self.content)
        if self.executable:
            target.chmod(0o755)


class SkillCopy(Value):
    """A skill's files, to be written into a scratch project."""

    name: str
    folder: Relative
    files: tuple[EvalFile, ...]


class SkillSet(Value):
    """The skills that an agent is shown."""

    skills: tuple[SkillCopy, ...] = ()

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()

    def without(self, name: str) -> "SkillSet":
        return SkillSet(skills=tuple(skill for skill in self.skills if skill.name != name))


class _Job(Value):
    model: str
    files: tuple[EvalFile, ...] = ()
    """What the scratch project holds at the start."""
    repeat: int = 0
    """Tells runs apart that are otherwise the same."""
    skill_set: SkillSet = Field(default_factory=SkillSet)
    plugins: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        """The same for the same work, on any machine."""
        text = (
            self.model_dump_json(exclude={"skill_set", "hidden", "seconds", "has_consent"})
            + self.skill_set.digest
        )
        return hashlib.sha256(text.encode()).hexdigest()[:32]


class Trial(_Job):
    """A job in which one of OpenCode's own agents is given `prompt`, and observed."""

    kind: Literal["trial"] = "trial"
    prompt: str
    skill: str
    """The skill under test. If the skill set lacks it, the agent must not see it, unless a plugin brings it."""
    agent: str = DEFAULT_AGENT
    goal: Literal["load", "answer", "finish"] = "load"
    """`load` ends the run when the skill loads. Only `finish` brings back a transcript and files."""
    patience: int | None = None
    """End the run once the agent has made this many tool calls without loading the skill."""
    seconds: float | None = None
    has_consent: bool = False
    """Whether the user has allowed the tools that their OpenCode always asks about."""
    hidden: tuple[str, ...] = ()
    """Folders with answers in them, which the agent's shell may not read."""


class RoleJob(_Job):
    """A job in which one of our roles is asked for a typed reply."""

    kind: Literal["errand"] = "errand"  # part of the key under which outcomes are stored
    role: str
    facts: dict[str, JsonValue]
    """The values for the role's prompt."""
    size: int = 0
    """How many items the reply must list."""


EvalJob = Annotated[Trial | RoleJob, Field(discriminator="kind")]


class ObservedCall(Value):
    """A tool call that the agent under test made."""

    tool: str
    subject: str = ""
    """Its command, address, path or pattern."""
    skill: str = ""
    """The skill that it loads, if any."""


class EvalOutcome(Value):
    """What came of one job."""

    error: str = ""
    """Why the job failed. A failed job is not counted for or against the skill."""
    usage: Usage = Field(default_factory=Usage)
    seconds: float = 0.0
    reply: dict[str, JsonValue] | None = None
    text: str = ""
    """The agent's closing message."""
    calls: tuple[ObservedCall, ...] = ()
    cut_short: bool = False
    """Whether the trial was ended after `patience` tool calls."""
    transcript: str = ""
    failed_calls: int = 0
    files: tuple[EvalFile, ...] = ()
    """Those that the agent made or changed."""
    left_out: tuple[str, ...] = ()
    """Links, and files for which there was no room."""
    skill_text: str = ""
    """The SKILL.md under test, where a plugin may have brought it."""

    def loaded_at(self, skill: str) -> int | None:
        """The number of the tool call that loaded it, from 1."""
        return next((number for number, call in enumerate(self.calls, 1) if call.skill == skill), None)
