"""Run one `eval` command's jobs within a budget. Outcomes are stored, so that a stopped command can resume."""

import contextlib
import hashlib
import shutil
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from orchestrator.agents.budget import check_budget, describe_run
from orchestrator.core import advice
from orchestrator.core.advice import Advice, Wording
from orchestrator.core.config import Config, Models
from orchestrator.core.dispatch import Usage, total
from orchestrator.core.errors import Misconfigured, OrchestrateError, Refused, RunPaused
from orchestrator.core.text import count, one_line
from orchestrator.evals.executor import EvalContext, EvalExecutor, ExecutorFactory, LocalEvalExecutor
from orchestrator.evals.jobs import EvalJob, EvalOutcome, RoleJob
from orchestrator.opencode import binary
from orchestrator.system import app_folders, config_file, locks
from orchestrator.system.job_loop import JobLoop
from orchestrator.system.journal import Journal
from orchestrator.system.project import locate
from orchestrator.system.threads import in_background

JOB_LIMIT = 20_000
_FAILURES_IN_A_ROW = 8
_OPTION_FOR_ERROR = {"budget": "--budget", "provider": "--model", "quota": "--model"}


class _EvalWording(Wording):
    """An eval run is resumed by repeating its command."""

    def resume(self, advice: Advice) -> str:
        return "the command again"


class EvalStopped(OrchestrateError):
    """An error that ended an eval run, with its advice worded for the `eval` commands."""

    def __init__(self, error: OrchestrateError) -> None:
        message = _EvalWording().message(error.cause, error.advice)
        if option := _OPTION_FOR_ERROR.get(error.kind):
            message += f" {option} overrides the config."
        super().__init__(message)
        self.kind, self.exit_code = error.kind, error.exit_code


@dataclass(frozen=True)
class EvalOptions:
    """The options that all `eval` commands which call a model have in common."""

    folder: Path = field(default_factory=Path.cwd)
    """The user's working folder. Its project's configuration and skills apply."""
    models: Sequence[str] = ()
    """The models under test. Default: OpenCode's own default."""
    judge: str | None = None
    """The model that writes and grades. Default: the project's judge, else the model under test."""
    jobs: int | None = None
    budget: float | None = None
    fresh: bool = False
    """Forget the runs of an unfinished eval run."""
    tell: Callable[[str], None] = lambda text: None
    progress: Callable[[str, int, int], None] = lambda label, done, of: None
    open_executor: ExecutorFactory = LocalEvalExecutor


class EvalRun:
    """Runs batches of jobs for one command, and skips those that an unfinished eval run has done."""

    def __init__(self, executor: EvalExecutor, context: EvalContext, options: EvalOptions) -> None:
        chosen = executor.choose_models()
        self.models: Sequence[str] = chosen.ladder
        self.judge: str = chosen.judge
        self.tell = options.tell
        self.failed: set[str] = set()
        """Keys of the jobs whose last run ended in an error."""
        self._executor, self._context, self._progress = executor, context, options.progress
        self._usages: list[Usage] = []
        self._is_waiting = False

    @property
    def spent(self) -> Usage:
        return total(self._usages)

    def ask(self, role_job: RoleJob, label: str) -> EvalOutcome:
        """Run one job that the command cannot do without."""
        outcome = self.run([role_job], label)[0]
        if outcome.error:
            raise Refused(
                f"The {role_job.role} gave no answer: {outcome.error}\n"
                "Run the command again, or with another model."
            )
        return outcome

    def run(self, jobs: Sequence[EvalJob], label: str) -> list[EvalOutcome]:
        """The outcomes, in order."""
        if len(jobs) > JOB_LIMIT:
            raise Refused(f"That is {len(jobs):,} runs, and the limit is {JOB_LIMIT:,}. Ask for fewer.")
        keys = [job.key for job in jobs]
        wanted = dict(zip(keys, jobs, strict=True))
        earlier = {key: outcome for key in wanted if (outcome := self._stored(key))}
        done = {key: outcome for key, outcome in earlier.items() if not outcome.error}
        self._usages += [outcome.usage for outcome in done.values()]
        if done:
            self.tell(
                f"{label}: {count(len(done), 'run')} kept from an unfinished eval run; --fresh forgets them."
            )
        # Jobs that failed before go last, so that they cannot pause the eval run again before the others are done.
        waiting = deque(sorted((key for key in wanted if key not in done), key=lambda key: key in earlier))
        self._progress(label, len(done), len(wanted))
        loop, failures_in_a_row = JobLoop[EvalOutcome](self._context.stop), 0

        def start_due_jobs() -> None:
            self._tell_if_waiting()
            while waiting and len(loop.active) < self._executor.slots:
                key = waiting.popleft()
                loop.add(key, in_background(partial(self._perform, key, wanted[key])))

        def on_result(key: str, outcome: EvalOutcome) -> None:
            nonlocal failures_in_a_row
            done[key] = outcome
            self._progress(label, len(done), len(wanted))
            if not outcome.error:
                failures_in_a_row = 0
            elif key not in earlier:
                failures_in_a_row += 1
            if failures_in_a_row >= _FAILURES_IN_A_ROW and waiting:
                raise RunPaused(
                    "provider",
                    f"Paused: {failures_in_a_row} runs in a row failed. The last: {one_line(outcome.error, 400)}\n",
                    advice.resume(f"Put that right ({binary.login_command()} renews a login)"),
                )

        loop.run(start_due_jobs, on_result)
        self.failed = (self.failed - wanted.keys()) | {key for key, outcome in done.items() if outcome.error}
        return [done[key] for key in keys]

    def _tell_if_waiting(self) -> None:
        reason = self._executor.waiting_for
        if reason and not self._is_waiting:
            self.tell(f"Waiting: the provider says: {reason}")
        self._is_waiting = bool(reason)

    def _perform(self, key: str, job: EvalJob) -> EvalOutcome:
        check_budget(self._context.config.budget, list(self._usages))
        outcome = self._executor.run(job)
        self._usages.append(outcome.usage)
        self._context.journal.add_message(key, "outcome", outcome.model_dump_json())
        return outcome

    def _stored(self, key: str) -> EvalOutcome | None:
        stored = [text for who, text in self._context.journal.messages(key) if who == "outcome"]
        return EvalOutcome.model_validate_json(stored[-1]) if stored else None


@contextlib.contextmanager
def opened(
    command: str, skill: str, options: EvalOptions, size: str, plugins: Sequence[str] = ()
) -> Iterator[EvalRun]:
    """Start an eval run, and tell the user its models, `size` and budget.

    The same command on the same skill and models resumes an eval run that stopped or had errors.
    """
    project = locate(str(options.folder))
    config = _configured(config_file.load(project), options)
    identity = repr((project.root, command, skill, config.models.ladder)).encode()
    cycle = f"eval-{hashlib.sha256(identity).hexdigest()[:16]}"
    folder = app_folders.data() / "sweeps" / cycle  # the name under which eval runs are stored
    taken = f"`eval {command}` is already running on this skill (pid {{pid}}). Wait for it to end."
    with locks.sole_writer(f"{folder}.lock", taken):
        if options.fresh:
            shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(exist_ok=True, mode=0o700)
        journal = Journal(folder / "journal.db")
        context = EvalContext(Path(project.root), config, journal, cycle, threading.Event(), plugins)
        try:
            with options.open_executor(context) as executor:
                eval_run = EvalRun(executor, context, options)
                judge = "" if eval_run.judge in eval_run.models else f"; to write and grade, {eval_run.judge}"
                options.tell(f"Model: {', '.join(eval_run.models)}{judge}")
                for line in describe_run(size, config.budget, executor.unpriced_models(), Usage()):
                    options.tell(line)
                yield eval_run
        except OrchestrateError as error:
            raise EvalStopped(error) from error
        options.tell(f"Spent: {eval_run.spent.tokens:,} tokens, {eval_run.spent.price}.")
        if eval_run.failed:
            options.tell(
                f"{count(len(eval_run.failed), 'run')} failed. The same command tries only those again."
            )
        else:
            shutil.rmtree(folder)


def _configured(config: Config, options: EvalOptions) -> Config:
    for name in (*options.models, *filter(None, [options.judge])):
        if not all(name.partition("/")):
            raise Misconfigured(
                f"Write the model `{one_line(name)}` as provider/model; see {binary.models_command()}."
            )
    judge = options.judge or config.models.judge or next(reversed(config.models.ladder), None)
    cost = config.budget.cost if options.budget is None else options.budget
    return config.model_copy(
        update={
            "models": Models(ladder=tuple(dict.fromkeys(options.models)), judge=judge),
            "jobs": options.jobs or config.jobs,
            "budget": config.budget.model_copy(update={"cost": cost}),
        }
    )
