"""Read nox sessions, and the scripts that Poe, PDM, Hatch and taskipy keep in `pyproject.toml`.

Their commands run in our `.venv`, so none of these runners has to be installed.
"""

import ast
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from orchestrator.toolchains import shell
from orchestrator.toolchains.files import Folder, items, string, strings, table
from orchestrator.toolchains.model import DeclaredScript, Script, TaskRunner, Words

_PYPROJECT = "pyproject.toml"
_NOXFILE = "noxfile.py"
_TEST_NAMES = ("test", "tests", "unit")

_STEP_KEYS = ("deps", "sequence", "composite")
_TABLES = {"poe": ("poe", "tasks"), "task": ("taskipy", "tasks"), "pdm run": ("pdm", "scripts")}


@lru_cache(maxsize=8)
def _sessions(noxfile: str) -> dict[str, dict[str, list[list[str]]]]:
    """By session: the arguments of each call to `run` and to `install`. The file is parsed, never run."""
    try:
        module = ast.parse(noxfile)
    except (SyntaxError, ValueError, RecursionError):
        return {}
    sessions = {}
    for function in (node for node in module.body if isinstance(node, ast.FunctionDef)):
        if any("session" in ast.unparse(decorator) for decorator in function.decorator_list):
            calls: dict[str, list[list[str]]] = {"run": [], "install": []}
            found = (node for node in ast.walk(function) if isinstance(node, ast.Call))
            for call in sorted(found, key=lambda call: call.lineno):
                if isinstance(call.func, ast.Attribute) and call.func.attr in calls:
                    calls[call.func.attr].append([word for each in call.args for word in _argument(each)])
            sessions[function.name] = calls
    return sessions


def _argument(node: ast.expr) -> list[str]:
    if isinstance(node, ast.Constant):
        return [str(node.value)]
    return [] if "posargs" in ast.unparse(node) else ["$UNKNOWN"]


def _declared_by_nox(folder: Folder) -> Iterator[DeclaredScript]:
    return (DeclaredScript(name, f"nox -s {name}", _NOXFILE) for name in _sessions(folder.text(_NOXFILE)))


def _called_by_nox(folder: Folder, words: Words) -> Sequence[Script] | None:
    if words[0] != "nox":
        return None
    sessions = _sessions(folder.text(_NOXFILE))
    asked = [
        re.split(r"-[\d$]|\(", each)[0]
        for each in shell.option_values(words, "-s", "-e", "--session", "--sessions")
    ]
    scripts = []
    for name in asked or _TEST_NAMES:
        if session := sessions.get(name):
            text = "\n".join(map(shlex.join, session["run"]))
            installed = (word for arguments in session["install"] for word in arguments)
            packages = tuple(word for word in installed if re.fullmatch(r"\w[^/]*(?<!\.txt)", word))
            scripts.append(Script(name, folder, text, folder.join(_NOXFILE), packages, must_split=True))
    return scripts


def _hatch_environments(folder: Folder) -> dict[str, Any]:
    return table(folder.toml("hatch.toml"), "envs") or table(folder.toml(_PYPROJECT), "tool", "hatch", "envs")


def _hatch_packages(environment: Any) -> list[str]:
    return strings(environment, "dependencies") + strings(environment, "extra-dependencies")


def test_installs(folder: Folder) -> Iterator[Words]:
    """The arguments for `pip install` that give the tests what nox or Hatch would."""
    for name in _TEST_NAMES:
        yield from _sessions(folder.text(_NOXFILE)).get(name, {}).get("install", [])
    for name in ("default", "hatch-test", *_TEST_NAMES):
        if environment := _hatch_environments(folder).get(name):
            yield [
                *_hatch_packages(environment),
                *(f".[{each}]" for each in strings(environment, "features")),
            ]


def _declared(folder: Folder) -> Iterator[DeclaredScript]:
    for runner, keys in _TABLES.items():
        for name in table(folder.toml(_PYPROJECT), "tool", *keys):
            yield DeclaredScript(name, f"{runner} {shlex.quote(name)}", _PYPROJECT)
    for environment, settings in _hatch_environments(folder).items():
        for name in table(settings, "scripts"):
            label = name if environment == "default" else f"{environment}:{name}"
            yield DeclaredScript(label, f"hatch run {shlex.quote(label)}", _PYPROJECT)


def _called(folder: Folder, words: Words) -> Sequence[Script] | None:
    if tuple(words[:2]) == ("hatch", "run"):
        return _called_by_hatch(folder, [word for word in words[2:] if not word.startswith("+")])
    runner = "pdm run" if words[0] == "pdm" else words[0]
    if runner not in _TABLES:
        return None
    is_run = tuple(words[:2]) == ("pdm", "run")
    operands = words[shell.first_operand(words, 2 if is_run else 1) :]
    task = table(folder.toml(_PYPROJECT), "tool", *_TABLES[runner]).get(shell.word_at(operands, 0))
    if task is None:
        return [Script("", folder, shlex.join(operands), "", must_split=True)] if is_run else None
    text = _with_default_arguments(_task_lines(task, runner, folder))
    arguments = shlex.join(operands[1:])
    return [Script(operands[0], folder, f"{text} {arguments}", folder.join(_PYPROJECT), must_split=True)]


def _with_default_arguments(lines: Iterable[str]) -> str:
    return re.sub(r"\{args(?::([^}]*))?\}", r"\1", "\n".join(lines))


def _task_lines(task: Any, runner: str, folder: Folder) -> Iterator[str]:
    names = table(folder.toml(_PYPROJECT), "tool", *_TABLES[runner])
    for name, value in table(task, "env").items():
        yield f"export {name}={shlex.quote(str(value))}"
    steps = task if isinstance(task, list) else [step for key in _STEP_KEYS for step in items(task, key)]
    for step in steps:
        for line in strings(step) + strings(step, "ref") + strings(step, "cmd") + strings(step, "shell"):
            is_reference = line.partition(" ")[0] in names and not table(step).keys() & {"cmd", "shell"}
            yield f"{runner} {line}" if is_reference else line
    if isinstance(task, str):
        yield task
    command = table(task).get("cmd")
    yield shlex.join(strings(command)) if isinstance(command, list) else " ".join(string(command).split())
    yield from strings(task, "shell")
    if table(task).keys() & {"call", "script"}:
        yield "$UNKNOWN"  # a Python function, which we cannot follow


def _called_by_hatch(folder: Folder, words: Words) -> Sequence[Script]:
    label = shell.word_at(words, 0)
    environment, _, name = label.rpartition(":")
    settings = _hatch_environments(folder).get(environment or "default")
    scripts = table(_hatch_environments(folder), "default", "scripts") | table(settings, "scripts")
    others, prefix = scripts.keys() - {name}, f"hatch run {environment or 'default'}:"
    lines = [prefix + line if line.partition(" ")[0] in others else line for line in strings(scripts, name)]
    text = _with_default_arguments(lines) or shlex.join([name, *words[1:]])
    packages = tuple(_hatch_packages(settings))
    return [Script(label, folder, text, folder.join(_PYPROJECT), packages, must_split=True)]


NOX = TaskRunner(_declared_by_nox, _called_by_nox)
PYPROJECT_TASKS = TaskRunner(_declared, _called)
