"""Take over a cycle that the Skillful plugin began, from its handoff."""

import os
from pathlib import Path

from orchestrator.core import advice, events, handoff
from orchestrator.core.advice import Command
from orchestrator.core.errors import Refused
from orchestrator.core.handoff import Handoff
from orchestrator.pipeline import documents
from orchestrator.pipeline.cycle import Cycle, display_path, new_cycle_id
from orchestrator.plans import reader
from orchestrator.system import files, handoffs

ARCHIVE = Command("abandon", purpose="to archive it")


def find(cycle: Cycle) -> "Takeover | None":
    """The takeover of an unfinished handoff that the journal has no record of, if there is one."""
    found = None if cycle.is_open else handoffs.in_flight(cycle.project)
    return Takeover(cycle, found) if found else None


class Takeover:
    """A handoff of the Skillful plugin, and the state that its files support, which may be earlier than it says."""

    def __init__(self, cycle: Cycle, found: Handoff) -> None:
        self._cycle = cycle
        self._found = found
        self._spec, self._plan = self._file("Spec", "spec.md"), self._file("Plan", "plan.md")
        claimed = handoff.STATES.index(found.state())
        if claimed >= handoff.STATES.index("plan"):
            if not self._plan:
                raise Refused(
                    f"The handoff says {found.state()}, but names no plan that exists.",
                    advice.resume("Correct its `**Plan:**` line", otherwise=ARCHIVE),
                )
            self.state = "plan"
        else:
            self.state = "spec" if found.state() == "spec" and self._spec else "design"
        self._done: list[str] = []
        if self._plan and self.state == "plan":
            plan = reader.read(files.read_text(self._plan), str(self._plan))
            ids = {task.id.lower(): task.id for task in plan.tasks}
            for folder in dict.fromkeys((self._plan.stem, self._plan.name)):
                if os.path.exists(ledger := cycle.project.skillful("sdd", folder, "progress.md")):
                    listed = handoff.completed_tasks(files.read_text(ledger), self._plan.name) or ()
                    self._done += [ids[name.lower()] for name in listed if name.lower() in ids]
        branch = found.path("Current branch")
        has_work = claimed > handoff.STATES.index("plan") and cycle.project.git_dir
        self._branch = branch if has_work and branch and cycle.repository.branch_tip(branch) else None

    def describe(self) -> str:
        found, project = self._found, self._cycle.project
        facts = [
            f"{kind}: {display_path(path, project)}"
            for kind, path in (("Spec", self._spec), ("Plan", self._plan))
            if path
        ]
        facts += [f"Done already: tasks {', '.join(self._done)}"] if self._done else []
        facts += [f"Work so far: branch {self._branch}"] if self._branch else []
        intro = f"{found.name or 'This project'} has a handoff in state {found.state()} that orchestrate did not write."
        return "\n".join((intro, *(f"- {fact}" for fact in facts), "Take it over and continue from there?"))

    def take_over(self, automatic: bool) -> None:
        with self._cycle.transaction():
            self._record(automatic)

    def _record(self, automatic: bool) -> None:
        cycle, found = self._cycle, self._found
        title = found.name or os.path.basename(cycle.project.root)
        spec, plan = (
            display_path(path, cycle.project) if path else None for path in (self._spec, self._plan)
        )
        idea = "\n".join(filter(None, (found.get("Summary") or title, *found.items("Key decisions"))))
        cycle.record(
            events.Opened(
                id=new_cycle_id(), title=title, state=self.state, idea=idea, spec=spec, plan=plan,
                inherited=tuple(self._done), start_at=self._branch,
            )
        )  # fmt: skip
        if self._spec and self.state != "design":
            text = files.read_text(self._spec)
            cycle.record(events.SpecApproved(digest=documents.digest(text), text=text, automatic=automatic))
        if self.state == "plan" and (document := documents.current(cycle, "plan")):
            documents.approve(cycle, document, automatic)

    def _file(self, label: str, default: str) -> Path | None:
        project, named = self._cycle.project, self._found.path(label)
        places = [Path(project.root, named), Path(project.skillful(named))] if named else []
        return next((path for path in (*places, Path(project.skillful(default))) if path.is_file()), None)
