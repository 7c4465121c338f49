"""The state of a cycle, worked out by applying its events in order."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import attrgetter

from orchestrator.core import events, steps, task_outcomes, tryouts
from orchestrator.core.check_results import CheckResults
from orchestrator.core.design import DesignState, DocumentKind
from orchestrator.core.events import Event, Question
from orchestrator.core.task_machine import Stage, fire
from orchestrator.core.task_state import BranchReview, TaskState, Tryouts, WorkState
from orchestrator.core.tasks import FINAL, Task
from orchestrator.core.text import one_line
from orchestrator.core.work import Check, Commit, Stack, TickedPlan, Work


@dataclass
class Progress:
    """All that the journal says about one cycle."""

    opened: events.Opened
    state: str
    length: int = 1
    """How many events have been applied."""
    spec: events.SpecApproved | None = None
    plan: events.PlanApproved | None = None
    began: events.Began | None = None
    paused: events.Paused | None = None
    closed: events.Closed | None = None
    pull_request: events.PullRequestSent | None = None
    committed_plan_is_stale: bool = False

    asked: Question | None = None
    """An open question that belongs to no task."""
    requests_done: set[str] = field(default_factory=set)
    answers: dict[str, events.Answered] = field(default_factory=dict)
    decisions: list[str] = field(default_factory=list)
    decided: set[str] = field(default_factory=set)
    """The headings of `decisions`, in lower case."""
    design: DesignState = field(default_factory=DesignState)

    tip: Commit | None = None
    checks: CheckResults = field(default_factory=CheckResults)
    tasks: dict[str, TaskState] = field(default_factory=dict)
    """By id, with prerequisites before their dependents."""
    added_tasks: list[Task] = field(default_factory=list)
    """Those of `tasks` that are not in the plan. They come last."""
    branch_review: BranchReview | None = None
    branch_title: str = ""
    branch_summary: str = ""
    """Like `branch_title`, how the whole-branch review last described the change."""
    running: dict[str, steps.Step] = field(default_factory=dict)
    """By key, the steps that have started and have no outcome yet."""
    # These two keep the time that one event takes from growing with the number of tasks.
    _unfinished: dict[str, TaskState] = field(default_factory=dict)
    _under_way: dict[str, TaskState] = field(default_factory=dict)

    @classmethod
    def of(cls, history: Iterable[Event]) -> "Progress | None":
        """The last cycle that `history` opens."""
        progress = None
        for event in history:
            if isinstance(event, events.Opened):
                progress = cls(event, event.state)
            elif progress:
                progress.apply(event)
        return progress

    @property
    def title(self) -> str:
        """Triage's few words for an idea, or else the title that the cycle was opened with."""
        return self.design.title or self.opened.title

    @property
    def all_work(self) -> list[WorkState]:
        """The tasks, followed by the whole-branch review if it has opened."""
        states: list[WorkState] = list(self.tasks.values())
        return [*states, self.branch_review] if self.branch_review else states

    @property
    def work_under_way(self) -> list[WorkState]:
        """The tasks that have begun and have not finished, and the whole-branch review."""
        states: list[WorkState] = list(self._under_way.values())
        return [*states, self.branch_review] if self.branch_review else states

    @property
    def question(self) -> Question | None:
        return self.asked or next((state.question for state in self.all_work if state.question), None)

    @property
    def tip_check(self) -> Check | None:
        return self.checks.at_tip

    def state_of(self, work_id: str) -> WorkState:
        """By the id that a step or an event gives."""
        if work_id == FINAL and self.branch_review:
            return self.branch_review
        return self.tasks[work_id]

    def find(self, typed: str) -> WorkState | None:
        """By what a user types: an id, the id of a task's member, `Task 3` or `final`."""
        wanted = typed.strip().lower().removeprefix("task").strip()
        for state in self.tasks.values():
            if wanted in (state.id.lower(), *(member.id.lower() for member in state.task.members)):
                return state
        return self.branch_review if wanted == FINAL else None

    def approved(self, kind: DocumentKind) -> events.SpecApproved | events.PlanApproved | None:
        return self.spec if kind == "spec" else self.plan

    @property
    def landed_entries(self) -> set[tuple[str, str]]:
        """The id and title of each of the plan's tasks that has landed."""
        states = (state for state in self.tasks.values() if state.status == "landed")
        return {(member.id, member.title) for state in states for member in state.task.members}

    @property
    def ticked_plan(self) -> TickedPlan | None:
        if not self.began or not self.began.ticked_plan:
            return None
        states = (state for state in self.tasks.values() if state.status == "skipped")
        skipped = tuple(member.id for state in states for member in state.task.members)
        return self.began.ticked_plan.replace(skipped=skipped)

    def apply(self, event: Event) -> None:
        self.length += 1
        match event:
            case events.Started():
                self._started(event.step)
            case events.Finished():
                if event.key in self.running:
                    self._finished(self.running.pop(event.key), event.outcome)
            case _:
                self._apply_to_cycle(event)
                self._list_unfinished()
                for state in self.all_work:
                    self.checks.update_stage(state)

    def _list_unfinished(self) -> None:
        self._unfinished = {name: state for name, state in self.tasks.items() if not state.finished}
        self._under_way = {name: state for name, state in self._unfinished.items() if state.begun}

    def _apply_to_cycle(self, event: Event) -> None:
        match event:
            case events.Moved():
                self._moved(event.state)
            case events.Asked():
                self.asked = event.question
            case events.Answered():
                self._answered(event)
            case events.Noted():
                self.design.apply(event)
            case events.SpecApproved():
                self.spec, self.asked = event, None
            case events.PlanApproved():
                self._planned(event)
            case events.CommandsFixed():
                self.checks.set_commands(event.commands)
            case events.Began():
                self.began, self.asked = event, None
            case events.PlanCommitted():
                self.committed_plan_is_stale = False
            case events.PullRequestSent():
                self.pull_request = event
            case events.Tested():
                self.checks.record_branch(event)
                self._move_tip(event.tip)
                self._drop_branch_review()
                self._open_branch_review()
            case events.Retried():
                self._retried(self.state_of(event.task), event.note)
            case events.Skipped():
                self._end(self.state_of(event.task), "skipped")
            case events.Told():
                self._told(self.state_of(event.task), event.note)
            case events.TaskAdded():
                self.added_tasks.append(event.task)
                self.tasks[event.task.id] = TaskState.of(event.task)
            case events.RequestDone():
                self.requests_done.add(event.id)
            case events.Resumed():
                self.paused = None
            case events.Paused():
                self.paused = event
            case events.Closed():
                self.closed, self.state = event, "complete"
                self.asked = self.paused = None
                for state in self.all_work:
                    self._drop_step(state)
                    state.question = None

    def _moved(self, state: str) -> None:
        self.state = state
        if state == "executing":  # for the first time, or because the cycle is reopened
            self.closed = None
            self._drop_branch_review()
        self._open_branch_review()

    def _told(self, state: WorkState, note: str) -> None:
        if state.is_being_checked:
            self._drop_step(state)
        task_outcomes.user_told(state, note)

    def _answered(self, event: events.Answered) -> None:
        self.answers[event.key] = event
        self.design.apply_answer(event)
        asker = next((s for s in self.all_work if s.question and s.question.key == event.key), None)
        question = asker.question if asker else self.asked
        if question and question.decision:
            self.decisions.append(_decision(question, event))
            self.decided.add(question.decision.lower())
        if asker:
            task_outcomes.user_answered(asker, event.text, self.length)
        elif question and question.following:
            self.asked = question.following[0].replace(following=question.following[1:])
        else:
            self.asked = None

    def _retried(self, state: WorkState, note: str) -> None:
        self._drop_step(state)
        task_outcomes.user_retried(state, note)
        self.checks.forget_all_red()
        if state is not self.branch_review:
            self._drop_branch_review()
        elif self.asked and self.asked.kind == "finish":
            self.asked = None

    def _planned(self, event: events.PlanApproved) -> None:
        """Tasks that ask the same as before keep their progress, whatever their ids are now."""
        self.plan, self.asked = event, None
        self.committed_plan_is_stale = self.began is not None
        self._drop_branch_review()
        before: dict[tuple[str, ...], list[TaskState]] = {}
        for state in self.tasks.values():
            before.setdefault(state.task.digests, []).append(state)
        self.tasks = {}
        for task in (*event.tasks, *self.added_tasks):
            same = before.get(task.digests)
            state = same.pop(0) if same else TaskState.of(task)
            if state.id != task.id:
                self._drop_step(state)
            if task.done:
                self._end(state, "marked_done")
            state.task = task
            self.tasks[task.id] = state
        removed = [state for states in before.values() for state in states]
        for state in removed:
            self._drop_step(state)
        self._carry_over_reworded(removed)
        self._open_branch_review()

    def _carry_over_reworded(self, removed: list[TaskState]) -> None:
        """A new task is a rewording of a removed one that had its title or, failing that, its id."""
        begun = [state for state in removed if state.origin]
        for name in (attrgetter("title"), attrgetter("id")):
            for state in self.tasks.values():
                earlier = next((each for each in begun if name(each) == name(state)), None)
                if earlier and not state.origin:
                    state.continue_from(earlier)
                    begun.remove(earlier)

    def _open_branch_review(self) -> None:
        due = self.state == "review" and self.branch_review is None
        if due and self.tip and all(state.finished for state in self.tasks.values()):
            unchanged = self.began is not None and self.began.review_from.tree == self.tip.tree
            self.branch_review = BranchReview.of(Work(base=self.tip, head=self.tip), unchanged)
            self.branch_review.lacks_skipped_tasks = any(s.status == "skipped" for s in self.tasks.values())

    def _drop_branch_review(self) -> None:
        """The branch is about to change, so it will need a new review."""
        if self.branch_review:
            self._drop_step(self.branch_review)
            self.branch_review = self.asked = None

    def _end(self, state: WorkState, trigger: str) -> None:
        self._drop_step(state)
        state.question = None
        fire(state, trigger)

    def _drop_step(self, state: WorkState) -> None:
        if state.running:
            del self.running[state.running.key]
            state.running = None
        self._drop_tryout(state)
        self._drop_early_suite(state)

    def _drop_early_suite(self, state: WorkState) -> None:
        if early := state.testing.beside_review:
            self.running.pop(early.key, None)
        state.testing.beside_review = state.testing.early_outcome = None

    def _continue_early_suite(self, state: WorkState) -> None:
        """After an approval, the suite that ran beside the review counts as if it had begun just now."""
        early, outcome = state.testing.beside_review, state.testing.early_outcome
        if early and state.stage is Stage.MERGE_QUEUE:
            state.running, state.testing.beside_review = early, None
        self._drop_early_suite(state)
        if early and outcome and state.running is early:
            self._finished(early, outcome)

    def _drop_tryout(self, state: WorkState) -> None:
        """Forget a review and a tryout that have not both been acted on."""
        if isinstance(state, BranchReview):
            if state.tryouts.running:
                del self.running[state.tryouts.running.key]
            state.tryouts = Tryouts(results=state.tryouts.results)

    def _move_tip(self, tip: Commit) -> None:
        self.tip = tip
        self.checks.move_tip(tip)

    def _started(self, step: steps.Step) -> None:
        state = self.state_of(step.task)
        if isinstance(step, steps.TryOut) and self.branch_review:
            self.running[step.key] = self.branch_review.tryouts.running = step
            return
        if isinstance(step, steps.Verify) and isinstance(state.running, steps.Review):
            self.running[step.key] = state.testing.beside_review = step
            return
        if not isinstance(step, steps.Review):
            self._drop_tryout(state)
        self.running[step.key] = state.running = step
        state.begun = True
        if isinstance(state, TaskState):
            self._under_way[state.id] = state
        state.origin = state.origin or step.key
        if stack := _stack_of(step):
            state.base.lacks_earlier_work = self._lacks_earlier_work(state, stack)

    def _lacks_earlier_work(self, state: WorkState, stack: Stack) -> bool:
        for earlier in self._unfinished.values():
            if earlier is state:
                break
            if earlier.testing.last_green not in stack.layers:
                return True
        return False

    def _finished(self, step: steps.Step, outcome: steps.Outcome) -> None:
        state = self.state_of(step.task)
        if step is state.testing.beside_review:
            state.testing.early_outcome = outcome
            return
        if not isinstance(step, steps.TryOut):
            state.running = None
        stack = _stack_of(step)
        if stack and isinstance(outcome, steps.Edited | steps.Rebased):
            state.base.signature = stack.signature
        match step, outcome:
            case _, steps.RebaseConflict() if stack:
                state.base.conflicting_signature = stack.signature
            case steps.Implement(), steps.Lost() if state.next_attempt:
                state.next_attempt.continues_session = False
            case steps.Implement() as implement, steps.Edited() as edited:
                task_outcomes.implemented(state, implement, edited)
                self.checks.forget_after_edit(edited.work)
            case steps.Apply() as apply, steps.Edited() as edited:
                task_outcomes.applied(state, apply, edited)
            case steps.Resolve() as resolve, steps.Edited() as edited:
                task_outcomes.resolved(state, resolve, edited)
                self.checks.forget_after_edit(edited.work)
            case _, steps.Rebased() as rebased:
                task_outcomes.rebased(state, rebased)
            case steps.Verify() as verify, steps.Checked() as checked:
                self.checks.record_work(state, verify, checked)
            case steps.Review() as review, (steps.Reviewed() | steps.Unanswered()) as verdict:
                self._reviewed(state, review, verdict)
            case steps.TryOut(), _:
                self._tried_out(outcome)
            case steps.Judge() as judge, (steps.Ruled() | steps.Unanswered()) as ruling:
                task_outcomes.judged(state, judge, ruling, self.length)
            case steps.Land() as land, steps.Landed() as landed:
                self._landed(state, land, landed)
        if isinstance(step, steps.Review):
            self._continue_early_suite(state)
        # One task's test result or landing can be what another was waiting for.
        affects_others = isinstance(outcome, steps.Checked | steps.Landed)
        for affected in self.work_under_way if affects_others else [state]:
            if affected.is_being_checked:
                self.checks.reject_if_red(affected)
                self.checks.update_stage(affected)

    def _reviewed(
        self, state: WorkState, step: steps.Review, verdict: steps.Reviewed | steps.Unanswered
    ) -> None:
        if state is self.branch_review and isinstance(verdict, steps.Reviewed):
            self.branch_title = verdict.title or self.branch_title
            self.branch_summary = verdict.summary or self.branch_summary
        if step.with_tester and isinstance(state, BranchReview):
            state.tryouts.waiting_verdict = step, verdict
            tryouts.act_on_both_verdicts(state, self.length)
        else:
            task_outcomes.reviewed(state, step, verdict, self.length)

    def _tried_out(self, outcome: steps.Outcome) -> None:
        review = self.branch_review
        assert review
        review.tryouts.running = None
        if isinstance(outcome, steps.TriedOut):
            review.tryouts.results.append(outcome)
            review.tryouts.awaits_review = True
            tryouts.act_on_both_verdicts(review, self.length)

    def _landed(self, state: WorkState, step: steps.Land, outcome: steps.Landed) -> None:
        fire(state, "landed")
        state.landed_check = self.checks.by_tree.get(outcome.tip.tree)
        state.landed_commit = outcome.tip.commit if outcome.tip != step.tip else None
        self._move_tip(outcome.tip)
        if isinstance(state, TaskState):
            del self._unfinished[state.id], self._under_way[state.id]
            self._apply_effects_of(state.task)
        else:
            # A later change to the branch discards this review, so each task keeps what it saw fixed.
            for task in self.tasks.values():
                task.reviews.fixed |= state.reviews.fixed
        self._open_branch_review()
        if self.branch_review:
            self.checks.update_stage(self.branch_review)

    def _apply_effects_of(self, landed: Task) -> None:
        """An undo leaves its task skipped. A sync moves the point that the branch is compared with."""
        for state in self.tasks.values() if landed.undoes else ():
            if state.task.digests == landed.undoes:
                state.landed_commit = None
                fire(state, "skipped")
                self._list_unfinished()
        if landed.kind == "sync" and landed.merges and self.began:
            self.began = self.began.replace(fork=landed.merges, review_from=landed.merges)


def _stack_of(step: steps.Step) -> Stack | None:
    """What a step builds its work on, if it chooses a new base."""
    if isinstance(step, steps.Apply | steps.Rebase):
        return step.onto
    if isinstance(step, steps.Implement) and isinstance(step.start, Stack):
        return step.start
    return None


def _decision(question: Question, answer: events.Answered) -> str:
    """An answer such as "yes, but…" can be understood only together with what was recommended."""
    heading = question.decision if question.decision.endswith("?") else f"{question.decision}:"
    text = f"{heading} {one_line(answer.text, 1000)}"
    if question.recommended not in (None, answer.text) and not question.choices:
        return f"{text} (in reply to the recommendation: {one_line(question.recommended or '', 400)})"
    return f"{text} (automatic)" if answer.automatic else text
