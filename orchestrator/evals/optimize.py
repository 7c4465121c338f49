"""Rewrite a description from the training queries, and choose among the rewrites by the test queries."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from pydantic import Field

from orchestrator.core.errors import Refused
from orchestrator.evals import documents, drafts, library, pages, queries, stats, trigger
from orchestrator.evals.documents import Record, Versioned
from orchestrator.evals.eval_run import EvalRun
from orchestrator.evals.queries import Query
from orchestrator.evals.stats import Rate
from orchestrator.evals.subject import SkillUnderTest
from orchestrator.evals.trigger import QueryResult, TriggerSettings

WORTH_KEEPING = 0.8
"""The pass rate on the test queries from which a description goes into the library."""
_Side = Literal["train", "test"]
_SIDES: tuple[_Side, ...] = ("train", "test")


@dataclass(frozen=True)
class SearchSettings:
    """How long `optimize` goes on, and how it splits the queries."""

    iterations: int = 5
    holdout: float = 0.4
    seed: int = queries.SEED
    library: bool = True
    """Whether to draw examples from the library, and add a good result to it."""


class OptimizeIteration(Record):
    """One description, with its results on the training and the test queries."""

    iteration: int
    description: str
    train_passed: int
    train_failed: int
    train_total: int
    train_results: list[QueryResult]
    test_passed: int | None = None
    test_failed: int | None = None
    test_total: int | None = None
    test_results: list[QueryResult] | None = None

    @classmethod
    def of(cls, number: int, description: str, train: list[QueryResult], test: list[QueryResult]) -> Self:
        on_train, on_test = trigger.summarise(train), trigger.summarise(test)
        return cls(
            iteration=number,
            description=description,
            train_passed=on_train.passed,
            train_failed=on_train.failed,
            train_total=on_train.passed + on_train.failed,
            train_results=train,
            test_passed=on_test.passed if test else None,
            test_failed=on_test.failed if test else None,
            test_total=on_test.passed + on_test.failed if test else None,
            test_results=test or None,
        )

    @property
    def train_score(self) -> str:
        return f"{self.train_passed}/{self.train_total}"

    @property
    def test_score(self) -> str | None:
        return f"{self.test_passed}/{self.test_total}" if self.test_total else None

    def results(self, side: _Side) -> list[QueryResult]:
        return self.train_results if side == "train" else self.test_results or []

    def undecided(self, side: _Side) -> int:
        """How many queries have no verdict, because all their runs ended in errors."""
        return sum(each.verdict is None for each in self.results(side))

    @property
    def rate(self) -> Rate | None:
        """The pass rate on the test queries or, if there are none, on the training queries."""
        if self.test_total:
            return stats.rate(self.test_passed or 0, self.test_total)
        return stats.rate(self.train_passed, self.train_total)


class OptimizeResult(Versioned):
    """What `eval optimize` writes."""

    skill_name: str = ""
    exit_reason: str = ""
    original_description: str
    best_description: str
    best_score: str
    best_train_score: str | None = None
    best_test_score: str | None = None
    final_description: str = ""
    iterations_run: int = 0
    holdout: float = 0.0
    train_size: int = 0
    test_size: int = 0
    history: list[OptimizeIteration] = Field(min_length=1)
    warnings: list[str] = Field(default_factory=list)

    @property
    def best(self) -> OptimizeIteration:
        return next(
            (each for each in self.history if each.description == self.best_description), self.history[0]
        )


def optimize(
    eval_run: EvalRun,
    subject: SkillUnderTest,
    listed: Sequence[Query],
    settings: TriggerSettings,
    search: SearchSettings,
    description: str | None,
    on_iteration: Callable[[OptimizeResult], None],
) -> OptimizeResult:
    """`on_iteration` is given the result so far."""
    train, test = queries.split(listed, search.holdout, search.seed)
    description = subject.skill.description if description is None else description
    if search.library:
        library.entries()  # a damaged one should stop us before anything is spent
    history: list[OptimizeIteration] = []
    warnings = (
        [] if test else ["No query is held out, so the score is too high: the rewriter has seen every query."]
    )
    while True:
        number = len(history) + 1
        measured = trigger.measure(
            eval_run, subject, [*train, *test], settings, description, f"Iteration {number}"
        )
        latest = OptimizeIteration.of(
            number, description, measured.results[: len(train)], measured.results[len(train) :]
        )
        if not latest.train_total or (test and not latest.test_total):
            raise Refused("\n".join(["Too many runs failed to score this description.", *measured.warnings]))
        history.append(latest)
        warnings += [f"Iteration {number}: {warning}" for warning in measured.warnings]
        eval_run.tell(f"Iteration {number}: train {latest.train_score}, test {latest.test_score or 'none'}")
        reason = "max_iterations" if number == search.iterations else ""
        if not latest.train_failed:
            reason = "all_passed"
        result = _so_far(subject, search, history, warnings, reason)
        on_iteration(result)
        if reason:
            break
        attempts = [
            drafts.EarlierDescription(
                description=each.description, passed=each.train_passed, total=each.train_total
            )
            for each in history[:-1]
        ]
        description = drafts.improve(
            eval_run, subject, description, latest.train_results, attempts, search.library
        )
        if any(each.description == description for each in history):
            result = _so_far(subject, search, history, warnings, "no_new_description")
            on_iteration(result)
            break
    if search.library and test and (rate := result.best.rate) and rate.value >= WORTH_KEEPING:
        entry = library.LibraryEntry(
            skill_name=subject.name, description=result.best_description, pass_rate=rate.value
        )
        library.add(entry)
    return result


def choose(history: Sequence[OptimizeIteration]) -> OptimizeIteration:
    """The best by test passes, then training passes, then age."""
    undecided = _undecided(history)
    return max(history, key=lambda each: _passes(each, undecided))


def why_best(result: OptimizeResult) -> str:
    """Sentences that say why the best description was chosen over the next best."""
    best, undecided = result.best, _undecided(result.history)
    if not (others := [each for each in result.history if each is not best]):
        return "Only one description was measured."
    if best is not choose(result.history):
        return f"Iteration {best.iteration} was chosen by the tool that wrote these results, by its own rule."
    second = max(others, key=lambda each: _passes(each, undecided))
    (test, train), (second_test, second_train) = _passes(best, undecided), _passes(second, undecided)
    if test > second_test:
        reason = f"passes more test queries than iteration {second.iteration} ({test} against {second_test})"
    elif train > second_train:
        tie = ", and as many test queries" if best.test_results else ""
        reason = f"passes more training queries than iteration {second.iteration} ({train} against {second_train}){tie}"
    else:
        reason = f"passes as many queries as iteration {second.iteration}, and a tie goes to the earlier one"
    sentence = f"Iteration {best.iteration} is the best because it {reason}."
    if undecided:
        queries_left_out = "1 query" if len(undecided) == 1 else f"{len(undecided)} queries"
        sentence += (
            f" The comparison leaves out {queries_left_out} that errors left undecided in some iteration."
        )
    return sentence


def _undecided(history: Sequence[OptimizeIteration]) -> set[str]:
    results = (result for each in history for side in _SIDES for result in each.results(side))
    return {result.query for result in results if result.verdict is None}


def _passes(iteration: OptimizeIteration, undecided: set[str]) -> tuple[int, int]:
    """How many test and training queries pass. A query that is undecided in one iteration counts in none."""

    def passes(side: _Side) -> int:
        return sum(1 for each in iteration.results(side) if each.verdict and each.query not in undecided)

    return passes("test"), passes("train")


def report_page(result: OptimizeResult, name: str | None = None, refresh: bool = False) -> str:
    """With `refresh`, the page loads itself again every few seconds."""
    sides = {}
    for side in _SIDES:
        columns = [{r.query: r for r in each.results(side)} for each in result.history]
        asked = {query: each.should_trigger for column in columns for query, each in column.items()}
        sides[side] = [(query, should, [c.get(query) for c in columns]) for query, should in asked.items()]
    return pages.render(
        "report",
        result=result,
        name=name or result.skill_name,
        sides=sides,
        why_best=why_best(result),
        refresh=refresh,
    )


def read(path: Path) -> OptimizeResult:
    if not path.exists():
        raise Refused(f"There are no results at {path}. Run `orchestrate eval optimize SKILL` first.")
    return documents.read(path, OptimizeResult, "Give a file that `orchestrate eval optimize` wrote.")


def _so_far(
    subject: SkillUnderTest,
    search: SearchSettings,
    history: list[OptimizeIteration],
    warnings: list[str],
    reason: str,
) -> OptimizeResult:
    best = choose(history)
    return OptimizeResult(
        skill_name=subject.name,
        exit_reason=reason or "in_progress",
        original_description=history[0].description,
        best_description=best.description,
        best_score=best.test_score or best.train_score,
        best_train_score=best.train_score,
        best_test_score=best.test_score,
        final_description=history[-1].description,
        iterations_run=len(history),
        holdout=search.holdout,
        train_size=len(best.train_results),
        test_size=len(best.results("test")),
        history=history,
        warnings=warnings,
    )
