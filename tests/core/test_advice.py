"""A command that we print must be safe to paste into a shell as it is."""

import re
import subprocess

import pytest

from orchestrator.core import guidance
from orchestrator.core.advice import Wording
from orchestrator.core.events import Question
from orchestrator.core.task_machine import Stage
from tests.simulation import Simulation, planned_task


def pasted(next_action, folder):
    """What a shell runs for each command in the advice, with `orchestrate` printing its arguments."""
    commands = re.findall(r"`(.*?)`", Wording().sentence(next_action))
    script = "\n".join(("""orchestrate() { printf '[%s]' "$@"; echo; }""", *commands))
    done = subprocess.run(["sh", "-c", script], cwd=folder, capture_output=True, text=True)
    assert not done.stderr and not list(folder.iterdir())
    return done.stdout.splitlines()


@pytest.mark.parametrize(
    ("kind", "choices", "expected"),
    [
        ("finish", ("merge", "keep"), ["[finish][merge]", "[finish][keep]", "[revise][NOTE]"]),
        ("consent", ("yes", "no"), ["[answer][yes]", "[answer][no]", "[next]"]),
        ("question", (), ["[answer][YOUR ANSWER]", "[next]"]),
    ],
)
def test_each_choice_is_a_command_of_its_own(tmp_path, kind, choices, expected):
    question = Question(key="q", kind=kind, text="Well?", choices=choices)
    assert pasted(guidance.how_to_answer(question), tmp_path) == expected


def test_a_tasks_id_stays_one_argument(tmp_path):
    name = "a b;$(touch c)>d"
    progress = Simulation([planned_task(name)]).progress
    progress.tasks[name].stage = Stage.BLOCKED
    assert pasted(guidance.next_action(progress), tmp_path) == [
        f"[retry][{name}][--note][HINT]",
        f"[skip][{name}]",
        "[next]",
        f"[log][{name}]",
    ]


def test_words_that_only_resemble_a_placeholder_are_taken():
    for command, text in (("answer", "NOTE"), ("revise", "NOTE the date"), ("start", "Idea"), ("sync", "")):
        guidance.refuse_placeholder(command, text)
