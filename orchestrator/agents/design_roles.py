"""The roles of the design phase. None can change the repository: the authors of a document write only that file."""

from pydantic import Field

from orchestrator.agents.replies import AgentReply, Lines
from orchestrator.agents.roles import Role
from orchestrator.core.value import Value


class DesignQuestion(Value):
    """A question for the user, with the answer that the agent recommends."""

    text: str = Field(min_length=1)
    reasoning: str = ""
    recommended: str = Field(min_length=1)


class SmallFix(Value):
    """A change that is small enough to need no spec."""

    file: str
    test_file: str = ""
    change: str


class QuestionsReply(AgentReply):
    """A reply that may ask the user one question, or several that do not depend on each other."""

    question: DesignQuestion | None = None
    questions: tuple[DesignQuestion, ...] = ()
    final: bool = False
    """Whether the agent has nothing to add if the user takes every recommended answer."""

    @property
    def all_questions(self) -> tuple[DesignQuestion, ...]:
        return (self.question, *self.questions) if self.question else self.questions


class Triage(QuestionsReply):
    """What triage found out about an idea and its repository."""

    title: str = ""
    summary: str = ""
    tech_stack: str = ""
    conventions: str = ""
    keywords: Lines = ()
    concerns: Lines = ()
    setup: str = ""
    verify: str = ""
    small_fix: SmallFix | None = None


class Draft(AgentReply):
    """The result of the spec-writer or the planner is the file that it wrote."""

    architecture: str = ""


class Imported(AgentReply):
    """The importer's result is the file that it wrote."""

    summary: str = ""


TRIAGE = Role("triage", Triage)
SPEC_WRITER = Role("spec-writer", Draft, writes_one_file=True)
GRILL = Role("grill", QuestionsReply)
PLANNER = Role("planner", Draft, writes_one_file=True)
IMPORTER = Role("importer", Imported, writes_one_file=True)
DESIGN = (TRIAGE, SPEC_WRITER, GRILL, PLANNER)
