"""Follow a pull request: turn its failed checks and review comments into tasks, until it is green or closed."""

import time
from collections.abc import Callable

from orchestrator.core import advice
from orchestrator.core import pull_request_feedback as feedback
from orchestrator.core.advice import Advice, Command
from orchestrator.core.errors import Interrupted, Misconfigured, Refused
from orchestrator.core.events import PullRequestSent
from orchestrator.core.pull_request_feedback import HostedCheck, PullRequestState
from orchestrator.core.text import count, one_line
from orchestrator.pipeline import added_tasks, requests, runner
from orchestrator.pipeline.cycle import Cycle
from orchestrator.pipeline.phases import finish, pull_request
from orchestrator.pipeline.run import Run, RunOptions
from orchestrator.system.github import GitHub, GitHubFailed
from orchestrator.system.github_status import PullRequestReader

FOLLOW = Command("finish", "pr --follow")
_FIRST_WAIT_SECONDS = 5.0
_LONGEST_WAIT_SECONDS = 30.0
_REQUEST_POLL_SECONDS = 0.2
_SECONDS_FOR_CHECKS_TO_APPEAR = 120
_MOST_FAILED_READS = 10
_MOST_CHECK_FIXES = 5
_MOST_LOGS = 5


def follow(cycle: Cycle, new_run: Callable[[RunOptions], Run]) -> str:
    """Returns a sentence that says how it ended. The caller holds the run lock."""

    def work_and_push() -> bool:
        """Returns False if there is nothing to do."""
        if not cycle.is_open and not added_tasks.reopen_for_users_commits(cycle):
            return False
        # Each round has a run of its own, so that OpenCode is not kept running while we wait.
        runner.run_phases(new_run(RunOptions(finish="pr")))
        return True

    if cycle.progress.pull_request:
        work_and_push()  # whatever an earlier follow left unfinished
    if not cycle.progress.closed or cycle.progress.closed.how != "pr" or not cycle.progress.pull_request:
        with new_run(RunOptions()) as run:
            finish.finish(run, "pr")
    if not (sent := cycle.progress.pull_request):
        raise Misconfigured(
            "There is no pull request to follow.",
            Advice("Install `gh`, and sign in to the remote's host with `gh auth login`", (FOLLOW,)),
        )
    cycle.tell(f"Following {sent.url}")
    try:
        return PullRequestFollower(cycle, sent, work_and_push).run()
    except (KeyboardInterrupt, Interrupted):
        raise Interrupted("Stopped following, and nothing is lost.", advice.run(FOLLOW)) from None


class PullRequestFollower:
    """Looks at a cycle's pull request again and again, and adds a task for whatever calls for a change."""

    def __init__(self, cycle: Cycle, sent: PullRequestSent, work_and_push: Callable[[], bool]) -> None:
        self._cycle = cycle
        self._url = sent.url
        self._reader = PullRequestReader(GitHub(sent.host), sent.repository, sent.number)
        self._work_and_push = work_and_push
        self._check_fixes = 0
        self._failed_reads = 0
        self._passed_over: set[str] = set()
        self._last_checks: tuple[HostedCheck, ...] | None = None
        self._start_waiting()

    def run(self) -> str:
        while True:
            if self._work_and_push():
                self._start_waiting()
            if ending := self.look():
                return ending
            self._wait()

    def look(self) -> str | None:
        """Read the pull request once, and act on it. Returns a sentence if there is no more to follow."""
        cycle, earlier_checks = self._cycle, self._last_checks
        if not (found := self._read()):
            return None
        if found.state != "open":
            return f"{self._url} is {found.state}."
        assert cycle.progress.tip
        if found.commit != cycle.progress.tip.commit:
            pull_request.take_in_pushed_commits(cycle)  # there are none if GitHub has yet to notice our push
            return None
        self._last_checks = found.checks
        self._add_task_for_comments(found)
        is_pending = bool(found.checks_that("pending"))
        if found.checks_that("failed") and not is_pending:
            self._add_task_for_failed_checks(found)
        if cycle.is_open:
            return None
        if found.has_conflicts:
            sync = Advice("Pull the base branch", (Command("sync", purpose="and follow again"),))
            raise Refused(f"{self._url} conflicts with its base.", sync)
        # A quick check can pass before a slow one is even listed, so the same result must be seen twice.
        return None if is_pending or found.checks != earlier_checks else self._ending(found)

    def _ending(self, found: PullRequestState) -> str | None:
        if unresolved := found.checks_that("failed") + found.checks_that("stopped"):
            raise Refused(
                f"{self._url} is not green, and no change of ours fixes these checks: {_names(unresolved)}.",
                Advice(
                    "Run them again on GitHub", (FOLLOW,), otherwise=Command.with_text("revise", "to say how")
                ),
            )
        if found.checks:
            return (
                f"{self._url} is green: {count(len(found.checks), 'check')} passed. Merging it is up to you."
            )
        if time.monotonic() - self._waiting_since > _SECONDS_FOR_CHECKS_TO_APPEAR:
            return f"GitHub has run no check on {self._url}, and it has no new comment."
        return None

    def _read(self) -> PullRequestState | None:
        """None while GitHub is briefly out of reach."""
        try:
            found = self._reader.read()
        except GitHubFailed:
            self._failed_reads += 1
            if self._failed_reads >= _MOST_FAILED_READS:
                raise
            self._cycle.tell("GitHub gave no answer. Trying again …")
            return None
        self._failed_reads = 0
        return found

    def _handled(self) -> set[str]:
        return {key for task in self._cycle.progress.added_tasks for key in task.addresses}

    def _add_task_for_comments(self, found: PullRequestState) -> None:
        handled = self._handled()
        for comment in found.comments:
            if not comment.can_write and comment.author not in self._passed_over:
                self._passed_over.add(comment.author)
                self._cycle.tell(f"Passing over {comment.author}'s comments: GitHub shows no write access.")
        if new := found.new_comments(handled):
            title = f"Address {count(len(new), 'review comment')}"
            brief = feedback.comments_brief(new, found.comments)
            self._cycle.tell(
                added_tasks.address_feedback(self._cycle, title, brief, [each.id for each in new])
            )

    def _add_task_for_failed_checks(self, found: PullRequestState) -> None:
        """One task for each commit. If that changes nothing, another would not either."""
        failed, key = found.checks_that("failed"), f"checks of {found.commit}"
        if key in self._handled():
            return
        if self._check_fixes == _MOST_CHECK_FIXES:
            raise Refused(
                f"These checks still fail after {_MOST_CHECK_FIXES} fixes: {_names(failed)}.",
                Advice(f"Look at {self._url}", (FOLLOW,)),
            )
        self._check_fixes += 1
        logs = [self._reader.log_of(check) if n < _MOST_LOGS else "" for n, check in enumerate(failed)]
        title = f"Fix {count(len(failed), 'failed check')}: {_names(failed)}"
        brief = feedback.checks_brief(list(zip(failed, logs, strict=True)))
        self._cycle.tell(added_tasks.address_feedback(self._cycle, title, brief, [key]))

    def _start_waiting(self) -> None:
        self._waiting_since = time.monotonic()
        self._wait_seconds = _FIRST_WAIT_SECONDS
        self._last_checks = None

    def _wait(self) -> None:
        """Until it is time to look again, or a command from elsewhere has given the cycle work."""
        deadline = time.monotonic() + self._wait_seconds
        self._wait_seconds = min(2 * self._wait_seconds, _LONGEST_WAIT_SECONDS)
        while not self._cycle.is_open and time.monotonic() < deadline:
            requests.carry_out_queued(self._cycle)
            time.sleep(_REQUEST_POLL_SECONDS)


def _names(checks: list[HostedCheck]) -> str:
    return one_line(", ".join(check.name for check in checks))
