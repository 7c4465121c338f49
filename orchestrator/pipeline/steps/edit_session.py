"""Let an agent edit its worktree, and turn what it leaves there into a commit."""

import re
import time
from collections.abc import Callable, Iterator, Sequence

from orchestrator.agents.replies import WorkReport
from orchestrator.agents.roles import Role
from orchestrator.agents.supervisor import AgentFailure
from orchestrator.core import diffs
from orchestrator.core.commit_messages import ChangeType, CommitStyle, default_subject, with_body
from orchestrator.core.left_out import short_list
from orchestrator.core.steps import Edited, Implement, Resolve
from orchestrator.core.text import clip, one_line
from orchestrator.core.work import Commit, Finding, Work, critical
from orchestrator.pipeline import commit_hooks, jobs
from orchestrator.pipeline.commit_hooks import ProposedCommit
from orchestrator.pipeline.jobs import Job
from orchestrator.pipeline.steps import conflicts, saving
from orchestrator.pipeline.steps.context import StepContext
from orchestrator.skills.skill import Skill
from orchestrator.system.files import MEGABYTE
from orchestrator.system.git import agent_repository, edits, hooks
from orchestrator.system.git.repository import LARGEST_TEXT, Entry
from orchestrator.system.git.worktree import Worktree

_SUMMARY_LIMIT = 4000
_MOST_LISTED = 20
_CHANGE_TYPES: dict[str, ChangeType] = {"task": "feat", "undo": "revert", "sync": "chore"}
_OUTSIDE_STEP = re.compile(
    r"(?m)^[ \t$]*((?:git (?:push|tag)|gh (?:pr|release|secret|repo) \w+|(?:npm|cargo) publish|twine upload)\b.*)"
)


def run(
    context: StepContext,
    job: Job,
    step: Implement | Resolve,
    role: Role[WorkReport],
    start: Work,
    message: Callable[[bool], str],
    skills: Sequence[Skill] = (),
) -> Edited:
    """Prepare a worktree, let the agent edit it, and commit the result.

    A step that is resumed after an interruption finds the worktree as its agent left it. The edits of a
    cancelled step are saved as a draft, from which the task's next step starts.
    """
    worktrees, draft_ref = context.worktrees, jobs.draft_ref(job, step.draft_key or step.key)
    with worktrees.use(job.worktree_owner, start.head, editing=step.key) as worktree:
        if worktree.notes.editing == step.key:
            worktrees.apply_sandbox(worktree, start.head, job.cycle.commands)
        else:
            _begin(context, job, step, worktree, start, draft_ref)
        worktree.touched()
        notes = context.prompts.render(
            "worktree_notes",
            step=step,
            draft_conflicts=worktree.notes.draft_conflicts,
            versions=conflicts.show_versions(worktree, start.base, step.unmarked),
        )
        report = context.ask(
            job, role, worktree, lambda resumed: f"{message(resumed)}\n\n{notes}".strip(), skills
        )
        if isinstance(report, AgentFailure):
            report = WorkReport(status="blocked", summary=report.reason)
        outcome = _commit(context, job, step, worktree, start, report)
        context.repository.keep(job.ref, outcome.work.head)
        if worktree.notes.draft_conflicts == ():  # a draft that conflicted stays, to be named to the user
            context.repository.delete_refs([draft_ref])
        worktree.notes.unsaved = False
        worktree.save_notes()
    return outcome


def without_agent(context: StepContext, job: Job, base: Commit, tree: str, report: WorkReport) -> Edited:
    """Commit a tree that we made, under the same ignore rules, hooks and checks as an agent's files."""
    start = Work(base=base, head=base)
    step = Implement(key=job.step.key, task=job.step.task, model="", start=start)
    with context.worktrees.use(job.worktree_owner, base) as worktree:
        notes = worktree.notes
        notes.began_ns, notes.draft_conflicts, notes.left_out = time.time_ns(), None, None
        context.worktrees.prepare(worktree, base, job.cycle.commands)
        worktree.put_draft(tree)
        outcome = _commit(context, job, step, worktree, start, report)
        context.repository.keep(job.ref, outcome.work.head)
    return outcome


def proposed_commit(job: Job, work: Work, message: str) -> ProposedCommit:
    """The commit that the work would land as."""
    merged = job.task.merges if job.task else None
    return ProposedCommit(
        parents=[work.base, merged] if merged else [work.base],
        tree=work.head.tree,
        message=message,
        change_type=_CHANGE_TYPES.get(job.task.kind if job.task else "", "fix"),
    )


def _begin(
    context: StepContext, job: Job, step: Implement | Resolve, worktree: Worktree, start: Work, ref: str
) -> None:
    # A failed set-up does not stop the step, because the task may be to repair it.
    context.worktrees.prepare(worktree, start.head, job.cycle.commands)
    repository, notes = context.repository, worktree.notes
    notes.began_ns, notes.draft_conflicts = time.time_ns(), None
    context.worktrees.rescue_draft(ref)
    draft = step.earlier_work if isinstance(step, Implement) else None
    if (saved := repository.resolve(ref)) and (parent := repository.parent(saved)):
        draft = Work(base=parent, head=saved)  # it holds the work of the earlier rounds too
    if draft:
        tree, notes.draft_conflicts = repository.rebase(draft, start.base)
        worktree.put_draft(tree)
    notes.editing, notes.unsaved, notes.base = step.key, True, start.base
    notes.draft_ref, notes.left_out = ref, step.left_out
    worktree.save_notes()


def _commit(
    context: StepContext,
    job: Job,
    step: Implement | Resolve,
    worktree: Worktree,
    start: Work,
    report: WorkReport,
) -> Edited:
    repository = context.repository

    def stage() -> edits.Edits:
        return edits.read(worktree, start.base, job.files, job.cycle.check_output)

    agent_repository.recover(worktree)
    found = stage()
    too_large = edits.large_text_files(worktree, start.base, found.tree)
    settled = conflicts.settle(repository, start, found.tree, step.unmarked, report.choices)
    saved = saving.files_of(worktree, found.left_out, context.mask) | settled.not_chosen
    changes = settled.changes
    if isinstance(step, Resolve) and worktree.notes.draft_conflicts is None:
        changes |= _undo_other_edits(context, start.head.tree, found.tree, step.conflicts, saved)
    tree = repository.with_files(found.tree, changes) if changes else found.tree
    saving.save(job, worktree, saved, tree)
    edits.remove(worktree, found.left_out)
    work = repository.work(start.base, tree)

    conflicted = dict.fromkeys((*step.conflicts, *(worktree.notes.draft_conflicts or ())))
    marked = conflicts.with_markers(repository, tree, conflicted)
    faults = [*conflicts.faults(marked, settled.open), *_too_large(too_large)]
    message = _commit_message(context, job, step, report)
    is_ready = work.patch_hash and report.status.startswith("done") and not faults
    if is_ready and not found.changes_submodule and hooks.installed_hooks(repository):
        worktree.show(work.head)
        context.worktrees.prepare(worktree, work.head, job.cycle.commands)
        proposed = proposed_commit(job, work, message)
        result = commit_hooks.run(context.worktrees, worktree, proposed, stage)
        work, message = repository.work(start.base, result.tree), result.message
        faults += result.faults
    left_by_agent = (one_line(each, 500) for each in report.left_for_user[:_MOST_LISTED])
    left_by_plan = (one_line(each) for each in _OUTSIDE_STEP.findall(job.brief))
    return Edited(
        work=work,
        status=report.status,
        summary=clip(report.summary, _SUMMARY_LIMIT),
        message=message,
        faults=(*faults, *_leaked_secrets(context, work)),
        conflicts=tuple(dict.fromkeys((*marked, *(each.path for each in settled.open)))),
        unmarked=tuple(settled.open),
        choices=tuple(settled.choices),
        clashes=conflicts.numbering_clashes(repository, job, work),
        left=tuple(dict.fromkeys((*left_by_agent, *left_by_plan))),
        learned=tuple(one_line(each, 400) for each in report.learned[:_MOST_LISTED] if each.strip()),
        late_notes=context.agents.notes_sent(step.key),
        left_out=worktree.notes.left_out,
        obstacle=_submodule_obstacle(found),
    )


def _commit_message(context: StepContext, job: Job, step: Implement | Resolve, report: WorkReport) -> str:
    """The agent's commit message, or else that of an earlier round, or else a default one.

    A resolver does not replace an earlier message. A new message with no body gets the agent's summary as one.
    """
    message = report.commit_message.strip() if isinstance(step, Implement) or not step.message else ""
    if not message and step.message:
        return step.message
    if not message:
        style = CommitStyle.of(context.repository.recent_subjects(job.cycle.review_from))
        message = default_subject(style, job.task, step.faults if isinstance(step, Implement) else ())
    return with_body(message, report.summary if report.status.startswith("done") else "")


def _undo_other_edits(
    context: StepContext, start: str, tree: str, conflicted: Sequence[str], saved: saving.SavedFiles
) -> dict[str, Entry | None]:
    """The changes that revert a resolver's edits to files that had no conflict. `saved` gets those edits."""
    repository = context.repository
    before, after = repository.files(start), repository.files(tree)
    others = repository.changed_paths(start, tree).difference(conflicted)
    for path in others:
        if path in after:
            saved["not-in-conflict", path] = saving.masked(repository, after[path], context.mask)
        else:
            saved["not-saved", path] = repository.write_blob("")
    return {path: before.get(path) for path in others}


def _submodule_obstacle(found: edits.Edits) -> str:
    if not found.changes_submodule:
        return ""
    paths = short_list([path for path, reason in found.left_out.items() if reason == "submodule"])
    return f"it edits a submodule, which needs a commit in its own repository: {paths}"


def _too_large(paths: Sequence[str]) -> Iterator[Finding]:
    if paths:
        yield critical(
            f"Text files over {LARGEST_TEXT // MEGABYTE} MB cannot be reviewed: {short_list(paths)}",
            "Generate such a file at run time and ignore it, or mark it `binary` in .gitattributes if it is data.",
        )


def _leaked_secrets(context: StepContext, work: Work) -> Iterator[Finding]:
    if not context.mask:
        return
    for file in diffs.split(context.repository.diff(work.base.tree, work.head.tree, 0)):
        found = context.mask.found("\n".join(file.added))
        if found - context.repository.found_in(work.base.tree, found):
            yield critical(
                f"{file.path} holds a secret value", "Read it from its file or variable at run time."
            )
