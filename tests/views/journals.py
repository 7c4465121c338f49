"""Journals that the real scheduler writes on a simulated clock, for runs too long to perform."""

import subprocess
import sys
from contextlib import contextmanager

from orchestrator.core import events, steps
from orchestrator.core.dispatch import Dispatch, Usage
from orchestrator.core.scheduler import Capacity
from orchestrator.core.work import Finding
from orchestrator.system import locks
from orchestrator.system.journal import Journal
from orchestrator.system.project import locate
from orchestrator.views.history import History
from tests.simulation import PASSED, Simulation, planned_task

HOSTILE = "\x1b[31m\x1b]0;x\x07\u202e[red]<img src=x onerror=alert(1)>\"'</pre></style>{{ 7*7 }}"
CAPACITY = Capacity(agents=4, checks=4)
SECONDS = {"implement": 60, "review": 20, "verify": 5}
ROLES = {
    "implement": "implementer",
    "resolve": "resolver",
    "review": "reviewer",
    "tryout": "tester",
    "judge": "judge",
}


def task(name, *needs, title=None, requirements=()):
    made, title = planned_task(name, *needs), title or f"Title {name}"
    member = made.members[0].replace(title=title, requirements=requirements)
    return made.replace(title=title, members=(member,))


def many(number):
    """Ten chains, with edges between them."""
    return [task(str(n), *(str(m) for m in (n - 10, n - 23) if m > 0)) for n in range(1, number + 1)]


def finding(title, severity="important", **more):
    return steps.Reviewed(spec="pass", findings=(Finding(severity=severity, title=title, **more),))


class Recorded(Simulation):
    """Every dispatch costs a cent and 1,000 tokens, but on an `unpriced` model."""

    def __init__(self, folder, tasks, baseline=PASSED, unpriced=()):
        subprocess.run(["git", "init", "--quiet", str(folder)], check=True)
        self.project = locate(str(folder))
        self.journal = Journal(self.project.record("journal.db"))
        self.now, self.unpriced, self._ends = 1_700_000_000.0, unpriced, {}
        super().__init__(tasks, baseline)

    def record(self, event):
        super().record(event)
        query = "INSERT INTO events (cycle, at, body) VALUES ('c', ?, ?)"
        self.journal._run(query, self.now, event.to_json())
        if isinstance(event, events.Started):
            self._ends[event.step.key] = self.now + SECONDS.get(event.step.type, 0)
            self.dispatch(event.step)

    def dispatch(self, step, **fields):
        if isinstance(step, steps.AgentStep):
            known = {"key": step.key, "role": ROLES[step.type], "task": step.task, "model": step.model}
            self.journal.save("c", Dispatch(**known, started=self.now, **fields))

    def finish(self, step, outcome=None):
        self.now = max(self.now, self._ends[step.key])
        unpriced = getattr(step, "model", None) in self.unpriced
        usage = Usage(cost=0 if unpriced else 0.01, input=1000, unpriced=unpriced)
        self.dispatch(step, ended=self.now, usage=usage, reply={})
        super().finish(step, outcome)

    def play(self, outcome=lambda step: None, until=lambda: False, capacity=CAPACITY):
        self.start_due(capacity)
        while self.progress.running and not until():
            step = self.progress.running[min(self.progress.running, key=self._ends.get)]
            self.finish(step, outcome(step))
            self.start_due(capacity)
        return self

    def step_of(self, name):
        return self.progress.state_of(name).running

    def view(self):
        return History(self.project)

    @contextmanager
    def running(self):
        with locks.sole_writer(self.project.record("lock")):
            yield


def command(*args):
    return [sys.executable, "-m", "orchestrator", *map(str, args)]
