"""Build a Python project's `.venv` with its own installer and lock file, and with what its checks need."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

from orchestrator.toolchains import shell
from orchestrator.toolchains.files import Folder, items, string, strings, table, value_at
from orchestrator.toolchains.model import SetupCommand, Words
from orchestrator.toolchains.python import environments, tasks, tox

RUNNERS = re.compile(
    r"pip|setuptools|wheel|build|twine|uv|poetry|pdm|pipenv|hatch|flit|tox(-.*)?|nox|virtualenv|pre-commit"
    r"|coveralls|codecov"
)
"""Packages that CI installs in order to install, run or publish something. No check of ours needs them."""
_PYPROJECT = "pyproject.toml"
_FOR_CHECKS = (
    r"(tests?|testing|dev|develop(ment)?|lint(ers?|ing)?|typ(es?|ing|echeck)|mypy|style|checks?|ci|qa"
    r"|cov(erage)?)"
)
_REQUIREMENTS = (
    rf"requirements\.txt|requirements[-_./]({_FOR_CHECKS}|base)\.txt|{_FOR_CHECKS}[-_/]requirements\.txt"
)
_PIP_WITH_VALUE = (
    r"-[rcifp]|--(requirement|constraint|(extra-)?index-url|find-links|group|extra|python|upgrade-strategy"
    r"|(only|no)-binary|progress-bar)"
)
_CREATE = "uv venv -q --allow-existing --relocatable .venv"
_INSTALL = "uv pip install -q -p .venv"


def package_name(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement.strip())[0]).lower()


def workspace_of(folder: Folder) -> Folder:
    """The top of the uv workspace that this folder is in, or the folder itself."""
    tops = (
        each for each in folder.and_parents() if "workspace" in table(each.toml(_PYPROJECT), "tool", "uv")
    )
    return folder if folder.has("uv.lock") else next(tops, folder)


def test_files(folder: Folder) -> list[str]:
    return folder.matching(r"(.*/)?(test_[^/]*|[^/]*_test|tests?)\.py")


def nested_projects(folder: Folder) -> list[str]:
    """Folders inside this one with a manifest and tests of their own."""
    manifests = folder.matching(r".*/(pyproject\.toml|setup\.py)")
    paths = sorted({posixpath.dirname(name) for name in manifests})
    is_project = (
        path for path in paths if not folder.at(path).has("__init__.py") and not path.startswith("test")
    )
    return [path for path in is_project if test_files(folder.at(path))]


def source_folders(folder: Folder) -> list[str]:
    """Where the project's own code is, as arguments for a linter."""
    if folder.matching(r"src/.*\.py"):
        return ["src"]
    packages = [name.partition("/")[0] for name in folder.matching(r"\w+/__init__\.py")]
    modules = [
        name for name in folder.names if re.fullmatch(r"(?!setup\.|conftest\.|test|noxfile)\w+\.py", name)
    ]
    return (
        [name for name in packages if not re.fullmatch(r"tests?|docs?|examples?", name)] or modules or ["."]
    )


def _is_package(folder: Folder) -> bool:
    """With no build system it is an application, and its flat layout may not build as a package."""
    pyproject = folder.toml(_PYPROJECT)
    tools = table(pyproject, "tool")
    if False in (value_at(tools, "poetry", "package-mode"), value_at(tools, "uv", "package")):
        return False
    if "poetry" in str(value_at(pyproject, "build-system", "build-backend")):
        return _has_poetry_package(folder)
    has_src = "project" in pyproject and source_folders(folder) == ["src"] and not folder.has("uv.lock")
    return "build-system" in pyproject or folder.has("setup.py") or has_src


def _has_poetry_package(folder: Folder) -> bool:
    """Poetry gives applications a build system too. Their owners install with `--no-root`."""
    pyproject = folder.toml(_PYPROJECT)
    names = strings(pyproject, "project", "name") + strings(pyproject, "tool", "poetry", "name")
    modules = [f"{place}{package_name(name).replace('-', '_')}" for name in names for place in ("", "src/")]
    has_module = any(folder.has_folder(each) or folder.has(f"{each}.py") for each in modules)
    return has_module or "packages" in table(pyproject, "tool", "poetry")


def _requested(folder: Folder, ci_installs: Sequence[Words]) -> list[Words]:
    """The arguments of each install command that CI, tox, nox or Hatch runs before the tests."""
    by_runners = [*tox.test_installs(folder), *tasks.test_installs(folder)]
    return [*ci_installs, *(("pip", "install", *arguments) for arguments in by_runners)]


def _pip_operands(requested: Sequence[Words]) -> Iterator[str]:
    for words in requested:
        if "install" in words[:3] and words[0] in ("pip", "pip3", "uv") and words[1] != "python":
            arguments = words[words.index("install") + 1 :]
            for previous, word in pairwise(("", *arguments)):
                is_option = word.startswith("-") or re.fullmatch(_PIP_WITH_VALUE, previous)
                if not is_option and "$" not in word:
                    yield word


def _chosen(declared: Sequence[str], requested: Sequence[Words], *options: str) -> list[str]:
    """The extras or groups that are named for checks, or that an install command asks for."""
    values = [value for words in requested for value in shell.option_values(words, *options)]
    asked = {name for value in values for name in re.split(r"[ ,]+", value)}
    return [name for name in declared if name in asked or re.fullmatch(rf"{_FOR_CHECKS}([-_]\w+)?", name)]


def _extras(folder: Folder, requested: Sequence[Words]) -> list[str]:
    pyproject = folder.toml(_PYPROJECT)
    declared = [
        *table(pyproject, "project", "optional-dependencies"),
        *table(pyproject, "tool", "poetry", "extras"),
    ]
    if any("--all-extras" in words for words in requested):
        return declared
    brackets = [
        found[1] for word in _pip_operands(requested) if (found := re.fullmatch(r"\./?\[(.*)\]", word))
    ]
    in_brackets = [name.strip() for each in brackets for name in each.split(",")]
    setup_text = "".join(
        folder.text(name).partition("extras_require")[2] for name in ("setup.py", "setup.cfg")
    )
    in_setup = re.findall(r"""(?m)(?:["']|^)(tests?|testing|dev)["']? *[:=]""", setup_text)
    return list(
        dict.fromkeys((*_chosen(declared, requested, "--extra", "--extras", "-E"), *in_brackets, *in_setup))
    )


def _groups(folder: Folder, requested: Sequence[Words]) -> list[str]:
    return _chosen(list(table(folder.toml(_PYPROJECT), "dependency-groups")), requested, "--group", "-G")


def _requirement_files(folder: Folder, requested: Sequence[Words]) -> list[str]:
    """Those that the project's own install commands name or, failing that, those with the usual names."""
    named = [value for words in requested for value in shell.option_values(words, "-r", "--requirement")]
    found = [
        posixpath.normpath(name) for name in named if folder.has(name) and not re.search(r"\bdocs?\b", name)
    ]
    usual = folder.matching(_REQUIREMENTS)
    has_base_only = set(found) <= {"requirements.txt"}
    return list(dict.fromkeys(found + usual if has_base_only else found))


def _project_requirements(folder: Folder, requested: Sequence[Words]) -> list[str]:
    """What `pyproject.toml` lists for the project, and for its chosen extras."""
    pyproject = folder.toml(_PYPROJECT)
    found = strings(pyproject, "project", "dependencies")
    for extra in _extras(folder, requested):
        found += strings(pyproject, "project", "optional-dependencies", extra)
    return [each for each in found if each[:1].isalnum()]


def _group_requirements(folder: Folder, requested: Sequence[Words]) -> list[str]:
    pyproject, groups = folder.toml(_PYPROJECT), _groups(folder, requested)
    found = strings(pyproject, "tool", "uv", "dev-dependencies")
    for group in groups:  # the list grows as groups include others
        for entry in items(pyproject, "dependency-groups", group):
            found += strings(entry)
            groups += [each for each in strings(entry, "include-group") if each not in groups]
    return [each for each in found if each[:1].isalnum()]


def _lock_file(folder: Folder) -> str | None:
    return folder.first("uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock")


def locked_version(folder: Folder, package: str) -> str | None:
    lock = folder.text(_lock_file(folder) or "")
    found = re.search(rf'(?m)^name = "{re.escape(package)}"\nversion = "([\w.]+)"', lock)
    return found[1] if found else None


def _declared_names(folder: Folder, requested: Sequence[Words]) -> set[str]:
    names = _project_requirements(folder, requested) + _group_requirements(folder, requested)
    poetry = table(folder.toml(_PYPROJECT), "tool", "poetry")
    for group in (poetry, *table(poetry, "group").values(), folder.toml("Pipfile")):
        for key in ("dependencies", "dev-dependencies", "packages", "dev-packages"):
            names += table(group, key)
    for group in table(folder.toml(_PYPROJECT), "tool", "pdm", "dev-dependencies").values():
        names += strings(group)
    for name in [] if _lock_file(folder) else _requirement_files(folder, requested):
        names += re.findall(r"(?m)^\w[\w.-]*", folder.text(name))
    if {"dev", "test", "tests", "testing"} & set(_extras(folder, requested)):
        extras = folder.text("setup.py").partition("extras_require")[2]
        names += re.findall(r"""["'](\w[\w.-]*)""", extras)
    return set(map(package_name, names))


def _further_packages(folder: Folder, requested: Sequence[Words]) -> list[str]:
    """What CI or a task runner installs by name, and pytest, unless the project declares them itself."""
    named = [word for word in _pip_operands(requested) if re.match(r"[A-Za-z][\w.-]*($|[\[<>=!~; ])", word)]
    own_name = package_name(string(folder.toml(_PYPROJECT), "project", "name"))
    left_out = {*_declared_names(folder, requested), own_name}
    # The first wins, since the rows of a CI matrix may pin one package differently.
    by_name = {package_name(each): each for each in reversed([*named, "pytest"])}
    return [by_name[name] for name in sorted(by_name) if name not in left_out and not RUNNERS.fullmatch(name)]


def installed_names(folder: Folder, ci_installs: Sequence[Words]) -> set[str]:
    """The packages that `setup` installs by name."""
    requested = _requested(folder, ci_installs)
    return _declared_names(folder, requested) | set(map(package_name, _further_packages(folder, requested)))


def _installer(folder: Folder, name: str) -> str:
    # PDM publishes the versions of its own dependencies that it was tested with, and breaks with others.
    source = "--from 'pdm[locked]' " if name == "pdm" else ""
    return name if folder.tree.host.has_program(name) else f"uv tool run --quiet {source}{name}"


def _without_conflicts(options: list[str], uv_settings: Mapping[str, Any]) -> list[str]:
    """Of the extras and groups that uv cannot install together, only the first is kept."""
    for conflict in items(uv_settings, "conflicts"):
        rivals = {f"--{kind}={name}" for each in items(conflict) for kind, name in table(each).items()}
        dropped = [option for option in options if option in rivals][1:]
        options = [option for option in options if option not in dropped]
    return options


def _with_own_installer(folder: Folder, requested: Sequence[Words]) -> str | None:
    """Installs the dependencies, but not the project itself, into the `.venv`."""
    pyproject, active = folder.toml(_PYPROJECT), 'VIRTUAL_ENV="$PWD/.venv" PATH="$PWD/.venv/bin:$PATH"'
    extras = [f"--extra={name}" for name in _extras(folder, requested)]
    uv_settings = table(pyproject, "tool", "uv")
    if folder.has("uv.lock") or {"workspace", "sources"} & set(uv_settings):
        options = ["--frozen"] if folder.has("uv.lock") else []
        options += ["--all-packages"] if "workspace" in uv_settings else []
        groups = [f"--group={name}" for name in _groups(folder, requested)]
        options += _without_conflicts([*extras, *groups], uv_settings)
        return f"UV_PROJECT_ENVIRONMENT=.venv uv sync -q {shlex.join(options)}".strip()
    poetry = table(pyproject, "tool", "poetry")
    if folder.has("poetry.lock") or {"dependencies", "group"} & set(poetry):
        optional = [name for name, group in table(poetry, "group").items() if value_at(group, "optional")]
        options = [f"--with={name}" for name in _chosen(optional, requested, "--with")]
        options += [each.replace("--extra=", "--extras=") for each in extras]
        install = shlex.join(["install", "--no-interaction", "--no-root", *options])
        return f"{active} POETRY_VIRTUALENVS_CREATE=false {_installer(folder, 'poetry')} {install}"
    if folder.has("pdm.lock"):
        return (
            f"{active} PDM_CHECK_UPDATE=false {_installer(folder, 'pdm')} sync --no-self --dev --group :all"
        )
    if folder.has("Pipfile"):
        install = "sync --dev" if folder.has("Pipfile.lock") else "install --dev --skip-lock"
        return f"{active} PIPENV_VENV_IN_PROJECT=1 {_installer(folder, 'pipenv')} {install}"
    return None


def setup(folder: Folder, ci_installs: Sequence[Words]) -> list[SetupCommand]:
    host, requested = folder.tree.host, _requested(folder, ci_installs)
    further = _further_packages(folder, requested)
    create, install = _CREATE, _INSTALL
    if own := _with_own_installer(folder, requested):
        steps = [own, f"{install} {shlex.join([*further, 'pip'])}"]
    else:
        wanted = [word for name in _requirement_files(folder, requested) for word in ("-r", name)]
        if _is_package(folder):
            extras = ",".join(_extras(folder, requested))
            wanted += ["-e", f".[{extras}]" if extras else "."]
        else:
            wanted += _project_requirements(folder, requested)
        wanted += _group_requirements(folder, requested)
        if not wanted and further == ["pytest"] and (not test_files(folder) or environments.has_pytest(host)):
            return []
        if environments.pip_has_own_index(host):
            # uv ignores pip's settings, and would look for private packages on the public index.
            create, install = "python3 -m venv .venv", ".venv/bin/python -m pip install -q"
        steps = [f"{install} {shlex.join([*wanted, *further, 'pip'])}"]
    commands = [SetupCommand(folder.path, " && ".join((create, *steps)))]
    if _is_package(folder):
        # An editable install compiles extensions, and records the tree's path and its top-level packages.
        again = f"{install} --no-deps --force-reinstall -e ."
        commands.append(SetupCommand(folder.path, again, only_dependencies=False))
    return commands
