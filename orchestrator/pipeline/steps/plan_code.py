"""Put the code that the plan gives for a task in place."""

from orchestrator.agents.replies import WorkReport
from orchestrator.core.planned_code import FileEdit, PlannedCode, edited
from orchestrator.core.steps import Edited
from orchestrator.core.work import Commit
from orchestrator.pipeline.jobs import Job
from orchestrator.pipeline.steps import edit_session
from orchestrator.pipeline.steps.context import StepContext
from orchestrator.pipeline.steps.quoting import REGULAR_FILE
from orchestrator.plans.parse.paths import folders
from orchestrator.system.git import transport
from orchestrator.system.git.repository import Entry, Repository

_SUMMARY = "The plan's own code, put in place as written. No agent has worked on it."


def put_in_place(context: StepContext, job: Job, base: Commit) -> Edited:
    """A file gets all of its edits or none. The tree is built in git's store, so no link is ever followed."""
    assert job.task
    repository = context.repository
    code = job.task.code or PlannedCode((), ("all of the task",))  # the plan was edited meanwhile
    changes = {
        path: entry
        for path in code.paths
        if (entry := _edited_file(repository, base, [edit for edit in code.edits if edit.path == path]))
    }
    is_finished = not code.remaining and len(changes) == len(code.paths)
    # The commit hooks wait for finished work.
    report = WorkReport(status="done" if is_finished else "needs_context", summary="")
    tree = repository.with_files(base.tree, changes) if changes else base.tree
    outcome = edit_session.without_agent(context, job, base, tree, report)
    committed = changes.keys() & repository.files(outcome.work.head.tree)
    not_placed = [f"the plan's code for {path}" for path in code.paths if path not in committed]
    from_plan = tuple(str(edit) for edit in code.edits if edit.path in committed)
    remaining = (*code.remaining, *not_placed)
    message = "" if remaining else outcome.message  # the implementer writes it
    return outcome.replace(
        status="done", summary=_SUMMARY, message=message, from_plan=from_plan, remaining=remaining
    )


def _edited_file(repository: Repository, base: Commit, edits: list[FileEdit]) -> Entry | None:
    """None if the edits do not fit the file, or if the path is not that of a plain file."""
    path, entries = edits[0].path, repository.files(base.tree)
    if path not in entries:
        # In the way may be a link, a submodule, a folder, or a name that differs only in case.
        taken = {path.lower(), *(folder.lower().rstrip("/") for folder in folders(path))}
        if any(name in taken or name.startswith(f"{path.lower()}/") for name in map(str.lower, entries)):
            return None
        text = edited(None, edits)
        return None if text is None else repository.write_blob(text)
    mode, blob = entries[path]
    text = edited(transport.blob(repository, blob), edits) if mode in REGULAR_FILE else None
    return None if text is None else (mode, repository.write_blob(text)[1])
