"""Have a model write queries for a skill, or a better description of it."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import JsonValue

from orchestrator.core.errors import Refused
from orchestrator.core.text import clip, one_line
from orchestrator.evals import documents, library, roles
from orchestrator.evals.documents import Record
from orchestrator.evals.eval_run import EvalRun
from orchestrator.evals.jobs import RoleJob
from orchestrator.evals.queries import Query
from orchestrator.evals.subject import SkillUnderTest
from orchestrator.evals.trigger import QueryResult

_BODY_CHARACTERS = 12_000
_RIVALS = 40
_CASES = 40


class EarlierDescription(Record):
    """An earlier description and its score on the training queries. It has no field for a test score."""

    description: str
    train_passed: int | None = None
    train_total: int | None = None
    passed: int = 0
    total: int = 0


def generate(eval_run: EvalRun, subject: SkillUnderTest, size: int) -> list[Query]:
    facts: dict[str, JsonValue] = {
        "name": subject.name,
        "description": subject.skill.description,
        "body": clip(subject.skill.body(), _BODY_CHARACTERS),
        "positive": size - size // 2,
        "negative": size // 2,
        "rivals": _described(subject, [skill.name for skill in subject.rivals()]),
    }
    role_job = RoleJob(model=eval_run.judge, role=roles.QUERY_WRITER.name, facts=facts, size=size)
    reply = roles.Queries.model_validate(eval_run.ask(role_job, "Writing queries").reply)
    return [Query(query=each.query, should_trigger=each.should_trigger) for each in reply.queries]


def improve(
    eval_run: EvalRun,
    subject: SkillUnderTest,
    description: str,
    results: Sequence[QueryResult],
    attempts: Sequence[EarlierDescription],
    examples: bool,
) -> str:
    """Ask for a better description. The rewriter sees only these results, so it cannot learn the test queries."""
    wrong = require_failures(results)
    rivals = [name for each in wrong if each.should_trigger for name in each.taken_by]
    facts: dict[str, JsonValue] = {
        "name": subject.name,
        "description": description,
        "body": clip(subject.skill.body(), _BODY_CHARACTERS),
        "missed": _cases([each for each in wrong if each.should_trigger]),
        "false_alarms": _cases([each for each in wrong if not each.should_trigger]),
        "right": _cases([each for each in results if each.verdict]),
        "attempts": [
            {
                "description": each.description,
                "passed": each.passed if each.train_passed is None else each.train_passed,
                "total": each.train_total or each.total,
            }
            for each in attempts
        ],
        "rivals": _described(subject, rivals),
        "examples": [str(each) for each in library.examples(subject.name)] if examples else [],
    }
    role_job = RoleJob(model=eval_run.judge, role=roles.REWRITER.name, facts=facts)
    return roles.Rewrite.model_validate(eval_run.ask(role_job, "Rewriting").reply).description


def require_failures(results: Sequence[QueryResult]) -> list[QueryResult]:
    if wrong := [each for each in results if each.verdict is False]:
        return wrong
    raise Refused("No query failed in these results, so there is nothing to improve. Add harder queries.")


def read_history(path: Path) -> list[EarlierDescription]:
    """A list of attempts, or an optimiser's whole result."""
    data = documents.load(path)
    listed = data.get("history") if isinstance(data, dict) else data
    return documents.check(
        listed, list[EarlierDescription], path, "Give a file that `orchestrate eval optimize` wrote."
    )


def _cases(results: Sequence[QueryResult]) -> list[JsonValue]:
    return [
        {
            "query": clip(r.query, 1000),
            "triggers": r.triggers,
            "runs": r.measured,
            "taken_by": list(r.taken_by),
        }
        for r in results[:_CASES]
    ]


def _described(subject: SkillUnderTest, names: Sequence[str]) -> list[JsonValue]:
    found = filter(None, map(subject.catalog.get, dict.fromkeys(names)))
    return [one_line(f"{skill.name}: {skill.description}", 400) for skill in list(found)[:_RIVALS]]
