"""A skill's task evals: `evals/evals.json`, and the files that they name."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import AliasChoices, BeforeValidator, Field

from orchestrator.core.errors import Refused
from orchestrator.core.text import one_line, slug
from orchestrator.evals import documents, subject
from orchestrator.evals.documents import MaybeText, Record, Text
from orchestrator.evals.jobs import EvalFile
from orchestrator.system.files import MEGABYTE, is_inside

TASK_LIMIT = 1000
_FORM = 'It should hold {"evals": [{"id": 1, "prompt": "…", "expectations": ["…"]}]}.'


def _sentence(value: object) -> object:
    """Some files give each expectation as an object."""
    if isinstance(value, dict):
        return next((value[key] for key in ("text", "description", "check", "name") if key in value), value)
    return value


class EvalTask(Record):
    """A prompt for the agent, with the expectations that its work is graded on."""

    id: int | str | None = None
    name: MaybeText = Field(default="", validation_alias=AliasChoices("name", "eval_name"))
    prompt: Text
    expected_output: MaybeText = ""
    files: list[str] | None = None
    expectations: list[Annotated[Text, BeforeValidator(_sentence)]] = Field(default=[], max_length=100)
    assertions: list[Annotated[Text, BeforeValidator(_sentence)]] = Field(default=[], max_length=100)

    @property
    def folder_name(self) -> str:
        return f"eval-{slug(str(self.id), 'unnamed')}"

    @property
    def checks(self) -> list[str]:
        """What the work is graded on: the expectations or, if there are none, the expected output."""
        expected = self.expected_output.strip()
        listed = list(dict.fromkeys([*self.expectations, *self.assertions]))
        return [expected] if expected and not listed else listed


class _TaskFile(Record):
    evals: list[EvalTask] = Field(min_length=1, max_length=TASK_LIMIT)


def read(path: Path) -> list[EvalTask]:
    if not path.exists():
        raise Refused(f"There are no task evals at {path}. Write that file. {_FORM}")
    data = documents.load(path)
    listed = documents.check(
        {"evals": data} if isinstance(data, list) else data, _TaskFile, path, _FORM
    ).evals
    tasks: dict[str, EvalTask] = {}
    for number, task in enumerate(listed, 1):
        task = task.model_copy(update={"id": number}) if task.id is None else task
        if tasks.setdefault(task.folder_name, task) is not task:
            raise Refused(f"{path}: eval {number} has the id of an earlier one. Give each its own number.")
        if not task.checks:
            raise Refused(f"{path}: eval {number} has no `expectations` to grade. Add at least one.")
    return list(tasks.values())


def inputs(task: EvalTask, roots: list[Path]) -> list[EvalFile]:
    """The task's input files. Each is looked for under `roots`, and keeps the path that the eval gives it."""
    found: list[EvalFile] = []
    for given in task.files or ():
        name = os.path.normpath(given.replace("\\", "/"))
        where = f"Eval {task.id} names the file {one_line(given)}"
        outside = "\0" in name or name.partition("/")[0] in ("", ".", "..")
        root = None if outside else next((r for r in roots if (r / name).exists()), None)
        if outside or (root and not is_inside(root / name, root)):
            raise Refused(f"{where}, which lies outside the skill. Copy it in, and give its relative path.")
        if not root:
            raise Refused(f"{where}, which is not in {roots[0]}. Add it, or correct the path.")
        found += subject.gather(root / name, under=name)
    if sum(len(file.content) for file in found) > subject.BUNDLE_BYTES:
        limit = subject.BUNDLE_BYTES // MEGABYTE
        raise Refused(f"The files of eval {task.id} are over the limit of {limit} MB. Use smaller ones.")
    return found
