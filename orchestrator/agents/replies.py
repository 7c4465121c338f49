"""The typed block that ends an agent's reply."""

import json
import re
from typing import Annotated, Literal, TypeVar

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from orchestrator.core.left_out import ConflictChoice
from orchestrator.core.text import clip, one_line
from orchestrator.core.value import Value
from orchestrator.core.work import Finding

LIMIT = 2_000_000
_MOST_OPENINGS_TRIED = 50
_OPENING = re.compile(r"(?i)(?<!`)`{3,}[ \t]*json[ \t]*(?=[\r\n{])")
_CASELESS_FIELDS = ("status", "spec", "severity", "ruling", "keep", "result")
R = TypeVar("R", bound="AgentReply")

Lines = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]


class BadReply(Exception):
    """A reply that cannot be used. The message is what to tell the agent."""


class AgentReply(Value):
    """The `json` block that ends an agent's closing message. Each role has its own subclass."""

    @model_validator(mode="before")
    @classmethod
    def _accept_variations(cls, data: object) -> object:
        return _normalised(data)


class WorkReport(AgentReply):
    """What an agent that edits says about its work."""

    status: Literal["done", "done_with_concerns", "needs_context", "blocked"]
    summary: str
    left_for_user: Lines = ()
    commit_message: str = ""
    learned: Lines = ()
    """Facts about the project that later tasks need."""
    choices: tuple[ConflictChoice, ...] = ()


class ReportedFinding(Value):
    """A finding as a reviewer writes it."""

    severity: Literal["critical", "important", "minor"]
    title: str
    detail: str = ""
    contradicts_plan: bool = False

    def as_finding(self) -> Finding:
        return Finding(
            severity=self.severity,
            title=one_line(self.title, 300),
            detail=clip(self.detail, 4000),
            contradicts_plan=self.contradicts_plan,
        )


class Verdict(AgentReply):
    """A reviewer's judgment of a change."""

    spec: Literal["pass", "fail"]
    findings: tuple[ReportedFinding, ...] = Field(max_length=200)
    accepted: Lines = ()
    """The names of the lost tests and checks that the task calls for."""
    fixed: Lines = ()
    """The titles of the minor and parked findings that the branch no longer has."""
    title: str = ""
    summary: str = ""
    """Like `title`, the final reviewer's words for the pull request."""


def _names(value: object) -> list[str]:
    return [str(each) for each in value] if isinstance(value, tuple | list) else [str(value)]


class ReportedTry(Value):
    """One try at a requirement or at several, as the tester reports it."""

    requirement: Annotated[tuple[str, ...], BeforeValidator(_names), Field(max_length=400)]
    command: str = ""
    problem: str = ""
    result: Literal["pass", "fail", "untested"]


class TesterVerdict(Verdict):
    """The tester's judgment of the branch, and what it tried."""

    tried: tuple[ReportedTry, ...] = Field(default=(), max_length=400)


class ScoutReport(AgentReply):
    """How the scout says that the project is set up and tested."""

    setup: str | None = Field(default=None, max_length=4000)
    verify: Lines = Field(default=(), max_length=20)
    notes: str = ""


class Ruling(AgentReply):
    """The judge's decision on a task that cannot go on by itself."""

    ruling: Literal["park", "block", "answer"]
    reason: str = Field(min_length=1)


def parse(text: str, kind: type[R]) -> R:
    """Only a block that ends the reply counts: one further up may be a quotation."""
    if len(text) > LIMIT:
        raise BadReply(f"it is longer than {LIMIT:,} characters")
    ended = text.rstrip()
    body = ended.rstrip("`")
    problem = "it does not end with a fenced `json` block"
    # A string in the block may itself hold a fence, so the last opening is not always the right one.
    openings = list(_OPENING.finditer(body)) if ended.endswith("```") else []
    for opening in reversed(openings[-_MOST_OPENINGS_TRIED:]):
        try:
            data = json.loads(body[opening.end() :], strict=False)
            return kind.model_validate(data)
        except ValidationError as error:
            problems = (
                f"`{'.'.join(map(str, e['loc'])) or 'the block'}`: {e['msg']}" for e in error.errors()[:5]
            )
            raise BadReply(one_line("; ".join(problems), 800)) from None
        except (ValueError, RecursionError) as error:
            problem = f"its block is not valid JSON ({one_line(str(error))})"
    raise BadReply(problem)


def _normalised(data: object) -> object:
    """Letter case in keys and verdict words carries no meaning, and null means left out."""
    if isinstance(data, list):
        return tuple(_normalised(item) for item in data)
    if isinstance(data, str):
        return data.encode(errors="replace").decode()  # JSON can spell half a surrogate pair
    if not isinstance(data, dict):
        return data
    fields = {str(key).lower(): _normalised(value) for key, value in data.items() if value is not None}
    return {
        k: v.strip().lower() if k in _CASELESS_FIELDS and isinstance(v, str) else v for k, v in fields.items()
    }
