"""Questions about one shell command that runs at the top of a tree: a check, or a piece of set-up."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from orchestrator.toolchains import calls, python, registry, shell
from orchestrator.toolchains.calls import ProgramCall
from orchestrator.toolchains.files import Folder
from orchestrator.toolchains.home_files import PackageCache
from orchestrator.toolchains.model import CHECK_ORDER, CheckKind, SetupCommand

_VERBOSITY = re.compile(r"-q+|-v+|--quiet|--verbose|--silent|-s")
_STOPS_AT_A_FAILURE = re.compile(
    r"-[a-z]*x[a-z]*|--?(exitfirst|maxfail|fail-?fast|bail|stop-on-\w+|stepwise|sw)(=.*)?|-b|-f"
)
_INTERPRETERS = re.compile(
    "|".join(["(ba|da|z)?sh|perl|lua", *(each.interpreters for each in registry.TOOLCHAINS)])
)
_NO_CHECK = ("setup", "helper", "nothing")


def programs(command: str, top: Folder) -> list[ProgramCall]:
    """The programs that it runs, directly or through scripts."""
    return calls.programs(command, top, "test")


def pieces(command: str, top: Folder) -> list[str]:
    """The checks that it chains with `&&`, so that each can run although an earlier one fails.

    A command stays whole if any piece prepares the next, as `cd` or `export` would, or is unknown to us.
    """
    texts = [statement.text for statement in shell.parse(command)]
    is_chain = " && ".join(texts) == command.strip()
    if is_chain and all(any(call.effect in CHECK_ORDER for call in programs(text, top)) for text in texts):
        return texts
    return [command]


def kind(command: str, top: Folder) -> CheckKind:
    """What it checks. Anything that we do not know counts as a test."""
    kinds: set[CheckKind] = {call.kind or "test" for call in _checking(command, top)}
    return "test" if "test" in kinds else min(kinds, key=CHECK_ORDER.index, default="test")


def signature(command: str, top: Folder) -> tuple[object, ...]:
    """Equal for two commands that run the same programs in the same way, however much they print."""
    lines = calls.follow(command, top, "test")
    found: list[object] = [(line.exports, line.statement.operators) for line in lines]
    for call in (call for line in lines for call in line.programs()):
        words = tuple(word for word in call.command.words if not _VERBOSITY.fullmatch(word))
        found.append((call.folder.path, call.typed.assignments, words))
    return tuple(found) if lines else (command,)


def covers(written: Iterable[str], check: str, top: Folder) -> bool:
    """Whether some commands run every program that `check` does, and on all the test files that it would."""
    run = [call for command in written for call in _checking(command, top)]
    for wanted in _checking(check, top):
        same = [call for call in run if (call.folder, _name(call)) == (wanted.folder, _name(wanted))]
        if not same or not _test_files(wanted) <= {path for call in same for path in _test_files(call)}:
            return False
    return True


def _checking(command: str, top: Folder) -> list[ProgramCall]:
    return [call for call in programs(command, top) if call.effect not in _NO_CHECK]


def _name(call: ProgramCall) -> str:
    return call.tool.name if call.tool and call.effect in CHECK_ORDER else " ".join(call.command.words)


def _test_files(call: ProgramCall) -> set[str]:
    """Those under the paths that a test runner is given, or else all in its folder."""
    if call.effect != "test" or not call.toolchain:
        return set()
    folder = call.folder
    named = [
        folder.at(word) for word in call.command.words[1:] if folder.has(word) or folder.has_folder(word)
    ]
    own = registry.named_tests(folder, call.toolchain.suffixes)
    return {path for path in own if any(each.contains(path) for each in named or [folder])}


def linters(command: str, top: Folder) -> set[tuple[str, str]]:
    """The folder and the name of each program in it that we know to check types, lint or format."""
    found = programs(command, top)
    return {(c.folder.path, c.tool.name) for c in found if c.tool and c.effect in ("types", "lint", "format")}


def runs_all_tests_despite_failures(command: str, top: Folder) -> bool:
    """False if one failing test could keep others from running, so that their failures would not show."""
    checking = _checking(command, top)
    runners = [call for call in checking if call.kind in ("test", None)]
    if len(runners) != 1 or runners[0] is not checking[-1]:
        return False
    tool, words = runners[0].tool, runners[0].command.words
    if tool and tool.keeps_going_with:
        return tool.keeps_going_with in words
    return not any(map(_STOPS_AT_A_FAILURE.fullmatch, words))


def only_runs_utilities(command: str, top: Folder) -> bool:
    return all(call.effect in _NO_CHECK for call in programs(command, top))


def may_install(command: str, top: Folder) -> bool:
    """Whether it runs a package manager, or a program that we do not know."""
    return any(call.effect in ("setup", "unknown") for call in programs(command, top))


def package_caches(command: str, top: Folder) -> list[PackageCache]:
    """Those of the package managers that it runs."""
    installers = (call.toolchain for call in programs(command, top) if call.effect == "setup")
    return list(dict.fromkeys(cache for each in installers if each for cache in each.home.caches))


def publishes_or_rewrites(command: str, top: Folder) -> bool:
    return any(call.effect in ("publish", "rewrite") for call in programs(command, top))


def leading_installs(setup: str, top: Folder) -> tuple[str, str]:
    """Split a set-up command into its first pieces, which only install dependencies, and the rest."""
    texts = [statement.text for statement in shell.parse(setup)]
    if " && ".join(texts) != setup.strip():
        return "", setup
    length = next((n for n, text in enumerate(texts) if not _only_installs(text, top)), len(texts))
    return " && ".join(texts[:length]), " && ".join(texts[length:])


def builds_during_install(installs: str, top: Folder) -> Iterator[SetupCommand]:
    """What those install commands also build from the project's sources."""
    for call in programs(installs, top):
        if call.toolchain:
            yield from call.toolchain.builds_during_install(call.folder, call.command.words)


def _only_installs(text: str, top: Folder) -> bool:
    """pip does not count, since it also copies the project's own sources into the environment."""
    installers = [
        each for each in registry.TOOLCHAINS if each.dependency_folders and each is not python.TOOLCHAIN
    ]
    found = programs(text, top)
    return bool(found) and all(
        call.effect == "setup" and any(call.toolchain is each for each in installers) for call in found
    )


def scripts(command: str, top: Folder) -> Iterator[str]:
    """The project's files that say what it runs: Makefiles, shell scripts and programs of its own."""
    for call in (call for line in calls.follow(command, top, "test") for call in line.walk()):
        yield from filter(top.has, (followed.script.origin for followed in call.scripts))
        if call.command.words and (call.scripts or call.effect in ("own", "unknown")):
            program, *arguments = call.command.words
            # The arguments of any other program may be the very code that is checked.
            is_interpreter = _INTERPRETERS.fullmatch(posixpath.basename(program))
            named = map(call.folder.join, arguments if is_interpreter else [program])
            yield from islice(filter(top.has, named), 1)
