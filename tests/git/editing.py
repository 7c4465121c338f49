"""The real steps, under the real scheduler, in a real repository. A Python function edits in each agent's place."""

import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

from orchestrator.agents.templates import Prompts
from orchestrator.core import events, ledger, steps
from orchestrator.core.config import Config
from orchestrator.core.progress import Progress
from orchestrator.core.scheduler import Capacity, decide
from orchestrator.core.stated_commands import stated_commands
from orchestrator.core.tasks import Task, TaskMember
from orchestrator.pipeline.checks import baseline
from orchestrator.pipeline.checks.machine import CheckMachine
from orchestrator.pipeline.jobs import CycleContext, Job
from orchestrator.pipeline.skill_chooser import SkillChooser
from orchestrator.pipeline.steps import registry
from orchestrator.pipeline.steps.context import StepContext
from orchestrator.system import run_folder
from orchestrator.system.copies import Copies
from orchestrator.system.git.repository import Repository
from orchestrator.system.git.worktree_pool import WorktreePool
from orchestrator.system.project import locate
from orchestrator.system.sandbox.runner import Sandbox
from tests.simulation import MODELS


class Stopped(Exception):
    """An agent raises this where the user would have stopped the run."""


def sh(folder, script):
    done = subprocess.run(["bash", "-ec", script], cwd=folder, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def task(name, brief="Do it.", title=None, **more):
    member = TaskMember(id=name, title=title or f"Part {name}", digest=f"{title or name} {brief}")
    fields = {"files": ("planned.txt",), "skills": ("none",), **more}
    return Task(id=name, title=member.title, members=(member,), brief=brief, **fields)


class EditedProject:
    def __init__(self, root):
        root.mkdir()
        self.root, self._resources = root, ExitStack()
        self.prompts, self.messages = {}, {}
        self.agent = None
        self.git("init -q")

    def sh(self, script):
        return sh(self.root, script)

    def git(self, arguments):
        return self.sh(f"git {arguments}")

    def begin(self, script="echo a > a.txt", **settings):
        """Commit what the script makes, and open a cycle on that."""
        self.sh(f"{script}\ngit add -A && git commit -q --no-verify -m Start")
        self.config = Config.model_validate(settings)
        self.commands = stated_commands(self.config, None)
        self.open()
        start = self.repository.resolve("HEAD")
        check = baseline.prove(self.context.checks, start, self.commands)
        self.progress = Progress.of(
            [
                events.Opened(id="c", title="Edits", state="executing"),
                events.CommandsFixed(commands=self.commands),
                events.Tested(tip=start, check=check),
                events.Began(branch="b", base_branch="main", fork=start, review_from=start),
            ]
        )

    def open(self):
        """As each new run does."""
        self._resources.close()
        folder, stop = self._resources.enter_context(run_folder.temporary()), threading.Event()
        self.repository = Repository(self.root)
        self.pool = WorktreePool(locate(str(self.root)), self.repository, folder, 16)
        copies, prompts = Copies(self.repository, self.config.copied), Prompts(self.root)
        sandbox = Sandbox(folder, self.config.sandbox, self.root)
        machine = CheckMachine(
            self.repository,
            self.pool,
            sandbox,
            copies,
            folder,
            self.config,
            lambda: self.repository.resolve("HEAD"),
        )
        self.context = StepContext(
            repository=self.repository,
            worktrees=machine.worktrees(stop),
            checks=machine.runner(stop),
            agents=self,
            prompts=prompts,
            skills=SkillChooser(prompts),
            mask=copies.mask,
            check_machine=lambda: None,
            late_notes=(),
        )

    def close(self):
        self._resources.close()

    def plan(self, *tasks):
        self.progress.apply(events.PlanApproved(digest="", text="", tasks=tasks, commands=self.commands))

    def run(self, agent, *tasks, jobs=4):
        """`agent` gets each implementer's and resolver's request. It returns a script, or one with reply fields."""
        self.agent, progress = agent, self.progress
        if tasks:
            self.plan(*tasks)
        capacity = Capacity(agents=jobs, checks=jobs)
        while due := list(progress.running.values()) or decide(progress, MODELS, capacity):
            for step in due:
                if step.key not in progress.running:
                    progress.apply(events.Started(step=step))
            with ThreadPoolExecutor() as threads:
                outcomes = list(threads.map(self._perform, due))
            for step, outcome in zip(due, outcomes, strict=True):
                progress.apply(events.Finished(key=step.key, outcome=outcome))
        return {name: (state.status, state.round) for name, state in progress.tasks.items()}

    def ask(self, request):
        self.prompts.setdefault((request.role.name, request.task), []).append(request.message(False))
        if not request.role.name.endswith(("implementer", "resolver")):
            return request.role.reply(spec="pass", findings=())
        action = self.agent(request) or ""
        script, reply = action if isinstance(action, tuple) else (action, {})
        sh(request.allowed_paths.directory, script)
        if reply.get("stop"):
            raise Stopped
        return request.role.reply.model_validate({"status": "done", "summary": "Done.", **reply})

    def in_sandbox(self, request, script):
        """As an agent's shell runs it, with the throwaway git folder."""
        worktree = SimpleNamespace(path=request.allowed_paths.directory, touched=lambda: None)
        done = self.context.worktrees.run(worktree, f"set -e; {script}")
        assert done.code == 0, done.output

    def used_shell(self, key):
        return False

    def notes_sent(self, key):
        return 0

    def landed(self):
        return set(self.repository.files(self.progress.tip.tree))

    def read(self, path):
        return self.git(f"show {self.progress.tip.commit}:{path}")

    def saved(self, name):
        """What a task left out, by REASON/PATH."""
        left_out = self.progress.tasks[name].implementation.left_out
        return self.repository.files(left_out.saved.tree) if left_out else {}

    def caveats(self):
        return "\n".join(line for lines in ledger.caveats(self.progress).values() for line in lines)

    def _perform(self, step):
        progress = self.progress
        if isinstance(step, steps.Land):
            self.messages[step.task] = step.message.partition("\n")[0]
            return steps.Landed(tip=self.repository.commit(step.work.head.tree, [step.tip], step.message))
        cycle = CycleContext(
            id="c",
            title="Edits",
            constraints="",
            commands=progress.checks.commands,
            review_from=progress.began.review_from,
            check_output=progress.tip_check.output_files,
        )
        return registry.perform(
            self.context, Job(step=step, task=progress.tasks[step.task].task, cycle=cycle)
        )
