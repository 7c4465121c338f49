"""The loop over a cycle's tasks: decide, record each step, perform it, record its outcome, decide again."""

import threading
from collections.abc import Callable
from dataclasses import replace

from orchestrator.core import events, scheduler, steps
from orchestrator.core.next_step import RoleModels
from orchestrator.core.readiness import readiness
from orchestrator.core.steps import AgentStep, Outcome, Step
from orchestrator.core.work import Commands
from orchestrator.pipeline import briefing, documents, jobs
from orchestrator.pipeline.cycle import Cycle
from orchestrator.pipeline.executor import Executor
from orchestrator.pipeline.jobs import CycleContext, Job, JobControl
from orchestrator.pipeline.plan_edits import PlanEdits
from orchestrator.pipeline.steps.land import land
from orchestrator.plans import checks
from orchestrator.system.job_loop import JobLoop


class TaskLoop:
    """Runs the steps that the scheduler asks for, until there are none."""

    def __init__(
        self,
        cycle: Cycle,
        executor: Executor,
        models: RoleModels,
        consented_tools: tuple[str, ...],
        provider_is_failing: Callable[[], bool],
        carry_out_requests: Callable[[], bool],
        plan_edits: PlanEdits,
        stop: threading.Event,
        overlap: bool,
        one_task: bool,
        unattended: bool,
    ) -> None:
        """With `one_task`, the loop ends once one task has gone as far as it can."""
        self._cycle = cycle
        self._progress = cycle.progress
        self._executor = executor
        self._models = models
        self._consented_tools = consented_tools
        self._provider_is_failing = provider_is_failing
        self._overlap = overlap
        self._one_task = one_task
        self._unattended = unattended
        self._jobs: JobLoop[Outcome] = JobLoop(stop)
        self._carry_out_requests = carry_out_requests
        self._plan_edits = plan_edits
        self._plan_commands = self._commands_of_plan()
        self._launched: dict[str, tuple[Step, JobControl]] = {}
        self._has_begun_a_task = False
        self._spec = documents.spec_text(cycle)
        self._requirements = checks.requirements(self._spec)

    def run(self) -> None:
        """Raises what paused the run."""
        self._drop_steps_of_replaced_models()
        self._jobs.run(self._start_due_steps, self._record_outcome)

    def _start_due_steps(self) -> None:
        self._carry_out_requests()
        held = self._plan_edits.held_tasks()
        self._update_active_jobs()
        # Stop if the plan's Verify or Setup has changed: the caller then runs a new baseline.
        while self._commands_of_plan() == self._plan_commands:
            capacity = replace(
                self._capacity(), held=held | self._tasks_being_cancelled(), unattended=self._unattended
            )
            resumed = self._interrupted_steps(capacity)
            due = resumed or scheduler.decide(self._progress, self._models, capacity)
            landing = None
            for step in due:
                if step.key not in self._progress.running:
                    self._cycle.record(events.Started(step=step))
                if isinstance(step, steps.Land):
                    landing = step
                else:
                    self._launch(step)
            if landing:
                land(self._cycle, landing)
                self._release_worktrees()
            elif not resumed:
                self._prepare_for_pending_tasks()
                return

    def _launch(self, step: Step) -> None:
        if isinstance(step, steps.Implement | steps.Apply):
            self._has_begun_a_task = True
        control = JobControl(late_notes=self._late_notes(step))
        self._launched[step.key] = step, control
        self._jobs.add(step.key, self._executor.start(self._job_for(step), control), control.stop.set)

    def _update_active_jobs(self) -> None:
        """Cancel the jobs whose steps the user has dropped, and pass the user's new notes to the others."""
        self._launched = {key: self._launched[key] for key in self._jobs.active}
        for key, (step, control) in self._launched.items():
            if key in self._progress.running:
                control.late_notes.extend(self._late_notes(step)[len(control.late_notes) :])
            else:
                self._jobs.cancel(key)

    def _late_notes(self, step: Step) -> list[str]:
        if not isinstance(step, steps.Implement):
            return []
        return self._progress.state_of(step.task).notes[len(step.notes) :]

    def _tasks_being_cancelled(self) -> set[str]:
        """Ids of the tasks whose cancelled job has yet to end, and so still holds the task's worktree."""
        return {step.task for key, (step, _) in self._launched.items() if key not in self._progress.running}

    def _record_outcome(self, key: str, outcome: Outcome) -> None:
        if isinstance(outcome, steps.TriedOut) and outcome.screenshots:
            ref = jobs.screenshots_ref(self._progress.opened.id, key)
            self._cycle.repository.keep(ref, outcome.screenshots)
        self._cycle.record(events.Finished(key=key, outcome=outcome))
        self._release_worktrees()

    def _interrupted_steps(self, capacity: scheduler.Capacity) -> list[Step]:
        """Steps that an earlier run left open, as far as there is room for them."""
        running, active = self._progress.running, self._jobs.active
        left_open = [step for key, step in running.items() if key not in active]
        with_agent = [step for step in left_open if isinstance(step, AgentStep)]
        without_agent = [step for step in left_open if not isinstance(step, AgentStep)]
        free_agents = capacity.agents - sum(
            isinstance(running[key], AgentStep) for key in active & running.keys()
        )
        return [*without_agent, *with_agent[: max(free_agents, 0)]]

    def _capacity(self) -> scheduler.Capacity:
        if self._one_task:
            able = readiness(self._progress, overlap=False).unlanded_dependencies
            under_way = self._has_begun_a_task or any(self._progress.state_of(each).work for each in able)
            return scheduler.Capacity(agents=1, checks=1, overlap=False, new_tasks=not under_way)
        slots = self._executor.slots
        agents = max(slots // 2, 1) if self._provider_is_failing() else slots
        return scheduler.Capacity(agents=agents, checks=slots, overlap=self._overlap)

    def _drop_steps_of_replaced_models(self) -> None:
        """After a pause the user may have changed models, to get round a spent quota."""
        for step in list(self._progress.running.values()):
            if isinstance(step, AgentStep) and step.model not in self._models.all():
                lost = steps.Lost(reason="its model was replaced")
                self._cycle.record(events.Finished(key=step.key, outcome=lost))

    def _release_worktrees(self) -> None:
        cycle_id = self._progress.opened.id
        under_way = (state for state in self._progress.work_under_way if state.status == "running")
        self._executor.keep_worktrees_of({jobs.worktree_owner(cycle_id, state.id) for state in under_way})

    def _prepare_for_pending_tasks(self) -> None:
        pending = sum(state.status == "pending" for state in self._progress.tasks.values())
        if self._progress.tip and self._jobs.active:
            self._executor.prepare_for(pending, self._progress.tip, self._progress.checks.commands)

    def _commands_of_plan(self) -> Commands:
        assert self._progress.plan
        return self._progress.plan.commands

    def _job_for(self, step: Step) -> Job:
        progress = self._progress
        assert progress.plan
        state = progress.tasks.get(step.task)
        context = CycleContext(
            id=progress.opened.id,
            title=progress.title,
            constraints=progress.plan.constraints,
            commands=progress.checks.commands,
            review_from=self._cycle.began.review_from,
            consented_tools=self._consented_tools,
            ticked_plan=progress.ticked_plan,
            check_output=progress.tip_check.output_files if progress.tip_check else (),
        )
        if isinstance(step, AgentStep):
            assert progress.tip
            paths = self._cycle.repository.files(progress.tip.tree)
            told = briefing.briefing(progress, state, self._requirements, paths)
            context = context.replace(briefing=told)
        if isinstance(step, steps.Judge) or (state is None and isinstance(step, AgentStep)):
            members = (member for each in progress.tasks.values() for member in each.task.members)
            landed = (each.task for each in progress.tasks.values() if each.status == "landed")
            delivering = (task for task in landed if not task.starts_without_agent)
            documents_in_full = {
                "spec": self._spec,
                "plan": documents.plan_text(progress),
                "task_titles": tuple(f"{member.id}: {member.title}" for member in members),
                "task_ids": tuple(member.id for task in delivering for member in task.members),
                "minor_findings": briefing.minor_findings(progress),
            }
            context = context.replace(**documents_in_full)
        return Job(step=step, task=state.task if state else None, cycle=context)
