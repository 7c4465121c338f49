"""The tester uses the finished branch as its user would, and we check its account against what we saw it run."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from orchestrator.agents.replies import ReportedTry
from orchestrator.agents.roles import TESTER
from orchestrator.agents.supervisor import AgentFailure
from orchestrator.core import tryouts
from orchestrator.core.dispatch import CommandRun
from orchestrator.core.steps import TriedOut, TriedRequirement, TryOut
from orchestrator.core.text import one_line, slug
from orchestrator.core.work import Commit
from orchestrator.pipeline.jobs import Job
from orchestrator.pipeline.steps import quoting, read_session
from orchestrator.pipeline.steps.context import StepContext
from orchestrator.plans import checks
from orchestrator.system import browser, files
from orchestrator.toolchains.registry import is_manifest

_MOST_QUOTED_CHARACTERS = 12_000
_MOST_SCREENSHOTS = 12
_SCREENSHOT_LIMIT = 2 * files.MEGABYTE
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"


def perform(context: StepContext, job: Job, step: TryOut) -> TriedOut:
    head, repository = step.work.head, context.repository
    requirements = list(checks.requirements(job.cycle.spec))
    to_try = requirements or [f"Task {name}" for name in job.cycle.task_ids]
    found_browser = browser.find()
    with context.throwaway_copy(job, head) as worktree:
        folder = worktree.scratch / f"screenshots-{step.key}"
        folder.mkdir(exist_ok=True)

        def message(_resumed: bool) -> str:
            return context.prompts.render(
                "tryout",
                cycle=job.cycle,
                task=None,
                step=step,
                requirements=requirements,
                plan_file=read_session.save(context, worktree, "plan", job.cycle.plan),
                files=_how_to_start(context, head),
                browser=found_browser,
                screenshots=folder,
            )

        readable = found_browser.folders if found_browser else ()
        verdict = context.ask(job, TESTER, worktree, message, readable=readable)
        images = _screenshots(folder, worktree.scratch)
    screenshots = repository.checkpoint(repository.tree_of(images), head, "Screenshots") if images else None
    if isinstance(verdict, AgentFailure):
        untested = tuple(confirmed((), (), to_try))
        return TriedOut(tried=untested, failure=one_line(verdict.reason), screenshots=screenshots)
    return TriedOut(
        spec=verdict.spec,
        findings=tuple(each.as_finding() for each in verdict.findings),
        tried=tuple(confirmed(verdict.tried, context.agents.commands_run(step.key), to_try)),
        screenshots=screenshots,
    )


def _how_to_start(context: StepContext, head: Commit) -> dict[str, str]:
    """The files at the top of the project that usually say how to start it: its manifests and README."""
    top = [path for path in context.repository.files(head.tree) if "/" not in path]
    manifests = [path for path in top if path == "Procfile" or is_manifest(path)]
    readmes = [path for path in top if path.lower().partition(".")[0] == "readme"]
    return quoting.files_that_fit(context, head, (*manifests, *readmes), _MOST_QUOTED_CHARACTERS)


def confirmed(
    reported: Sequence[ReportedTry], seen: Sequence[CommandRun], requirements: Sequence[str]
) -> Iterator[TriedRequirement]:
    """The tries of each requirement, the spec's first. One with no try that we saw run is `untested`."""
    by_key = {_key(form): name for name in requirements for form in (name, name.split()[-1])}
    tries: dict[str, list[TriedRequirement]] = {name: [] for name in requirements}
    for each in reported:
        run = None if each.result == "untested" else tryouts.run_of(each.command, seen)
        for label in each.requirement or ("",):
            name = by_key.get(_key(label)) or one_line(label, 80) or "Unnamed"
            counted = tries.setdefault(name, [])
            if run:
                counted.append(
                    TriedRequirement(
                        requirement=name,
                        result=each.result,
                        command=run.command,
                        output=run.output,
                        problem=one_line(each.problem, 1000),
                    )
                )
    for name, counted in tries.items():
        yield from counted or [TriedRequirement(requirement=name, result="untested")]


def _key(label: str) -> str:
    """The id that a label begins with, as in `R1: adding` or `Task 1: adding`."""
    joined = re.sub(r"(?i)^task\s+", "task", label.strip())
    return checks.requirement_key(re.split(r"[\s:,]", joined)[0].rstrip("."))


def _screenshots(folder: Path, scratch: Path) -> dict[str, bytes]:
    """The PNG files in the folder, by name. A link out of the tester's scratch folder is not followed."""
    images: dict[str, bytes] = {}
    for path in sorted(folder.glob("*.png")):
        is_usable = (
            files.is_inside(path, scratch) and path.is_file() and path.stat().st_size <= _SCREENSHOT_LIMIT
        )
        if (
            is_usable
            and len(images) < _MOST_SCREENSHOTS
            and (data := path.read_bytes()).startswith(_PNG_SIGNATURE)
        ):
            images[f"{len(images) + 1:02}-{slug(path.stem, 'page')}.png"] = data
    return images
