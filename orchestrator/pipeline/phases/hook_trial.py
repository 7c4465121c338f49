"""Try the user's commit hooks before any work. One that cannot pass would cost every task all its fix rounds."""

from collections.abc import Iterable, Iterator

from orchestrator.core import advice
from orchestrator.core.advice import Command
from orchestrator.core.errors import Misconfigured
from orchestrator.core.work import Commands, Commit
from orchestrator.pipeline import commit_hooks
from orchestrator.pipeline.commit_hooks import ProposedCommit
from orchestrator.pipeline.run import Run
from orchestrator.pipeline.setup.worktrees import WorktreeSetup
from orchestrator.system.git import hooks
from orchestrator.system.git.repository import Repository


def require_passing_hooks(run: Run, commands: Commands, base: Commit) -> None:
    """With `--accept-red`, the user says that the tasks themselves will make the hooks pass."""
    repository = run.cycle.repository
    if run.options.accept_red or not hooks.installed_hooks(repository):
        return
    planned = [path for state in run.cycle.progress.tasks.values() if not state.needs for path in state.files]
    refusal = refusal_of_every_trial(repository, run.open_step_context().worktrees, commands, base, planned)
    if refusal is None:
        return
    raise Misconfigured(
        f"A commit hook in {repository.hooks} fails before any work, so no task could be committed:\n{refusal}",
        advice.resume(
            "Fix the hook or what it reports, or set `setup` or `copy` in .skillful/config.yaml",
            otherwise=Command("next", "--accept-red", "if the first task will make it pass"),
        ),
    )


def refusal_of_every_trial(
    repository: Repository, worktrees: WorktreeSetup, commands: Commands, base: Commit, planned: Iterable[str]
) -> str | None:
    """What the hooks printed for the first trial commit. None if they pass any of them."""
    refusals = []
    for proposed in _trial_commits(repository, base, planned):
        refusals.append(commit_hooks.check(repository, worktrees, commands, proposed).refusal)
        if refusals[-1] is None:
            return None
    return refusals[0]


def _trial_commits(repository: Repository, base: Commit, planned: Iterable[str]) -> Iterator[ProposedCommit]:
    """A sound hook may refuse any one of these, so it only has to pass one."""
    message = "Try the commit hooks"
    yield ProposedCommit([base], base.tree, message, "chore")
    # The user's last commit has files and a message that were good enough before.
    parent = repository.parent(base) or repository.checkpoint(repository.empty_tree(), None)
    yield ProposedCommit([parent], base.tree, dict(repository.commits_between(parent, base))[base], "chore")
    # In a new project, a hook may need a file that the first task creates.
    tracked = repository.files(base.tree)
    if new := [path for path in planned if not any(f"{each}/".startswith(f"{path}/") for each in tracked)]:
        tree = repository.with_files(base.tree, dict.fromkeys(new, repository.write_blob("")))
        yield ProposedCommit([base], tree, message, "chore")
