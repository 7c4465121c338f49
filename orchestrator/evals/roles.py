"""The roles that write queries and descriptions, and that judge outputs."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from orchestrator.agents.replies import AgentReply, Lines
from orchestrator.agents.roles import Role
from orchestrator.core.text import one_line
from orchestrator.core.value import Value
from orchestrator.skills.spec import DESCRIPTION_LIMIT

PROMPTS = Path(__file__).with_name("prompts")


def _description(text: str) -> str:
    line = one_line(text, len(text) + 1)
    if not 0 < len(line) <= DESCRIPTION_LIMIT:
        raise ValueError(f"it has {len(line)} characters, and must have 1 to {DESCRIPTION_LIMIT}")
    return line


class _Sized(AgentReply):
    size: ClassVar[int] = 0
    """How many items it must list; 0 for any number."""


class DraftQuery(Value):
    """One query that the query writer proposes."""

    query: str = Field(pattern=r"\S", max_length=4000)
    should_trigger: bool


class Queries(_Sized):
    """The query writer's reply."""

    queries: tuple[DraftQuery, ...]

    @model_validator(mode="after")
    def _complete(self) -> Self:
        size = self.size or len(self.queries)
        if {len(self.queries), len({each.query.strip() for each in self.queries})} != {size}:
            raise ValueError(f"give exactly {size} queries, all different")
        if len({each.should_trigger for each in self.queries}) < 2:
            raise ValueError("give queries of both kinds")
        return self


class Rewrite(AgentReply):
    """The rewriter's reply."""

    description: Annotated[str, AfterValidator(_description)]


class Grade(Value):
    """The grader's verdict on one expectation."""

    number: int
    passed: bool = Field(strict=True)
    evidence: str = Field(pattern=r"\S")


class GradedClaim(Value):
    """A claim that the agent made, and whether the grader could verify it."""

    claim: str
    type: str = "factual"
    verified: bool
    evidence: str = ""


class Grades(_Sized):
    """The grader's reply."""

    expectations: tuple[Grade, ...]
    claims: tuple[GradedClaim, ...] = ()
    weak_expectations: Lines = ()

    @model_validator(mode="after")
    def _complete(self) -> Self:
        size = self.size or len(self.expectations)
        if sorted(grade.number for grade in self.expectations) != list(range(1, size + 1)):
            raise ValueError(f"grade each of the expectations 1 to {size} exactly once")
        return self


class Preference(AgentReply):
    """The comparer's reply."""

    winner: Annotated[Literal["a", "b", "tie"], BeforeValidator(lambda word: str(word).strip().lower())]
    reason: str = Field(min_length=1)


QUERY_WRITER = Role("query-writer", Queries)
REWRITER = Role("rewriter", Rewrite)
GRADER = Role("grader", Grades)
COMPARER = Role("comparer", Preference)
ROLES: dict[str, Role[AgentReply]] = {role.name: role for role in (QUERY_WRITER, REWRITER, GRADER, COMPARER)}


def sized(name: str, size: int) -> Role[AgentReply]:
    """The role, with a reply type that must list `size` items. Any other reply is asked for again."""
    role = ROLES[name]
    if not size:
        return role
    return replace(
        role, reply=type(role.reply.__name__, (role.reply,), {"size": size, "__module__": __name__})
    )
