"""Follow `npm run`, its relatives, and the tools that run a script in every package of a workspace."""

import fnmatch
import re
import shlex
from collections.abc import Iterator, Sequence

from orchestrator.toolchains import shell
from orchestrator.toolchains.files import Folder
from orchestrator.toolchains.model import DeclaredScript, Script, TaskRunner, Words
from orchestrator.toolchains.node import packages

_FOLDER_OPTIONS = ("--prefix", "-C", "--dir", "--cwd")
_FILTER_OPTIONS = ("--workspace", "--filter", "-F", "--scope")
_WITH_VALUE = " ".join((*_FOLDER_OPTIONS, *_FILTER_OPTIONS))
_EVERY_PACKAGE = {"--workspaces", "-ws", "--ws", "-r", "--recursive"}
_SEPARATORS = {"npm": ("--",)}
_BUILT_IN = {"install", "i", "ci", "add", "publish", "version", "pack", "link", "exec", "config", "audit"}


def _declared(folder: Folder) -> Iterator[DeclaredScript]:
    for name in packages.scripts(folder):
        if not name.startswith(("pre", "post")) or name.startswith("prettier"):
            yield DeclaredScript(name, packages.run_script(folder, name), packages.MANIFEST)


def _called(folder: Folder, words: Words) -> Sequence[Script] | None:
    match words[0]:
        case "npm" | "pnpm" | "yarn" | "bun":
            return _called_by_manager(folder, words)
        case "npm-run-all" | "npm-run-all2" | "run-s" | "run-p":
            return _several(folder, [f"npm:{word}" for word in words[1:] if not word.startswith("-")])
        case "concurrently":
            named = shell.option_values(words, "-n", "--names", "-c", "--prefix-colors")
            return _several(
                folder, [word for word in words[1:] if not word.startswith("-") and word not in named]
            )
        case "turbo" | "lerna" | "nx":
            names = [name for word in words[1:] for name in word.rpartition("=")[2].split(",")]
            return _in_packages(folder, names, shell.option_values(words, *_FILTER_OPTIONS))
    return None


def _called_by_manager(folder: Folder, words: Words) -> Sequence[Script] | None:
    manager = words[0]
    own = list(words[: words.index("--")] if "--" in words else words)
    with_value = f"{_WITH_VALUE} -w" if manager == "npm" else _WITH_VALUE
    index = shell.first_operand(own, 1, with_value)
    is_run = shell.word_at(own, index) in ("run", "run-script")
    name_index = shell.first_operand(own, index + 1, with_value) if is_run else index
    # Only npm reads options of its own after the script's name.
    options = own if manager == "npm" else own[:name_index]
    for place in shell.option_values(options, *_FOLDER_OPTIONS)[:1]:
        folder = folder.at(place)
    filters = shell.option_values(options, *_FILTER_OPTIONS, "-w" if manager == "npm" else "")
    if manager == "yarn" and shell.word_at(own, index) == "workspace":
        return _in_packages(folder, own[index + 2 :], own[index + 1 : index + 2])
    if filters or _EVERY_PACKAGE & set(options) or shell.word_at(own, index) == "workspaces":
        return _in_packages(folder, [word for word in own[index:] if word not in _BUILT_IN], filters)
    name = shell.word_at(own, name_index)
    if not name or (not is_run and _is_built_in(manager, name)):
        return None
    after_name = [word for word in words[name_index + 1 :] if word != "--"]
    arguments = words[len(own) + 1 :] if manager == "npm" else after_name
    if pattern := re.fullmatch(r"/\^?([\w:-]+)(?:\.[*+])?\$?/", name):
        return _several(folder, [f"npm:{pattern[1]}*"])  # pnpm runs every script that a pattern matches
    if name in packages.scripts(folder):
        # `pnpm test` refuses options that it does not know, where `pnpm run test` passes them on.
        separator = (
            None if (manager, name, is_run) == ("pnpm", "test", False) else _SEPARATORS.get(manager, ())
        )
        return _script(folder, name, arguments, separator)
    if "--if-present" in own:
        return [Script("", folder, "", "")]
    # The other package managers also run a dependency's program by its name.
    text = shlex.join([name, *arguments])
    return None if manager == "npm" else [Script("", folder, text, "", argument_separator=())]


def _is_built_in(manager: str, name: str) -> bool:
    """Whether the name means a command of the package manager, unless it follows `run`."""
    if manager == "npm":
        return name != "test"
    return name in _BUILT_IN or (manager == "bun" and name in ("test", "build"))


def _script(folder: Folder, name: str, arguments: Words, separator: tuple[str, ...] | None) -> list[Script]:
    """The script, between its `pre` and `post` scripts."""
    texts, origin = packages.scripts(folder), folder.join(packages.MANIFEST)
    main = Script(
        name, folder, f"{texts[name]} {shlex.join(arguments)}", origin, argument_separator=separator
    )
    before, after = (
        [Script(each, folder, texts[each], origin)] if each in texts else []
        for each in (f"pre{name}", f"post{name}")
    )
    return [*before, main, *after]


def _several(folder: Folder, commands: Words) -> list[Script]:
    """Each is a command, or `npm:PATTERN` for the scripts that match."""
    lines = []
    for command in commands:
        if found := re.match(r"(?:npm|pnpm|yarn|bun):(\S+)", command):
            names = fnmatch.filter(packages.scripts(folder), found[1])
            lines += [packages.run_script(folder, name) for name in names]
        else:
            lines.append(command)
    return [Script("", folder, "\n".join(lines), "")]


def _in_packages(folder: Folder, names: Words, filters: Words) -> list[Script]:
    """Run each of these scripts in the packages that have it. A filter that we cannot read keeps them all."""
    workspace = packages.workspace_of(folder)
    members = packages.members(workspace)

    def is_chosen(member: Folder) -> bool:
        labels = (str(member.json(packages.MANIFEST).get("name")), workspace.route_to(member))
        return any(
            fnmatch.fnmatchcase(label, each.removeprefix("./")) for label in labels for each in filters
        )

    chosen = list(filter(is_chosen, members)) or members
    pairs = [(member, name) for name in names for member in chosen if name in packages.scripts(member)]
    return [Script(name, member, packages.run_script(member, name), "") for member, name in pairs]


PACKAGE_SCRIPTS = TaskRunner(_declared, _called)
