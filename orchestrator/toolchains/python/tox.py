"""Read tox's environments. Their commands run in our `.venv`, so that tox builds no environment of its own."""

import configparser
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from orchestrator.toolchains import shell
from orchestrator.toolchains.files import Folder, items, string, strings, table
from orchestrator.toolchains.model import DeclaredScript, Script, TaskRunner, Words

_PYTHON_ENVIRONMENT = r"(py|pypy)?[\d.]*t?(-.*)?|.*\$.*"
_FIXED = {
    "envtmpdir": ".tox",
    "env_tmp_dir": ".tox",
    "toxinidir": ".",
    "tox_root": ".",
    "envpython": "python",
    "env_python": "python",
    "/": "/",
    ":": ":",
}
_MAX_SUBSTITUTIONS = 5


@dataclass(frozen=True)
class _Environment:
    """What one tox environment installs and runs."""

    origin: str
    install: list[str]
    """Arguments for `pip install`."""
    lines: list[str]


def _load_ini(text: str) -> dict[str, Any]:
    parser = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes=("#",))
    try:
        parser.read_string(text.replace("\\\n", " "))
    except configparser.Error as error:
        raise ValueError(str(error)) from error
    return {name: dict(parser[name]) for name in parser.sections()}


def _ini(folder: Folder) -> tuple[str, dict[str, Any]]:
    name = folder.first("tox.ini", "setup.cfg") or ""
    return name, folder.parsed(name, _load_ini)


def _toml(folder: Folder) -> tuple[str, dict[str, Any]]:
    if folder.has("tox.toml"):
        return "tox.toml", folder.toml("tox.toml")
    return "pyproject.toml", table(folder.toml("pyproject.toml"), "tool", "tox")


def _substituted(text: str, sections: dict[str, Any]) -> str:
    def value(reference: re.Match[str]) -> str:
        name = reference[1]
        if other := re.fullmatch(r"\[(.+)\](\w+)", name):
            return string(sections, other[1], other[2])
        if default := re.fullmatch(r"(?:posargs|env:\w+|tty:[^:]*)(?::(.*))?", name, re.DOTALL):
            return default[1] or ""
        return _FIXED.get(name, "$UNKNOWN")

    for _ in range(_MAX_SUBSTITUTIONS):
        text = re.sub(r"\{(?![^{}]*\}[\w.,{}-]*: )([^{}]*)\}", value, text[:20_000])
    return text.replace("[]", "")


def _ini_environment(folder: Folder, name: str) -> _Environment | None:
    origin, sections = _ini(folder)
    # A section such as `[testenv:{lint,format}]` serves several environments.
    own = [each for each in sections if each.startswith("testenv:") and name in re.split(r"[:{},]", each)]
    if not own and "testenv" not in sections:
        return None
    settings = table(sections, "testenv") | table(sections, *own[:1]) if own else table(sections, "testenv")
    factors = set(name.split("-"))

    def lines(*keys: str) -> Iterator[str]:
        text = _substituted("\n".join(each for key in keys for each in strings(settings, key)), sections)
        for line in filter(None, map(str.strip, text.split("\n"))):
            condition = re.match(r"([\w!,.{}-]+): +(.*)", line)
            if not condition:
                yield line
            elif any(_holds(each, factors) for each in re.sub(r"\{.*?\}", "x", condition[1]).split(",")):
                yield condition[2]

    install = [word for line in lines("deps") for word in _requirement_words(line)]
    install += [f".[{extra}]" for extra in lines("extras")]
    install += [f"--group={group}" for line in lines("dependency_groups") for group in line.split(",")]
    variables = (line.partition("=") for line in lines("setenv", "set_env"))
    exports = [
        f"export {key.strip()}={shlex.quote(text.strip())}"
        for key, equals, text in variables
        if equals and "$" not in text
    ]
    moves = [f"cd {shlex.quote(place)}" for place in lines("changedir", "change_dir") if "$" not in place]
    commands = [line for line in lines("commands") if not line.startswith("- ")]
    return _Environment(origin, install, [*exports, *moves, *commands])


def _holds(condition: str, factors: set[str]) -> bool:
    return all((each.lstrip("!") in factors) != each.startswith("!") for each in condition.split("-"))


def _requirement_words(line: str) -> list[str]:
    option = re.fullmatch(r"(-[rce]) *(.+)", line)
    return list(option.groups()) if option else [line]


def _toml_environment(folder: Folder, name: str) -> _Environment | None:
    origin, tox = _toml(folder)
    settings = table(tox, "env_run_base") | table(tox, "env", name)
    if not settings:
        return None
    install = [word for line in strings(settings, "deps") for word in _requirement_words(line)]
    install += [f".[{extra}]" for extra in strings(settings, "extras")]
    install += [f"--group={group}" for group in strings(settings, "dependency_groups")]
    lines = []
    for command in items(settings, "commands"):
        words = (word for part in items(command) for word in strings(part) + strings(part, "default"))
        lines.append(shlex.join(filter(None, (_substituted(word, {}) for word in words))))
    return _Environment(origin, install, lines)


def _environment(folder: Folder, name: str) -> _Environment | None:
    name = "py" if re.fullmatch(_PYTHON_ENVIRONMENT, name) else name
    return _ini_environment(folder, name) or _toml_environment(folder, name)


def _names(folder: Folder) -> list[str]:
    sections = (each.removeprefix("testenv:") for each in _ini(folder)[1] if each.startswith("testenv:"))
    return [name for name in (*sections, *table(_toml(folder)[1], "env")) if re.fullmatch(r"[\w-]+", name)]


def test_installs(folder: Folder) -> Iterator[Words]:
    """The arguments for `pip install` that give the tests what tox would."""
    for name in ("py", *(each for each in _names(folder) if re.fullmatch(r"tests?|unit", each))):
        if environment := _environment(folder, name):
            yield environment.install


def _declared(folder: Folder) -> Iterator[DeclaredScript]:
    if environment := _environment(folder, "py"):
        yield DeclaredScript("test", "tox -e py", environment.origin)
        for name in _names(folder):
            yield DeclaredScript(name, f"tox -e {name}", environment.origin)


def _called(folder: Folder, words: Words) -> Sequence[Script] | None:
    if words[0] != "tox" or "--notest" in words:
        return None
    values = [*shell.option_values(words, "-e"), *(word[2:] for word in words if re.match(r"-e\w", word))]
    scripts = []
    for name in [name for value in values for name in value.split(",")] or ["py"]:
        if environment := _environment(folder, name):
            packages = tuple(_named_packages(folder, environment.install))
            label = "test" if re.fullmatch(_PYTHON_ENVIRONMENT, name) else name
            text = "\n".join(environment.lines)
            scripts.append(
                Script(label, folder, text, folder.join(environment.origin), packages, must_split=True)
            )
    return scripts


def _named_packages(folder: Folder, install: Words) -> Iterator[str]:
    for previous, word in pairwise(("", *install)):
        if previous == "-r":
            yield from re.findall(r"(?m)^\w[\w.-]*(?:[=<>~!]=?[\w.*]+)?", folder.text(word))
        elif word.startswith("--group="):
            yield from strings(folder.toml("pyproject.toml"), "dependency-groups", word.partition("=")[2])
        elif word[:1].isalpha() and not previous.startswith("-") and not re.search(r"[$/]", word):
            yield word


TOX = TaskRunner(_declared, _called)
