"""The pipeline's API. The command line, the chat and the pages all call these functions.

Each returns a value, or raises an OrchestrateError. Both carry the user's next action as `Advice`, which the
front end words for itself. A function that changes anything takes the project's run lock.

`status` must start quickly, so the modules that change things are imported by the functions that use them.
"""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from orchestrator.core import advice, guidance
from orchestrator.core.advice import Advice
from orchestrator.core.errors import Refused
from orchestrator.pipeline.record import CycleRecord
from orchestrator.system import files, handoffs, locks
from orchestrator.system.project import Project
from orchestrator.system.requests import RequestQueue, UserRequest

if TYPE_CHECKING:
    from orchestrator.core.config import Config
    from orchestrator.core.design import DocumentKind
    from orchestrator.pipeline.background import BackgroundRun
    from orchestrator.pipeline.changes import Change
    from orchestrator.pipeline.cycle import Cycle
    from orchestrator.pipeline.documents import Document
    from orchestrator.pipeline.phases.start import Opener
    from orchestrator.pipeline.run import Run, RunOptions, User

    RunFactory = Callable[[Cycle, Config, RunOptions, User, threading.Event], Run]

Tell = Callable[[str], None]
"""Shows the user a notice, such as a warning about their plan."""
_STOP_SECONDS = 10
_REPLY_SECONDS = 5


@dataclass(frozen=True)
class CommandResult:
    """What a command did, and what the user can do next."""

    message: str
    advice: Advice | None = None


@dataclass(frozen=True)
class Pending:
    """What the pipeline is waiting for."""

    kind: Literal["question", "approval", "consent", "finish", "takeover", "pause"]
    text: str
    recommended: str | None = None
    documents: "tuple[DocumentKind, ...]" = ()
    """What an approval would cover."""
    stale: bool = False
    """Whether the document has changed since the question was put."""
    texts: "tuple[Document, ...]" = ()
    """The documents as they now read."""
    choices: tuple[str, ...] = ()
    key: str = ""
    """Tells apart two questions with the same text."""

    @property
    def digest(self) -> str:
        """Changes whenever anything changes that the user is being asked about."""
        from orchestrator.pipeline import documents

        return documents.digest(repr(self))


@dataclass(frozen=True)
class Caller:
    """The front end, for a command that may start agents or tests."""

    user: "User"
    stop: threading.Event
    make_run: "RunFactory"
    """Makes a `Run`, or one that uses a cluster if the config asks for that."""


# Reading.


def read(project: Project) -> CycleRecord:
    """The project's current cycle, with its `status()`. It takes no lock, so it works beside a run."""
    return CycleRecord(project)


def unexplained_end(record: CycleRecord) -> str:
    """The last lines that a background run printed, if it ended with no reason on record. Otherwise empty."""
    from orchestrator.pipeline import background

    progress = record.progress
    if record.running or not progress or progress.closed or progress.paused or progress.question:
        return ""
    return background.last_lines(record.project, since=record.entries[-1].at)


def has_queued_requests(project: Project) -> bool:
    """Whether a command is still waiting for a run to carry it out."""
    return bool(RequestQueue(project).waiting())


def list_cycles(project: Project) -> list[CycleRecord]:
    records = (CycleRecord(project.with_cycle(name)) for name in project.cycle_names())
    return [record for record in records if record.progress]


def changes(project: Project, task: str | None = None) -> "list[Change]":
    """What the cycle, or one task, has changed so far. Unfinished work is included."""
    from orchestrator.pipeline import changes as cycle_changes

    progress = read(project).require_cycle()
    return (
        cycle_changes.of_cycle(project, progress)
        if task is None
        else cycle_changes.of_task(project, progress, task)
    )


def pending(project: Project) -> Pending | None:
    from orchestrator.core import design
    from orchestrator.pipeline import documents
    from orchestrator.pipeline.cycle import Cycle
    from orchestrator.pipeline.phases import takeover

    cycle = Cycle(project, lambda text: None)
    if found := takeover.find(cycle):
        return Pending("takeover", found.describe())
    if not cycle.is_open:
        return None
    progress = cycle.progress
    question, waiting = progress.question, guidance.waiting_for(progress)
    if question and question.kind == "approval":
        kinds = documents.awaiting_approval(progress)
        current = [documents.current(cycle, kind) for kind in kinds]
        shown = current[-1]
        stale = shown is None or shown.digest != design.digest_in_approval_key(question.key)
        texts = tuple(document for document in current if document)
        return Pending("approval", question.text, documents=kinds, stale=stale, texts=texts)
    if documents.plan_was_edited(cycle):
        return Pending("approval", "", documents=("plan",), stale=True)  # nobody has been asked yet
    if question and waiting and waiting.kind == question.kind:
        return Pending(
            question.kind, question.text, question.recommended, choices=question.choices, key=question.key
        )
    return Pending("pause", waiting.text) if waiting else None


# Before a cycle opens.


def uncommitted_files(project: Project) -> list[str]:
    """The user's files that agents would not see. Empty where there is no commit yet."""
    from orchestrator.system.git.repository import Repository

    repository = Repository(project.root)
    return list(repository.uncommitted()) if project.git_dir and repository.resolve("HEAD") else []


def commit_files(project: Project, paths: list[str]) -> None:
    from orchestrator.system.git import checkout

    checkout.commit_files(project.root, paths, "Save work in progress")


def save_chat_plan(project: Project, text: str) -> Path:
    """Write a plan that a chat's model gave as a reply, for `start_from_plan`."""
    from orchestrator.pipeline.cycle import make_folder

    make_folder(project)
    path = Path(project.cycle_file("chat-plan.md"))
    files.write_text(path, text)
    return path


# Opening and running a cycle.


def start_from_idea(project: Project, idea: str, tell: Tell) -> Project:
    """Like those below, this only opens the cycle, and returns the project, which may now have git."""
    from orchestrator.pipeline.phases import start

    return _open(project, start.from_idea(idea), tell)


def start_from_issue(project: Project, number: int, tell: Tell) -> Project:
    from orchestrator.pipeline import issues
    from orchestrator.pipeline.phases import start

    return _open(project, start.from_idea(*issues.read_issue(project, number)), tell)


def start_from_spec(project: Project, path: Path, tell: Tell, approved: bool = True) -> Project:
    """Giving the file approves it, unless a chat model gave it."""
    from orchestrator.pipeline.phases import start

    return _open(project, start.from_spec(path, approved), tell)


def start_from_plan(
    project: Project, path: Path, tell: Tell, approved: bool = True, wording: advice.Wording | None = None
) -> Project:
    from orchestrator.pipeline.phases import start

    return _open(project, start.from_plan(path, approved, wording or advice.Wording(project.cycle)), tell)


def start_from_import(project: Project, path: Path, tell: Tell) -> Project:
    from orchestrator.pipeline.phases import start

    return _open(project, start.from_import(path), tell)


def start_from_bugs(project: Project, bugs: Sequence[str], tell: Tell) -> Project:
    from orchestrator.pipeline.phases import start

    return _open(project, start.from_bugs(bugs), tell)


def resume(project: Project, options: "RunOptions", caller: Caller) -> CommandResult | None:
    """Run the open cycle until it is complete, or raise when it needs the user. A result says what to do next."""
    from orchestrator.pipeline import added_tasks

    with _writing(project, caller.user.tell) as cycle:
        if cycle.is_open or handoffs.in_flight(cycle.project) or added_tasks.reopen_for_users_commits(cycle):
            from orchestrator.pipeline import runner

            runner.run_phases(_make_run(cycle, options, caller))
            return _after_keep(cycle)
    return CommandResult("Nothing is in flight.", advice.NEW_CYCLE)


def resume_in_background(
    project: Project, options: "RunOptions", environment: Mapping[str, str] | None = None
) -> "BackgroundRun":
    from orchestrator.pipeline import background

    return background.start(_with_repository(project), options, environment)


def stop(project: Project) -> CommandResult:
    """End the run and its agents, by force if they do not stop in time."""
    lock = project.record("lock")
    if not (pid := locks.holder(lock)):
        return CommandResult("Nothing is running here.")
    for number in (signal.SIGTERM, signal.SIGKILL):
        if locks.holder(lock) == pid:
            os.kill(pid, number)
        deadline = time.monotonic() + _STOP_SECONDS
        while locks.holder(lock) == pid and time.monotonic() < deadline:
            time.sleep(0.05)
    return CommandResult("Stopped.", advice.resume())


# Steering. Each of these records one thing. A run that is under way acts on it, and otherwise `resume` does.


def answer(
    project: Project,
    text: str,
    tell: Tell,
    check_consent: Callable[[], None] | None = None,
    check: Callable[[], None] | None = None,
) -> CommandResult:
    """`check_consent` is called if the answer would allow something, and raises if the caller may not.

    `check` is as for `approve`.
    """
    from orchestrator.pipeline import user_input

    def check_both(cycle: "Cycle") -> None:
        if check:
            check()
        if check_consent and user_input.needs_consent(cycle):
            check_consent()

    return _submit(project, UserRequest(command="answer", text=text), tell, check_both)


def approve(project: Project, tell: Tell, check: Callable[[], None] | None = None) -> CommandResult:
    """`check` raises if what awaits approval is not what the user saw. Nothing can change after it."""
    return _submit(project, UserRequest(command="approve"), tell, lambda _cycle: check() if check else None)


def revise(project: Project, note: str, tell: Tell, check: Callable[[], None] | None = None) -> CommandResult:
    """`check` is as for `approve`, for a note on a spec or a plan."""
    request = UserRequest(command="revise", text=note)
    return _submit(project, request, tell, (lambda _cycle: check()) if check else None)


def fix_findings(project: Project, tell: Tell) -> CommandResult:
    """Add a task that fixes the minor and parked findings."""
    return _submit(project, UserRequest(command="fix_findings"), tell)


def tell_task(project: Project, task: str, note: str, tell: Tell) -> CommandResult:
    return _submit(project, UserRequest(command="tell", task=task, text=note), tell)


def add(project: Project, text: str, tell: Tell) -> CommandResult:
    return _submit(project, UserRequest(command="add", text=text), tell)


def retry(project: Project, task: str, note: str, tell: Tell) -> CommandResult:
    return _submit(project, UserRequest(command="retry", task=task, text=note), tell)


def skip(project: Project, task: str, tell: Tell) -> CommandResult:
    return _submit(project, UserRequest(command="skip", task=task), tell)


def undo(project: Project, task: str, tell: Tell) -> CommandResult:
    return _submit(project, UserRequest(command="undo", task=task), tell)


def sync(project: Project, tell: Tell) -> CommandResult:
    return _submit(project, UserRequest(command="sync"), tell)


def advance(project: Project, target: str, tell: Tell) -> CommandResult:
    """Move to another of the six states, if the evidence for it is there."""
    from orchestrator.core import phases
    from orchestrator.pipeline import gates
    from orchestrator.pipeline.cycle import writing

    with writing(project, tell) as cycle:
        if not cycle.is_open:
            # With no cycle on record there is no evidence, so this names the legal move and refuses.
            found = handoffs.in_flight(project)
            phases.advance(found.state() if found else "complete", target, phases.Evidence())
        gates.advance(cycle, target)
        return _recorded(cycle, "")


# Ending a cycle.


def finish(
    project: Project, how: str, caller: Caller, confirmation: str | None = None
) -> CommandResult | None:
    """`how` is merge, pr, keep or discard. A discard needs a `confirmation`, or asks the user for one."""
    from orchestrator.pipeline.phases import finish as finishing
    from orchestrator.pipeline.run import RunOptions

    with _writing(project, caller.user.tell) as cycle, _make_run(cycle, RunOptions(), caller) as run:
        finishing.finish(run, how, confirmation)
        if cycle.is_open:  # others have pushed to the pull request's branch
            raise Refused("Nothing is pushed until that task has landed.", advice.resume())
        return _after_keep(cycle)


def _after_keep(cycle: "Cycle") -> CommandResult | None:
    closed = cycle.progress.closed
    return CommandResult("", guidance.AFTER_KEEP) if closed and closed.how == "keep" else None


def follow_pull_request(project: Project, caller: Caller) -> CommandResult:
    """As `finish pr`, and then fix the failed checks and review comments until it is green or closed."""
    from orchestrator.pipeline import follow

    with _writing(project, caller.user.tell) as cycle:

        def new_run(options: "RunOptions") -> "Run":
            # A run sets its stop event when it ends, so each needs its own.
            return _make_run(cycle, options, Caller(caller.user, threading.Event(), caller.make_run))

        return CommandResult(follow.follow(cycle, new_run))


def abandon(project: Project, tell: Tell, clean_up: "Callable[[Cycle], None] | None" = None) -> CommandResult:
    """Archive the open cycle, or a handoff that we did not write. `clean_up` is called first."""
    from orchestrator.pipeline.cycle import writing
    from orchestrator.pipeline.phases import finish as finishing

    stop(project)
    with writing(project, tell) as cycle:
        if clean_up:
            clean_up(cycle)
        if cycle.is_open:
            finishing.abandon(cycle)
            return CommandResult("", advice.NEW_CYCLE)
        if not _has_foreign_handoff(project):
            cycle.require_open()
        cycle.archive_drafts()
        return CommandResult("Moved the handoff and its drafts to .skillful/archive/.", advice.NEW_CYCLE)


def _has_foreign_handoff(project: Project) -> bool:
    try:
        return handoffs.in_flight(project) is not None
    except Refused:
        return True  # being unreadable is one more reason to archive it


def _submit(
    project: Project, request: UserRequest, tell: Tell, check: "Callable[[Cycle], None] | None" = None
) -> CommandResult:
    """Carry out a command, or leave it for the run that holds the lock. `check` is for a reply to a question."""
    from orchestrator.pipeline import requests
    from orchestrator.pipeline.cycle import Cycle

    if not locks.holder(project.record("lock")):
        with suppress(locks.LockIsHeld), _writing(project, tell) as cycle:  # a run may have just begun
            if check:
                check(cycle)
            return _recorded(cycle, requests.carry_out(cycle, request))
    if check:
        cycle = Cycle(project, tell)
        request = request.replace(seen=requests.what_is_asked(cycle))
        check(cycle)
    RequestQueue(project).put(request)
    return _wait_for_reply(project, request)


def _wait_for_reply(project: Project, request: UserRequest) -> CommandResult:
    queue, lock = RequestQueue(project), project.record("lock")
    deadline = time.monotonic() + _REPLY_SECONDS
    while not (reply := queue.take_reply(request)):
        if time.monotonic() > deadline:
            return CommandResult(
                "Recorded. The run is busy, and will act on it before it starts anything else."
            )
        if not locks.holder(lock):
            with suppress(locks.LockIsHeld), _writing(project, lambda _text: None):
                continue  # the run has ended, and taking the lock has carried out what was queued
        time.sleep(0.05)
    if reply.refused:
        raise Refused(reply.message, reply.advice)
    record = read(project)
    return CommandResult(reply.message, None if record.running else record.status().next_action)


def _open(project: Project, opener: "Opener", tell: Tell) -> Project:
    from orchestrator.pipeline.cycle import writing
    from orchestrator.pipeline.first_commit import ensure_repository
    from orchestrator.system import config_file

    config_file.load(project)  # a faulty config stops us before anything is opened
    project = ensure_repository(project)
    with writing(project, tell) as cycle, cycle.transaction():
        opener(cycle)
    return project


@contextmanager
def _writing(project: Project, tell: Tell) -> "Iterator[Cycle]":
    from orchestrator.pipeline.cycle import writing

    with writing(_with_repository(project), tell) as cycle:
        if RequestQueue(cycle.project).waiting():
            from orchestrator.pipeline import requests

            requests.carry_out_queued(cycle)
        yield cycle


def _with_repository(project: Project) -> Project:
    """A handoff that we did not write may lie in a folder that has no git yet."""
    if handoffs.recorded(project) or not handoffs.in_flight(project):
        return project
    from orchestrator.pipeline.first_commit import ensure_repository

    return ensure_repository(project)


def _make_run(cycle: "Cycle", options: "RunOptions", caller: Caller) -> "Run":
    from orchestrator.system import config_file

    config = config_file.load(cycle.project)
    if options.jobs:
        config = config.model_copy(update={"jobs": options.jobs})
    return caller.make_run(cycle, config, options, caller.user, caller.stop)


def _recorded(cycle: "Cycle", message: str) -> CommandResult:
    return CommandResult(message, guidance.next_action(cycle.last))
