"""Measure whether a skill helps: do each task with it and with a baseline, grade both, and compare them blind."""

import itertools
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import JsonValue

from orchestrator.core.errors import Refused
from orchestrator.core.text import clip, one_line
from orchestrator.evals import documents, roles, workspace
from orchestrator.evals.documents import VERSION, Versioned
from orchestrator.evals.eval_run import EvalRun
from orchestrator.evals.jobs import EvalFile, EvalOutcome, RoleJob, SkillCopy, Trial, as_text
from orchestrator.evals.subject import SkillUnderTest, to_skill_set
from orchestrator.evals.tasks import EvalTask
from orchestrator.opencode.tools import DEFAULT_AGENT
from orchestrator.system import files, locks

_SNAPSHOT = "skill.json"  # as a folder with a SKILL.md, tools would take it for a skill
_SAW_THE_SKILL = "the agent found the skill on disk, so it is no baseline. Test a copy that is not installed"
_FILE_CHARACTERS = 8000
_SHOWN_CHARACTERS = 40_000
_MESSAGE_CHARACTERS = 20_000


class SkillSnapshot(Versioned):
    """The skill as an iteration tested it."""

    skill: SkillCopy


@dataclass(frozen=True)
class Experiment:
    """What `eval run` compares, and how."""

    subject: SkillUnderTest
    tasks: Sequence[tuple[EvalTask, Sequence[EvalFile]]]
    """Each with its input files."""
    workspace: Path
    old: SkillCopy | None = None
    """The baseline. With none, it is the agent without the skill."""
    companions: Sequence[SkillCopy] = ()
    """Skills that both sides have."""
    hidden: Sequence[Path] = ()
    """Further paths that hold the answers, and that the agent may not read."""
    runs: int = 3
    agent: str = DEFAULT_AGENT
    seconds: float | None = None
    has_consent: bool = False
    compare: bool = True


@dataclass
class _Run:
    task: EvalTask
    configuration: str
    number: int
    trial: Trial
    outcome: EvalOutcome = field(default_factory=EvalOutcome)
    grades: EvalOutcome | None = None


@dataclass
class _Pair:
    runs: tuple[_Run, _Run]
    """In the order shown."""
    verdict: EvalOutcome = field(default_factory=EvalOutcome)


def previous_version(subject: SkillUnderTest, folder: Path) -> SkillCopy:
    """The skill as it was in the latest iteration that tested something else."""
    now = subject.copy()
    for iteration in reversed(workspace.iterations(folder).values()):
        if (path := iteration / _SNAPSHOT).exists():
            then = documents.read(path, SkillSnapshot, "Remove it, or give the old version's folder.").skill
            if then != now:
                return then
    raise Refused(
        f"No iteration in {folder} tested an earlier version of {one_line(subject.name)}. "
        "Give the old version's folder as --baseline."
    )


def run_experiment(eval_run: EvalRun, experiment: Experiment) -> Path:
    """Returns the new iteration's folder."""
    candidate = experiment.subject.copy()
    sides = {"with_skill": candidate, "old_skill" if experiment.old else "without_skill": experiment.old}
    runs = _runs(eval_run.models[0], experiment, sides)
    for run, outcome in zip(runs, eval_run.run([run.trial for run in runs], "Runs"), strict=True):
        saw_the_skill = run.configuration == "without_skill" and _has_read_skill(
            outcome.transcript, experiment.subject
        )
        run.outcome = outcome.model_copy(update={"error": _SAW_THE_SKILL}) if saw_the_skill else outcome
    graded = [run for run in runs if not run.outcome.error]
    pairs = _pairs(runs, len(experiment.tasks)) if experiment.compare else []
    role_jobs = [
        *(_grading(eval_run.judge, run) for run in graded),
        *(_comparing(eval_run.judge, p) for p in pairs),
    ]
    verdicts = iter(eval_run.run(role_jobs, "Grading") if role_jobs else ())
    for run in graded:
        run.grades = next(verdicts)
    for pair in pairs:
        pair.verdict = next(verdicts)

    with tempfile.TemporaryDirectory(dir=experiment.workspace, prefix=".") as aside:
        folder = Path(aside, "iteration")
        folder.mkdir(mode=0o700)
        documents.write(folder / _SNAPSHOT, SkillSnapshot(skill=candidate))
        for task, _ in experiment.tasks:
            _write_eval(folder / task.folder_name, task, experiment.subject, pairs)
        for run in runs:
            _write_run(
                folder / run.task.folder_name / run.configuration / f"run-{run.number}", run, eval_run.judge
            )
        with locks.exclusive(experiment.workspace / ".lock"):
            number = max(workspace.iterations(experiment.workspace), default=0) + 1
            return folder.rename(experiment.workspace / f"iteration-{number}")


def _runs(model: str, experiment: Experiment, sides: Mapping[str, SkillCopy | None]) -> list[_Run]:
    """All the runs, in pairs: the skill's run, and then the baseline's."""
    skill_sets = {
        name: to_skill_set([*filter(None, [copy]), *experiment.companions]) for name, copy in sides.items()
    }
    runs = []
    for repeat, (task, given), (name, copy) in itertools.product(
        range(experiment.runs), experiment.tasks, sides.items()
    ):
        # Whether it loads unasked is measured by `eval trigger`.
        instruction = f"Load the skill {copy.name} first, and use it for this.\n\n" if copy else ""
        listed = "".join(f"\n- {path}" for path in task.files or ())
        trial = Trial(
            model=model,
            prompt=instruction + task.prompt + (f"\n\nFiles:{listed}" if listed else ""),
            files=tuple(given),
            repeat=repeat,
            skill=copy.name if copy else experiment.subject.name,
            skill_set=skill_sets[name],
            agent=experiment.agent,
            goal="finish",
            seconds=experiment.seconds,
            has_consent=experiment.has_consent,
            hidden=(*experiment.subject.hidden(experiment.workspace), *map(str, experiment.hidden)),
        )
        runs.append(_Run(task, name, repeat + 1, trial))
    return runs


def _pairs(runs: Sequence[_Run], task_count: int) -> list[_Pair]:
    """The runs to compare. Judges favour a position, so the sides take turns to come first, by task and by run."""
    pairs = []
    for index, (new, old) in enumerate(zip(runs[::2], runs[1::2], strict=True)):
        is_old_first = (index % task_count + new.number) % 2 == 1
        if not (new.outcome.error or old.outcome.error):
            pairs.append(_Pair((old, new) if is_old_first else (new, old)))
    return pairs


def _has_read_skill(transcript: str, subject: SkillUnderTest) -> bool:
    """Whether the agent read the skill from disk, which the sandbox cannot always prevent."""
    lines = (line.strip() for line in subject.skill.document.header.split("\n")[1:])
    return all(line in transcript for line in lines)


def _grading(model: str, run: _Run) -> RoleJob:
    facts: dict[str, JsonValue] = {
        **_task_facts(run.task),
        "expectations": list(run.task.checks),
        "shown": _shown(run.outcome, "outputs"),
        "transcript": clip(run.outcome.transcript, _SHOWN_CHARACTERS),
    }
    return RoleJob(
        model=model,
        role=roles.GRADER.name,
        facts=facts,
        size=len(run.task.checks),
        files=(*_moved(run.trial.files, "inputs"), *_moved(run.outcome.files, "outputs")),
        repeat=run.number,
    )


def _comparing(model: str, pair: _Pair) -> RoleJob:
    """The comparer's job. It gets no transcripts, since they would show which side loaded a skill."""
    a, b = pair.runs
    return RoleJob(
        model=model,
        role=roles.COMPARER.name,
        facts={**_task_facts(a.task), "a": _shown(a.outcome, "a"), "b": _shown(b.outcome, "b")},
        files=(
            *_moved(a.trial.files, "inputs"),
            *_moved(a.outcome.files, "a"),
            *_moved(b.outcome.files, "b"),
        ),
        repeat=a.number,
    )


def _task_facts(task: EvalTask) -> dict[str, JsonValue]:
    return {"prompt": task.prompt, "expected": task.expected_output}


def _moved(found: Sequence[EvalFile], folder: str) -> list[EvalFile]:
    return [EvalFile(path=f"{folder}/{file.path}", content=file.content) for file in found]


def _shown(outcome: EvalOutcome, folder: str) -> JsonValue:
    """Small text files go in the message, which saves the judge a turn."""
    listed: list[JsonValue] = []
    room = _SHOWN_CHARACTERS
    for file in outcome.files:
        text = as_text(file.content) if len(file.content) <= min(room, _FILE_CHARACTERS) else None
        room -= len(text or "")
        listed.append({"path": one_line(f"{folder}/{file.path}", 500), "text": text})
    return {"text": clip(outcome.text, _MESSAGE_CHARACTERS), "files": listed}


def _write_eval(folder: Path, task: EvalTask, subject: SkillUnderTest, pairs: Sequence[_Pair]) -> None:
    metadata = workspace.Metadata(
        eval_id=task.id,
        eval_name=task.name,
        prompt=task.prompt,
        skill_name=subject.name,
        skill_path=str(subject.skill.folder),
    )
    documents.write(folder / "eval_metadata.json", {**metadata.model_dump(), "assertions": task.checks})
    comparisons = []
    for pair in (pair for pair in pairs if pair.runs[0].task is task and pair.verdict.reply):
        preference = roles.Preference.model_validate(pair.verdict.reply)
        names = {letter: run.configuration for letter, run in zip("ab", pair.runs, strict=True)}
        reason = f"A is {names['a']}, and B is {names['b']}. {preference.reason}"
        winner = names.get(preference.winner, "tie")
        comparisons.append(workspace.Comparison(run_number=pair.runs[0].number, winner=winner, reason=reason))
    if comparisons:
        documents.write(folder / "comparisons.json", comparisons)


def _write_run(folder: Path, run: _Run, judge: str) -> None:
    outcome, trial = run.outcome, run.trial
    ungraded = f"the grader gave no answer: {run.grades.error}" if run.grades and run.grades.error else None
    timing = workspace.Timing(
        total_tokens=outcome.usage.tokens,
        duration_ms=round(1000 * outcome.seconds),
        total_duration_seconds=round(outcome.seconds, 3),
        skill_loaded=None if run.configuration == "without_skill" else bool(outcome.loaded_at(trial.skill)),
        model=trial.model,
        error=outcome.error or ungraded,
    )
    documents.write(folder / "timing.json", {**timing.model_dump(), "cost": outcome.usage.known_cost})
    if outcome.error:
        return
    for file in outcome.files:
        file.write(folder / "outputs")
    left_out = "".join(f"\n\n(Not kept, as a link or over the limit: {name})" for name in outcome.left_out)
    taken = {file.path.partition("/")[0].lower() for file in outcome.files}
    name = "response.md"
    while name in taken:
        name = f"_{name}"
    files.write_text(folder / "outputs" / name, outcome.text + left_out + "\n")
    files.write_text(folder / "transcript.md", outcome.transcript + "\n")
    if run.grades and run.grades.reply:
        documents.write(folder / "grading.json", _grading_file(run, run.grades, judge))


def _grading_file(run: _Run, grades: EvalOutcome, judge: str) -> dict[str, object]:
    reply, outcome = roles.Grades.model_validate(grades.reply), run.outcome
    expectations = [
        workspace.Expectation(text=text, passed=grade.passed, evidence=grade.evidence)
        for text, grade in zip(
            run.task.checks, sorted(reply.expectations, key=lambda g: g.number), strict=True
        )
    ]
    return {
        "version": VERSION,
        "model": judge,
        "expectations": expectations,
        "summary": workspace.Grading(expectations=expectations).totals,
        "execution_metrics": {
            "tool_calls": Counter(call.tool for call in outcome.calls),
            "total_tool_calls": len(outcome.calls),
            "errors_encountered": outcome.failed_calls,
            "output_chars": len(outcome.text)
            + sum(len(as_text(file.content) or "") for file in outcome.files),
            "transcript_chars": len(outcome.transcript),
        },
        "timing": {"total_duration_seconds": round(outcome.seconds, 3)},
        "claims": reply.claims,
        "eval_feedback": {"suggestions": [{"reason": each} for each in reply.weak_expectations]},
    }
