"""The roles of the task loop: each one's name, tools and form of reply."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from orchestrator.agents.replies import AgentReply, Ruling, ScoutReport, TesterVerdict, Verdict, WorkReport

R = TypeVar("R", bound=AgentReply, covariant=True)


@dataclass(frozen=True)
class Role(Generic[R]):
    """A kind of agent: its system prompt, the tools that it may use, and the form of its reply."""

    name: str
    """Its system prompt is `prompts/NAME.system.md`."""
    reply: type[R]
    writes: bool = False
    writes_one_file: bool = False
    """It only reads, except for the file that its request's `AllowedPaths.only_file` names."""
    runs_commands: bool = False
    """It reads, and has a shell in a throwaway copy. We record its commands and their output."""

    @property
    def agent(self) -> str:
        return f"skillful-{self.name}"


IMPLEMENTER = Role("implementer", WorkReport, writes=True)
RESOLVER = Role("resolver", WorkReport, writes=True)
REVIEWER = Role("reviewer", Verdict, runs_commands=True)
FINAL_REVIEWER = Role("final-reviewer", Verdict, runs_commands=True)
TESTER = Role("tester", TesterVerdict, runs_commands=True)
JUDGE = Role("judge", Ruling)
SCOUT = Role("scout", ScoutReport, writes=True)
