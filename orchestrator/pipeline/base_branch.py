"""The branch that a cycle started from: where it stands, and what the user has dropped from it."""

from orchestrator.core.advice import Advice, Command
from orchestrator.core.errors import Refused
from orchestrator.core.text import one_line
from orchestrator.core.work import Commit
from orchestrator.pipeline.cycle import Cycle


def fork_point(cycle: Cycle) -> Commit:
    """The last commit that the cycle took from that branch. Work that it took over began earlier than it did."""
    began = cycle.began
    return began.review_from if cycle.progress.opened.start_at else began.fork


def users_commit(cycle: Cycle) -> Commit | None:
    """The user's own code. Once work has begun that is not HEAD, where they may be looking at an agent's."""
    if not (began := cycle.progress.began):
        return cycle.repository.resolve("HEAD")
    tip = cycle.repository.branch_tip(began.base_branch) if began.base_branch else None
    return tip or fork_point(cycle)


def dropped_commits(cycle: Cycle, head: Commit) -> str:
    """Names those that the cycle is built on, and that `head` has lost to a reset, an amend or a rebase."""
    repository, began, start = cycle.repository, cycle.began, fork_point(cycle)
    if not began.base_branch or (cycle.progress.opened.start_at and start.commit == began.fork.commit):
        return ""
    dropped = repository.commits_between(head, start)
    subjects = (
        f"{commit.commit[:7]} {message.splitlines()[0] if message else ''}" for commit, message in dropped
    )
    return one_line(", ".join(subjects), 300)


def require_nothing_dropped(cycle: Cycle, consequence: str) -> None:
    began = cycle.began
    head = cycle.repository.branch_tip(began.base_branch) if began.base_branch else None
    if head and (dropped := dropped_commits(cycle, head)):
        raise Refused(
            f"{began.base_branch} no longer has commits that {began.branch} is built on ({dropped}), and "
            f"{consequence}.",
            Advice(
                commands=(Command("finish", "merge", "once the tasks are done, which leaves them out"),),
                otherwise=Command("finish", "keep", "and go on with git"),
            ),
        )
