"""Pass a commit through the user's hooks, in the sandbox. Every commit that we put on a branch goes this way."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from orchestrator.core import commit_messages
from orchestrator.core.commit_messages import ChangeType
from orchestrator.core.text import clip, printable
from orchestrator.core.work import OUTPUT_LIMIT, Commands, Commit, Finding, critical
from orchestrator.pipeline.setup.worktrees import WorktreeSetup
from orchestrator.system import files
from orchestrator.system.git import edits, hooks
from orchestrator.system.git.repository import Repository
from orchestrator.system.git.worktree import Worktree
from orchestrator.system.processes import ProcessResult

_OWNER = "the commit hooks"


@dataclass(frozen=True)
class ProposedCommit:
    """A commit that has yet to be made."""

    parents: Sequence[Commit]
    tree: str
    message: str
    change_type: ChangeType


@dataclass(frozen=True)
class HookResult:
    """The tree and the message as the hooks left them."""

    tree: str
    message: str
    refusal: str | None = None
    """What a hook printed when it refused the commit."""

    @property
    def faults(self) -> tuple[Finding, ...]:
        if self.refusal is None:
            return ()
        detail = (
            f"{self.refusal}\n\nThe commit message was {self.message.strip()!r}. "
            'If a hook objects to that, give a better one as "commit_message" in your json block.'
        )
        return (critical("A commit hook refuses the work", detail),)


def check(
    repository: Repository, worktrees: WorktreeSetup, commands: Commands, proposed: ProposedCommit
) -> HookResult:
    """For a commit that no agent wrote."""
    if not hooks.installed_hooks(repository):
        return HookResult(proposed.tree, proposed.message)
    commit = repository.checkpoint(proposed.tree, proposed.parents[0])
    # Two of these may run at once, and an owner has only one worktree.
    owner = f"{_OWNER} on {commit.commit}"
    try:
        with worktrees.use(owner, commit) as worktree:
            worktrees.prepare(worktree, commit, commands)
            result = run(worktrees, worktree, proposed, lambda: edits.read(worktree, commit))
            worktree.show(commit)
            return result
    finally:
        worktrees.release(owner)


def run(
    worktrees: WorktreeSetup, worktree: Worktree, proposed: ProposedCommit, stage: Callable[[], edits.Edits]
) -> HookResult:
    """The worktree has the proposed tree staged. `stage` takes in what a hook has changed."""
    tree, message = proposed.tree, proposed.message
    # A formatting hook fixes files and fails, expecting a second try.
    for _ in range(2):
        with hooks.commands(worktree, proposed.parents) as commands:
            result = worktrees.run(worktree, commands.check_files)
            files_passed = result.code == 0
            if files_passed:
                message, result = _check_message(worktrees, worktree, commands, proposed)
        found = stage()
        edits.remove(worktree, found.left_out)  # no agent made these
        before, tree = tree, found.tree
        if files_passed or tree == before:
            break
    output = clip(printable(result.output).strip(), OUTPUT_LIMIT)
    return HookResult(tree, message, output if result.code else None)


def _check_message(
    worktrees: WorktreeSetup, worktree: Worktree, commands: hooks.HookCommands, proposed: ProposedCommit
) -> tuple[str, ProcessResult]:
    """The first form of the message that the hooks accept, or else their refusal of the original."""
    recent = worktree.repository.recent_subjects(proposed.parents[0])
    refusals = []
    for message in commit_messages.forms_for_hooks(proposed.message, proposed.change_type, recent):
        files.write_text(commands.message_file, message.strip() + "\n")
        result = worktrees.run(worktree, commands.check_message)
        if result.code == 0:
            is_ours = files.is_inside(commands.message_file, worktree.scratch)  # and not a link by now
            return worktrees.mask(files.read_text(commands.message_file)) if is_ours else message, result
        refusals.append(result)
        if result.timed_out:
            break
    return proposed.message, refusals[0]
