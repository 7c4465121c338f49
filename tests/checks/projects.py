"""A real repository whose checks really run, under the real scheduler. There is no OpenCode and no agent."""

import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack

from orchestrator.core import events, steps
from orchestrator.core.config import Config
from orchestrator.core.progress import Progress
from orchestrator.core.scheduler import Capacity, decide
from orchestrator.core.stated_commands import stated_commands
from orchestrator.core.work import Stack
from orchestrator.pipeline.checks import baseline, doctor, verification
from orchestrator.system.git.repository import Repository
from orchestrator.system.project import locate
from tests.simulation import MODELS, planned_task

UNITTEST = f"{sys.executable} -m unittest discover -s tests"


def cases(**bodies):
    """A unittest file with one test for each argument."""
    methods = "".join(f"    def test_{name}(self):\n        {body}\n\n" for name, body in bodies.items())
    return f"import unittest\n\n\nclass Case(unittest.TestCase):\n{methods}"


class Link(str):
    """Stands for a symbolic link to this target, among the files of an edit."""


class CheckedProject:
    def __init__(self, root):
        self.root, self._resources = root, ExitStack()
        self.reviews = []

    def begin(self, files, planned_verify=None, **settings):
        """Commit the files, prove the checks, and return the baseline."""
        for path, text in files.items():
            (self.root / path).parent.mkdir(parents=True, exist_ok=True)
            (self.root / path).write_text(text)
        subprocess.run(
            "git init -q && git add -A && git commit -qm Start", shell=True, cwd=self.root, check=True
        )
        self.repository, config = Repository(self.root), Config.model_validate(settings)
        self.machine = self._resources.enter_context(doctor.trial_machine(locate(str(self.root)), config))
        self.runner = self.machine.runner(threading.Event())
        self.start = self.repository.resolve("HEAD")
        self.commands = stated_commands(config, None).replace(planned_verify=planned_verify)
        self.baseline = baseline.prove(self.runner, self.start, self.commands)
        self.progress = Progress.of([events.Opened(id="c", title="Checked", state="executing")])
        self.progress.apply(events.CommandsFixed(commands=self.commands))
        self.progress.apply(events.Tested(tip=self.start, check=self.baseline))
        self.progress.apply(
            events.Began(branch="b", base_branch=None, fork=self.start, review_from=self.start)
        )
        return self.baseline

    def attempt(self, *rounds, accept=()):
        """One more task, whose implementer makes these edits in turn. Returns its state once they are used up."""
        name = str(len(self.progress.tasks) + 1)
        self.run({name: rounds}, accept)
        return self.progress.tasks[name]

    def run(self, edits, accept=(), jobs=1):
        """`edits` has each task's rounds. The reviewer passes everything, and accepts the names in `accept`."""
        progress, left = self.progress, {name: list(rounds) for name, rounds in edits.items()}
        tasks = (*(state.task for state in progress.tasks.values()), *map(planned_task, edits))
        progress.apply(events.PlanApproved(digest="", text="", tasks=tasks, commands=self.commands))
        while due := decide(progress, MODELS, Capacity(agents=jobs, checks=jobs)):
            outcomes = {}

            def perform(step, outcomes=outcomes):
                outcomes[step.key] = self._perform(step, left, accept)

            threads = [threading.Thread(target=perform, args=[step]) for step in due]
            for step, thread in zip(due, threads, strict=True):
                progress.apply(events.Started(step=step))
                thread.start()
            for step, thread in zip(due, threads, strict=True):
                thread.join()
                outcome = outcomes[step.key]
                done = (
                    events.Finished(key=step.key, outcome=outcome)
                    if outcome
                    else events.Skipped(task=step.task)
                )
                progress.apply(done)

    def with_edit(self, tree, edit):
        entries = {
            path: None if text is None else self.repository.write_blob(text) for path, text in edit.items()
        }
        entries |= {
            path: ("120000", entries[path][1]) for path, text in edit.items() if isinstance(text, Link)
        }
        return self.repository.with_files(tree, entries)

    def fresh_clone(self, folder):
        shutil.rmtree(folder, ignore_errors=True)
        self.repository.keep("refs/heads/landed", self.progress.tip)
        subprocess.run(["git", "clone", "-q", "-b", "landed", self.root, folder], check=True)
        return folder

    def close(self):
        self._resources.close()

    def _perform(self, step, left, accept):
        repository = self.repository
        match step:
            case steps.Implement() if left[step.task]:
                is_first = isinstance(step.start, Stack)
                base = repository.build(step.start) if is_first else step.start.base
                tree = self.with_edit((base if is_first else step.start.head).tree, left[step.task].pop(0))
                return steps.Edited(work=repository.work(base, tree))
            case steps.Rebase():
                base = repository.build(step.onto)
                tree, conflicts = repository.rebase(step.work, base)
                return steps.Rebased(work=repository.work(base, tree), conflicts=conflicts)
            case steps.Verify():
                return verification.verify(repository, self.runner, step)
            case steps.Review():
                self.reviews.append(step)
                return steps.Reviewed(spec="pass", accepted=tuple(accept))
            case steps.Land():
                return steps.Landed(tip=step.work.head)
        return None


def fault(state):
    """The title and the detail of what stopped a task that did not land."""
    assert state.status != "landed"
    return "\n".join(f"{each.title}\n{each.detail}" for each in state.faults)
