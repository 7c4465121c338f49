"""Commit the spec and plan that our agents wrote, and keep the committed plan the same as the approved one."""

import time

from orchestrator.core import advice, events
from orchestrator.core.commit_messages import CommitStyle, with_body
from orchestrator.core.design import DocumentKind
from orchestrator.core.errors import Refused
from orchestrator.core.text import slug
from orchestrator.core.work import Commit
from orchestrator.pipeline import commit_hooks
from orchestrator.pipeline.commit_hooks import ProposedCommit
from orchestrator.pipeline.phases import branch_checks, hook_trial
from orchestrator.pipeline.run import Run
from orchestrator.pipeline.steps import land


def choose_paths(run: Run, fork: Commit) -> dict[DocumentKind, str]:
    """Where each document is to be committed. The user's own files and those of a small fix are left out."""
    progress, folder = run.cycle.progress, run.config.documents
    if not folder or progress.design.is_small_fix:
        return {}
    ours = [
        kind
        for kind, document in progress.design.documents.items()
        if document.draft is not None and _approved_text(run, kind)
    ]
    name = f"{time.strftime('%Y-%m-%d')}-{slug(progress.title, 'work')}"
    if any(f"{folder}/{kind}s/{name}.md" in run.cycle.repository.files(fork.tree) for kind in ours):
        name += f"-{progress.opened.id}"
    return {kind: f"{folder}/{kind}s/{name}.md" for kind in ours}


def first_commit(run: Run, fork: Commit, paths: dict[DocumentKind, str]) -> Commit:
    """The commit that the tasks start from."""
    repository = run.cycle.repository
    if not paths:
        if repository.signs:
            repository.commit(fork.tree, [fork], "A trial, so that a key that cannot sign shows now")
        return fork
    reason = f"What was approved for “{run.cycle.progress.title}”, before the work began."
    return _commit(run, fork, paths, f"Add the {' and '.join(paths)}", reason)


def commit_edited_plan(run: Run) -> None:
    """Commit the plan again if an edit of it has been approved. The new commit is checked before it lands."""
    cycle = run.cycle
    progress, branch, path = cycle.progress, cycle.began.branch, cycle.began.plan_file
    if not path or not run.config.documents or not progress.committed_plan_is_stale or progress.running:
        return
    assert progress.tip
    reason = "The plan was edited and approved again after the work began."
    tip = _commit(run, progress.tip, {"plan": path}, "Update the plan", reason)
    if tip != progress.tip:
        check = branch_checks.check_commit(run, tip)
        branch_checks.require_usable(run, tip, check, "with the edited plan committed")
        land.require_not_checked_out(cycle)
        cycle.repository.move_branch(branch, tip, progress.tip)
        cycle.record(events.Tested(tip=tip, check=check, scouted=progress.checks.commands.scouted))
    cycle.record(events.PlanCommitted())


def _commit(run: Run, parent: Commit, paths: dict[DocumentKind, str], subject: str, reason: str) -> Commit:
    """A commit of the documents, or `parent` itself if it holds them already."""
    repository = run.cycle.repository
    blobs = {path: repository.write_blob(_approved_text(run, kind)) for kind, path in paths.items()}
    if (tree := repository.with_files(parent.tree, blobs)) == parent.tree:
        return parent
    style = CommitStyle.of(repository.recent_subjects(parent))
    proposed = ProposedCommit([parent], tree, with_body(style.subject(subject, "docs"), reason), "docs")
    worktrees, commands = run.open_step_context().worktrees, run.cycle.progress.checks.commands
    result = commit_hooks.check(repository, worktrees, commands, proposed)
    if result.refusal is not None:
        hook_trial.require_passing_hooks(run, commands, parent)
        raise Refused(
            f"A commit hook refuses our commit of the {' and '.join(paths)}:\n{result.refusal}",
            advice.resume("Set `documents: none` in .skillful/config.yaml to leave them out of the branch"),
        )
    return repository.commit(result.tree, [parent], result.message)


def _approved_text(run: Run, kind: DocumentKind) -> str:
    approved = run.cycle.progress.approved(kind)
    return approved.text if approved else ""
