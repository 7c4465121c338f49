"""Work out what shell text would do, by following scripts and task runners to the programs that they run."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from orchestrator.toolchains import registry, script_names, shell
from orchestrator.toolchains.files import Folder
from orchestrator.toolchains.model import CHECK_ORDER, CheckKind, Effect, Script, Tool, Toolchain, Words

MAX_DEPTH = 12
"""How many scripts deep we follow. Anything deeper, as in a script that calls itself, is unknown."""
MAX_CALLS = 5000
"""How many commands we follow from one piece of text. The rest are unknown."""

_REWRITING_OPTION = (
    r"--(fix|fix-only|write|apply|in-place|auto-?correct\S*|update\S*|snapshot-update|bless)(=true)?"
)
_UNSUITABLE_OPTION = r"--(watch(All)?(=true)?|ui|pdb|inspect\S*|exit-zero)"
_PUBLISHING_TEXT = (
    r"\b(npm|yarn|cargo|poetry|uv)\W{1,5}publish|\b(git|docker|gem)\W{1,5}push|twine\W{1,5}upload"
)
_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|(\w+))")


@dataclass(frozen=True)
class ProgramCall:
    """One simple command, with what we know of its effect."""

    folder: Folder
    typed: shell.SimpleCommand
    command: shell.SimpleCommand
    """Without launchers such as `npx` or `python -m`."""
    replaced_words: int = 0
    """How many of the typed words are launchers that our set-up replaces."""
    must_split: bool = False
    """It cannot run as it was typed, so a script that holds it cannot run whole."""
    takes_arguments: bool = True
    """False if a launcher would keep an argument that we add from reaching the program."""
    packages: tuple[str, ...] = ()
    effect: Effect = "unknown"
    kind: CheckKind | None = None
    """What it checks. The project's own programs go by their name, or by that of the script that runs them."""
    tool: Tool | None = None
    toolchain: Toolchain | None = None
    scripts: tuple["FollowedScript", ...] = ()

    def walk(self) -> Iterator["ProgramCall"]:
        """This call, and every call inside the scripts that it runs."""
        yield self
        for followed in self.scripts:
            for line in followed.lines:
                yield from line.walk()


@dataclass(frozen=True)
class CommandLine:
    """One statement of a script, with the folder and variables that the statements before it left."""

    folder: Folder
    statement: shell.Statement
    calls: tuple[ProgramCall, ...]
    exports: tuple[str, ...]
    stands_alone: bool
    """Whether it would do the same outside its script."""

    def walk(self) -> Iterator[ProgramCall]:
        for call in self.calls:
            yield from call.walk()

    def programs(self) -> list[ProgramCall]:
        """The calls that run a program rather than another script."""
        return [call for call in self.walk() if not call.scripts]


@dataclass(frozen=True)
class FollowedScript:
    """A script that a call runs, and its lines."""

    script: Script
    kind: CheckKind | None
    lines: tuple[CommandLine, ...]


def follow(text: str, folder: Folder, kind: CheckKind | None = None) -> list[CommandLine]:
    """`kind` is what the text is known to check, going by its name or its place."""
    return list(_Follower().lines(text, _Scope(folder, kind)))


def programs(text: str, folder: Folder, kind: CheckKind | None = None) -> list[ProgramCall]:
    """The programs that the text runs, directly or through scripts."""
    return [call for line in follow(text, folder, kind) for call in line.programs()]


@dataclass(frozen=True)
class _Scope:
    """The state of the shell at one statement."""

    folder: Folder
    kind: CheckKind | None
    depth: int = 0
    assignments: tuple[str, ...] = ()
    exports: tuple[str, ...] = ()
    is_known: bool = True
    """False after a statement whose effect on the later ones we cannot reproduce."""

    def values(self) -> Mapping[str, str]:
        pairs = (shell.unquote(each).partition("=") for each in self.assignments)
        return {name: value for name, _, value in pairs if not re.search(r"[$`]", value)}


class _Follower:
    """Follows one piece of text, within `MAX_CALLS`."""

    def __init__(self) -> None:
        self._calls = 0

    def lines(self, text: str, scope: _Scope) -> Iterator[CommandLine]:
        for parsed in shell.parse(text):
            statement = _with_values(parsed, scope.values())
            if inner := _subshell_text(statement):
                yield from self._subshell_lines(inner, scope)
            elif changed := _changed_scope(statement, scope):
                scope = changed
            else:
                yield self._line(statement, scope)

    def _subshell_lines(self, text: str, scope: _Scope) -> Iterator[CommandLine]:
        if scope.depth < MAX_DEPTH:
            yield from self.lines(text, replace(scope, depth=scope.depth + 1))
        else:
            yield self._line(shell.parse(text)[0], scope)

    def _line(self, statement: shell.Statement, scope: _Scope) -> CommandLine:
        calls, here = [], scope
        is_condition = statement.operators & {"if", "while", "||"} and not statement.can_exit_with_failure
        for command in statement.commands:
            if command.words[:1] == ("cd",):
                here = _after_cd(command.words, here)
            elif command.spelled:
                call = self._call(command, here)
                only_decides = is_condition and call.tool is not None and call.effect == "own"
                calls.append(replace(call, effect="helper", kind=None) if only_decides else call)
        uses_variable = re.search(r"\$(?!\(|\{?PWD\b)[\w{@*<^]", " ".join((statement.text, *scope.exports)))
        stands_alone = scope.is_known and not uses_variable and "<<" not in statement.operators
        return CommandLine(scope.folder, statement, tuple(calls), scope.exports, stands_alone)

    def _call(self, typed: shell.SimpleCommand, scope: _Scope) -> ProgramCall:
        self._calls += 1
        call = _without_launchers(ProgramCall(scope.folder, typed, typed))
        words = _plain_words(call.command.words, scope.folder)
        if self._calls > MAX_CALLS or scope.depth >= MAX_DEPTH:
            return call
        if any(scope.folder.has(path) for path in typed.outputs):
            return replace(call, effect="rewrite")
        if tuple(words[1:]) in (("--version",), ("-version",), ("--help",)):
            return replace(call, effect="nothing")
        classified = _classified(call, words, scope.kind)
        if classified.tool and classified.effect in (*CHECK_ORDER, "publish"):
            return classified  # `./gradlew test` is a known check, although it is also a shell script
        for toolchain in registry.TOOLCHAINS:
            for runner in toolchain.task_runners:
                if scripts := runner.called(scope.folder, words):
                    if refused := _refused_by_option(words):
                        return replace(call, effect=refused)
                    followed = tuple(self._script(script, scope) for script in scripts)
                    must_split = call.must_split or any(script.must_split for script in scripts)
                    return replace(call, toolchain=toolchain, scripts=followed, must_split=must_split)
        return classified

    def _script(self, script: Script, scope: _Scope) -> FollowedScript:
        kind = script_names.kind_inside(script.name, scope.kind)
        lines = self.lines(script.text, _Scope(script.folder, kind, scope.depth + 1))
        return FollowedScript(script, kind, tuple(lines))


def _with_values(statement: shell.Statement, values: Mapping[str, str]) -> shell.Statement:
    text = _VARIABLE.sub(lambda found: values.get(found[1] or found[2], found[0]), statement.text)
    if text == statement.text:
        return statement
    reparsed = shell.parse(" " * statement.start + text)
    return replace(reparsed[0], is_verbatim=False) if len(reparsed) == 1 else statement


def _subshell_text(statement: shell.Statement) -> str | None:
    """The inside of `( ... )`, padded so that its words keep their positions."""
    text = statement.text
    if not (text.startswith("(") and text.endswith(")") and statement.commands and statement.is_verbatim):
        return None
    return " " * (statement.start + 1) + text[1:-1] if shell.is_balanced(text[1:-1]) else None


def _changed_scope(statement: shell.Statement, scope: _Scope) -> _Scope | None:
    """The scope after a `cd`, an `export` or an assignment. None for any other statement."""
    if len(statement.commands) != 1 or statement.operators:
        return None
    command = statement.commands[0]
    if not command.spelled and not command.outputs:
        return replace(scope, assignments=(*scope.assignments, *command.assignments))
    if command.words[:1] == ("export",):
        exported = tuple(filter(shell.is_assignment, command.spelled))
        return replace(scope, assignments=scope.assignments + exported, exports=scope.exports + exported)
    return _after_cd(command.words, scope) if command.words[:1] == ("cd",) else None


def _after_cd(words: Words, scope: _Scope) -> _Scope:
    target = words[-1]
    is_inside = len(words) > 1 and not re.match(r"[/~-]|.*\$", target)
    if not is_inside or scope.folder.join(target).startswith(".."):
        return replace(scope, is_known=False)
    return replace(scope, folder=scope.folder.at(target))


def _plain_words(words: Words, folder: Folder) -> tuple[str, ...]:
    """With `.venv/bin/ruff` and `ruff@1.0` shortened to `ruff`. A program that the project tracks keeps its path."""
    if re.search(r"(^|/)\.?bin/[^/]+$", words[0]) and not folder.has(words[0]):
        return (posixpath.basename(words[0]), *words[1:])
    return (re.sub(r"(?<=\w)@[\w.-]+$", "", words[0]), *words[1:])


def _without_launchers(call: ProgramCall) -> ProgramCall:
    for _ in range(MAX_DEPTH):
        words = _plain_words(call.command.words, call.folder)
        found = ((each, each.launcher(words)) for each in registry.TOOLCHAINS)
        toolchain, launcher = next((pair for pair in found if pair[1]), (None, None))
        if not launcher or launcher.length >= len(words):
            break
        command = call.command.without_first(launcher.length)
        call = replace(call, command=command, toolchain=toolchain, packages=call.packages + launcher.packages)
        if launcher.takes_options:
            call = replace(call, takes_arguments=False)
        if launcher.replace:
            call = replace(
                call, replaced_words=len(call.typed.spelled) - len(command.spelled), must_split=True
            )
    # The environment that such a path names is the owner's, and is not in our trees.
    names_environment = re.search(r"(^|/)\.?v?env/bin/", call.typed.words[0])
    return replace(call, must_split=True) if names_environment else call


def _classified(call: ProgramCall, words: Words, kind: CheckKind | None) -> ProgramCall:
    text = " ".join(words)
    for toolchain in registry.TOOLCHAINS:
        for tool in toolchain.tools:
            if re.match(rf"(?:{tool.starts or re.escape(tool.name)})(?: |$)", text):
                effect = _effect_of(tool, words, call.folder)
                if effect == "own":
                    return replace(call, tool=tool, effect="own" if kind else "helper", kind=kind)
                checked = next((each for each in CHECK_ORDER if each == effect), None)
                if checked == "build" and kind == "types":
                    checked = kind  # `tsc` under the name `typecheck`
                call = replace(call, must_split=call.must_split or tool.must_split)
                return replace(call, tool=tool, toolchain=toolchain, effect=effect, kind=checked)
    return _as_own_program(call, words, kind)


def _effect_of(tool: Tool, words: Words, folder: Folder) -> Effect:
    def has_option(pattern: str) -> bool:
        return any(re.fullmatch(pattern, word) for word in words[1:])

    if tool.changes_operands and any(folder.has(word) for word in words[1:][tool.changes_operands]):
        return "rewrite"
    if (tool.not_with and has_option(tool.not_with)) or (tool.only_with and not has_option(tool.only_with)):
        return "helper" if _names_only_build_output(words[1:], folder) else "rewrite"
    return (tool.effect in CHECK_ORDER and _refused_by_option(words)) or tool.effect


def _names_only_build_output(arguments: Words, folder: Folder) -> bool:
    """A build may well format what it has just written."""
    tops = {posixpath.normpath(word).partition("/")[0] for word in arguments if not word.startswith("-")}
    return bool(tops) and all(top in registry.BUILD_OUTPUT and not folder.has_folder(top) for top in tops)


def _refused_by_option(words: Words) -> Effect | None:
    if any(re.fullmatch(_REWRITING_OPTION, word) for word in words):
        return "rewrite"
    return "unsuitable" if any(re.fullmatch(_UNSUITABLE_OPTION, word) for word in words) else None


def _as_own_program(call: ProgramCall, words: Words, kind: CheckKind | None) -> ProgramCall:
    """A file of the project, or a development tool that it installs, is trusted only under a check's name."""
    folder = call.folder
    toolchain = next(
        (each for each in registry.TOOLCHAINS if re.fullmatch(each.interpreters, words[0])), None
    )
    program = next((word for word in words[1:] if folder.has(word)), "") if toolchain else words[0]
    operands = [word for word in words if not word.startswith("-")]
    if any(map(script_names.publishes, operands)) and not registry.is_test(program):
        return replace(call, effect="publish")
    if not registry.is_test(program) and re.search(_PUBLISHING_TEXT, folder.text(program)):
        return replace(call, effect="publish")
    if refused := _refused_by_option(words):
        return replace(call, effect=refused)
    declaring = next((each for each in registry.TOOLCHAINS if each.declares_program(folder, words[0])), None)
    is_local = "/" in program and not re.match(r"[/~$]", program)
    kind = "test" if registry.is_test(program) else script_names.kind_inside(program, kind)
    if not (toolchain or declaring or is_local) or not kind:
        return call
    if set(call.typed.outputs) - {"/dev/null"} and kind not in ("test", "build"):
        return replace(call, effect="rewrite")
    return replace(call, effect="own", kind=kind, toolchain=toolchain or declaring or call.toolchain)
