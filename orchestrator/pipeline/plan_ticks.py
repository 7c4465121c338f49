"""Mark each task as done in the user's plan, in the task's own commit.

The ticks are added after every edit and every rebase, before the checks run, so the tree that is tested is the
tree that lands. A rebase leaves them out and they are made again, so they never conflict.
"""

import posixpath
from collections.abc import Collection

from orchestrator.core import steps
from orchestrator.core.work import Commit, Stack, TickedPlan, Ticks
from orchestrator.pipeline import documents
from orchestrator.pipeline.cycle import Cycle
from orchestrator.pipeline.jobs import Job
from orchestrator.plans import ticks
from orchestrator.plans.parse import gsd, taskmaster
from orchestrator.plans.parse.source import PlanSource
from orchestrator.system import files
from orchestrator.system.git import transport
from orchestrator.system.git.repository import Repository

_REGULAR_FILE = ("100644", "100755")


def added_to(outcome: steps.Outcome, job: Job, repository: Repository) -> steps.Outcome:
    """The outcome of a step, with the ticks in any work that it produced."""
    plan = job.cycle.ticked_plan
    if not plan or not job.task or not isinstance(outcome, steps.Edited | steps.Rebased) or outcome.conflicts:
        return outcome
    work = outcome.work
    entries = tuple((member.id, member.title) for member in job.task.members)
    tree = _ticked_tree(repository, plan, work.head.tree, entries)
    if tree == work.head.tree:
        return outcome
    head = repository.checkpoint(tree, work.base)
    for commit in (head, work.head):  # the ref ends at the agent's own work, and its reflog keeps the other
        repository.keep(job.ref, commit)
    work = work.replace(head=head, ticks=Ticks(unticked=work.head, entries=entries))
    return outcome.replace(work=work)


def build(stack: Stack, job: Job, repository: Repository) -> Commit | None:
    """`Repository.build` with each layer's ticks, so that the result is the tree that the layers will land as."""
    top, plan = stack.tip, job.cycle.ticked_plan
    for layer in stack.layers:
        if not (built := repository.build(Stack(tip=top, layers=(layer,)))):
            return None
        if plan and layer.ticks and built != layer.head:
            built = repository.checkpoint(
                _ticked_tree(repository, plan, built.tree, layer.ticks.entries), top
            )
        top = built
    return top


def merge(cycle: Cycle, head: Commit, tip: Commit) -> tuple[str, tuple[str, ...]]:
    """`Repository.merge`, except that where our ticks conflict with the user's edits, their plan is ticked."""
    repository, plan = cycle.repository, cycle.progress.ticked_plan
    tree, conflicts = repository.merge(head, tip)
    base = repository.merge_base(head, tip)
    if not plan or not base or plan.path not in conflicts or not _only_ticked(repository, plan, base, tip):
        return tree, conflicts
    tree = repository.with_files(tree, {plan.path: repository.files(head.tree).get(plan.path)})
    others = tuple(path for path in conflicts if path != plan.path)
    return _ticked_tree(repository, plan, tree, cycle.progress.landed_entries), others


def fast_forward(cycle: Cycle, head: Commit, merged: Commit) -> str | None:
    """`Repository.fast_forward` of the checkout, which keeps uncommitted edits to the plan and ticks them."""
    repository, progress, plan = cycle.repository, cycle.progress, cycle.progress.ticked_plan
    reason = repository.fast_forward(merged)
    if not reason or not plan or not progress.plan or plan.path not in repository.uncommitted():
        return reason
    file, committed = repository.root / plan.path, source_in(repository, plan, head.tree)
    # The file is put back for a moment. That is safe only because the journal holds the approved text.
    if not (committed and file.is_file() and documents.is_approved(cycle, documents.current(cycle, "plan"))):
        return reason
    if not _only_ticked(repository, plan, head, merged):
        return reason
    edited = PlanSource(file.read_bytes().decode(), committed.beside)
    files.write_text(file, committed.text)
    try:
        if not (reason := repository.fast_forward(merged)):
            edited = ticks.ticked(edited, file.name, progress.landed_entries, plan.time)
    finally:
        files.write_text(file, edited.text)
    return reason


def _only_ticked(repository: Repository, plan: TickedPlan, old: Commit, new: Commit) -> bool:
    before, after = (source_in(repository, plan, commit.tree) for commit in (old, new))
    name = posixpath.basename(plan.path)
    return bool(before and after and ticks.added_ticks(before, after, name, plan.time) is not None)


def source_in(repository: Repository, plan: TickedPlan, tree: str) -> PlanSource | None:
    """The plan as a tree has it, byte for byte. None if it is not there."""
    entries = repository.files(tree)
    is_file = plan.path in entries
    folder = _folder(plan, entries)
    names = [posixpath.basename(path) for path in entries if posixpath.dirname(path) == folder]
    plans = [posixpath.basename(plan.path)] if is_file else list(filter(gsd.is_plan_file, names))
    found = [entries[posixpath.join(folder, name)] for name in plans]
    if not found or any(mode not in _REGULAR_FILE for mode, _ in found):
        return None
    texts = {name: transport.blob(repository, blob) for name, (_, blob) in zip(plans, found, strict=True)}
    beside = {
        gsd.summary_name(name): ""
        for name in plans
        if gsd.is_plan_file(name) and gsd.summary_name(name) in names
    }
    if plan.tag:
        beside[taskmaster.STATE_FILE] = plan.tag
    return PlanSource(texts[plans[0]], beside) if is_file else PlanSource("", texts | beside)


def _folder(plan: TickedPlan, paths: Collection[str]) -> str:
    return posixpath.dirname(plan.path) if plan.path in paths else plan.path


def _ticked_tree(
    repository: Repository, plan: TickedPlan, tree: str, finished: Collection[tuple[str, str]]
) -> str:
    if not (before := source_in(repository, plan, tree)):
        return tree
    after = ticks.ticked(before, posixpath.basename(plan.path), finished, plan.time, plan.skipped)
    entries = repository.files(tree)
    changes = {
        posixpath.join(_folder(plan, entries), name): repository.write_blob(text)
        for name, text in after.beside.items()
        if name not in before.beside
    }
    if after.text != before.text:
        changes[plan.path] = entries[plan.path][0], repository.write_blob(after.text)[1]
    return repository.with_files(tree, changes) if changes else tree
