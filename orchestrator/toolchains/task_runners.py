"""Read Makefiles, justfiles and Taskfiles far enough to see which commands a target runs."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from orchestrator.toolchains import shell
from orchestrator.toolchains.files import Folder, items, strings, table
from orchestrator.toolchains.model import DeclaredScript, Script, TaskRunner, Words

_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_JUSTFILES = ("justfile", "Justfile", ".justfile")
_TASKFILES = ("Taskfile.yml", "Taskfile.yaml", "taskfile.yml", "taskfile.yaml")
_MAKE_DEFAULTS = {"MAKE": "make", "CC": "cc", "CXX": "c++", "AR": "ar", "RM": "rm -f", "CURDIR": "."}
_MAX_EXPANSIONS = 6
_MAX_EXPANDED_LENGTH = 20_000
_UNKNOWN = "$UNKNOWN"
"""Stands for a value that only the runner can work out. A command that holds it cannot run on its own."""


@dataclass
class _Rule:
    """A Make target or a just recipe."""

    prerequisites: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)


@dataclass
class _Rules:
    """What one Makefile or justfile defines."""

    rules: dict[str, _Rule] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    exported: list[str] = field(default_factory=list)


def _script_text(exports: Mapping[str, str], calls: Sequence[str], lines: Sequence[str]) -> str:
    """Each line runs in a shell of its own. One that starts with `-` may fail, so it checks nothing."""
    commands = []
    for line in lines:
        command = line.lstrip("@+- \t")
        may_fail = "-" in line.removesuffix(command)
        commands.append(f"({command}\n) || true" if may_fail else f"({command}\n)")
    assignments = [f'export {name}="{value}"' for name, value in exports.items()]
    return "\n".join((*assignments, *calls, *commands))


@lru_cache(maxsize=16)
def _parse_makefile(text: str) -> _Rules:
    found = _Rules(variables=dict(_MAKE_DEFAULTS))
    current: list[_Rule] = []
    for line in text.replace("\\\n", " ").split("\n"):
        plain = line.partition("#")[0].strip()
        if line.startswith("\t"):
            for rule in current:
                rule.lines.append(line[1:])
        elif setting := re.fullmatch(r"(export |override )?\s*([\w.-]+)\s*(:*|\?|\+|!)=\s*(.*)", plain):
            prefix, name, operator, value = setting.groups()
            if operator == "+":
                value = f"{found.variables.get(name, '')} {value}"
            if operator != "?" or name not in found.variables:
                found.variables[name] = _UNKNOWN if operator == "!" else value
            if prefix == "export ":
                found.exported.append(name)
        elif header := re.fullmatch(r"([^:=]+)::?([^=;]*)(?:;(.*))?", plain):
            current = [
                found.rules.setdefault(name, _Rule()) for name in _expand(header[1], found.variables).split()
            ]
            for rule in current:
                rule.prerequisites += _expand(header[2], found.variables).split()
                rule.lines += filter(None, [header[3]])
    return found


def _expand(text: str, variables: Mapping[str, str]) -> str:
    """Replace Make's variables. `$(shell ...)` becomes the shell's own substitution, so that it is followed too."""

    def value(reference: re.Match[str]) -> str:
        name = reference[1] or reference[2] or ""
        if name.startswith("shell "):
            return f"`{name.removeprefix('shell ')}`"
        return variables.get(name, "") if re.fullmatch(r"[\w.-]+", name) else _UNKNOWN

    for _ in range(_MAX_EXPANSIONS):
        text = re.sub(
            r"\$\(((?:[^()]|(?<!\$)\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))*)\)|\$\{([^{}]*)\}",
            value,
            text.replace("$$", "\0"),
        )
        if len(text) > _MAX_EXPANDED_LENGTH:
            return _UNKNOWN
    return text.replace("\0", "$")


def _makefile(folder: Folder) -> tuple[str, _Rules]:
    name = folder.first(*_MAKEFILES) or ""
    included = re.findall(r"(?m)^-?include +(\S+)", folder.text(name))
    return name, _parse_makefile("\n".join(map(folder.text, (name, *included))))


def _declared_by_make(folder: Folder) -> Iterator[DeclaredScript]:
    name, makefile = _makefile(folder)
    for target in makefile.rules:
        if re.fullmatch(r"\w[\w-]*", target):
            yield DeclaredScript(target, f"make {target}", name)


def _called_by_make(folder: Folder, words: Words) -> Sequence[Script] | None:
    if words[0] not in ("make", "gmake") or "-f" in words:
        return None
    places = shell.option_values(words, "-C", "--directory")
    folder = folder.at(places[0]) if places else folder
    name, makefile = _makefile(folder)
    operands = [word for word in words[1:] if not re.match(r"-|\d+$", word) and word not in places]
    overrides = dict(word.split("=", 1) for word in operands if "=" in word)
    default = [target for target in makefile.rules if not re.match(r"\.|.*%", target)][:1]
    targets = [word for word in operands if "=" not in word] or default
    if not all(target in makefile.rules for target in targets):
        return None
    scripts = []
    for target in targets:
        rule, variables = makefile.rules[target], makefile.variables | overrides
        # Make builds the other prerequisites by pattern rules, which compile a file and publish nothing.
        calls = [f"make {shlex.quote(each)}" for each in rule.prerequisites if each in makefile.rules]
        lines = [re.sub(r"\$[@<^*]", f"./{_UNKNOWN}", _expand(line, variables)) for line in rule.lines]
        if any(
            each not in makefile.rules and not folder.has(each) and each != "|" for each in rule.prerequisites
        ):
            lines.insert(0, f"cc {_UNKNOWN}")
        exports = {each: _expand(variables[each], variables) for each in makefile.exported}
        scripts.append(Script(target, folder, _script_text(exports, calls, lines), folder.join(name)))
    return scripts


@lru_cache(maxsize=16)
def _parse_justfile(text: str) -> _Rules:
    found, current = _Rules(), _Rule()
    for line in text.replace("\\\n", " ").split("\n"):
        if line.startswith((" ", "\t")):
            current.lines.append(line.strip())
        elif setting := re.fullmatch(r"""(export )?([\w-]+)\s*:=\s*(?:(["'])([^"']*)\3\s*|.*)""", line):
            found.variables[setting[2]] = _UNKNOWN if setting[4] is None else setting[4]
            found.exported += [setting[2]] if setting[1] else []
        elif header := re.fullmatch(r"@?([\w-]+)([^:]*):(?!=)([^#]*).*", line):
            current = found.rules.setdefault(header[1], _Rule(re.findall(r"[\w-]+", header[3])))
            for name, _, default in re.findall(r"""([\w-]+)(?:=(["'])(.*?)\2)?""", header[2]):
                found.variables.setdefault(name, default)
    return found


def _declared_by_just(folder: Folder) -> Iterator[DeclaredScript]:
    name = folder.first(*_JUSTFILES) or ""
    return (
        DeclaredScript(recipe, f"just {recipe}", name) for recipe in _parse_justfile(folder.text(name)).rules
    )


def _called_by_just(folder: Folder, words: Words) -> Sequence[Script] | None:
    if words[0] != "just":
        return None
    name = folder.first(*_JUSTFILES) or ""
    justfile = _parse_justfile(folder.text(name))
    scripts = []
    for recipe in words[1:] or list(justfile.rules)[:1]:
        if rule := justfile.rules.get(recipe):
            calls = [f"just {each}" for each in rule.prerequisites if each in justfile.rules]
            lines = [_fill_braces(line, justfile.variables) for line in rule.lines if line]
            if lines and lines[0].startswith("#!"):
                lines = ["\n".join(lines[1:])] if lines[0].endswith("sh") else [_UNKNOWN]
            text = _script_text({each: justfile.variables[each] for each in justfile.exported}, calls, lines)
            is_missing = not folder.tree.host.has_program("just")
            scripts.append(Script(recipe, folder, text, folder.join(name), must_split=is_missing))
    return scripts


def _fill_braces(text: str, variables: Mapping[str, Any]) -> str:
    def value(reference: re.Match[str]) -> str:
        found = variables.get(reference[1].strip(" ."))
        return found if isinstance(found, str) else _UNKNOWN

    return re.sub(r"\{\{([^{}]*)\}\}", value, text)


def _declared_by_task(folder: Folder) -> Iterator[DeclaredScript]:
    name = folder.first(*_TASKFILES) or ""
    tasks = table(folder.yaml(name), "tasks") if name else {}
    return (DeclaredScript(task, f"task {shlex.quote(task)}", name) for task in tasks)


def _called_by_task(folder: Folder, words: Words) -> Sequence[Script] | None:
    name = folder.first(*_TASKFILES)
    if words[0] != "task" or not name:
        return None
    taskfile = folder.yaml(name)
    scripts = []
    for called in words[1:] or ["default"]:
        if task := table(taskfile, "tasks").get(called):
            variables = {"CLI_ARGS": "", **table(taskfile, "vars"), **table(task, "vars")}
            steps = items(task, "cmds") + items(task, "cmd") if isinstance(task, dict) else items(task)
            needed = [each for step in items(task, "deps") for each in strings(step) + strings(step, "task")]
            lines = [f"task {each}" for each in needed]
            for step in steps:
                lines += [f"task {each}" for each in strings(step, "task")]
                commands = strings(step) + strings(step, "cmd") + strings(step, "defer")
                place = "".join(f"cd {shlex.quote(each)} && " for each in strings(task, "dir"))
                lines += [_fill_braces(place + command, variables) for command in commands]
            environment = {**table(taskfile, "env"), **table(task, "env")}
            exports = {
                each: text if isinstance(text, str) else _UNKNOWN for each, text in environment.items()
            }
            is_missing = not folder.tree.host.has_program("task")
            text = _script_text(exports, [], lines)
            scripts.append(Script(called, folder, text, folder.join(name), must_split=is_missing))
    return scripts


MAKE = TaskRunner(_declared_by_make, _called_by_make)
JUST = TaskRunner(_declared_by_just, _called_by_just)
TASK = TaskRunner(_declared_by_task, _called_by_task)
