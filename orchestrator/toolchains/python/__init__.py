"""Python: its installers, task runners, linters and test runners. Everything runs in a `.venv` that set-up builds."""

import re
import shlex
import tomllib
from collections.abc import Iterator, Sequence

from orchestrator.toolchains import shell
from orchestrator.toolchains.files import Folder, parse_mapping, table
from orchestrator.toolchains.home_files import HomeFiles, PackageCache
from orchestrator.toolchains.model import CommandContext, Launcher, Subproject, Tool, Toolchain, Words
from orchestrator.toolchains.python import downloading, environments, installing, runners, tasks, tox

_PYTHON = r"python[\d.]*"
_COLLECT = "manage.py collectstatic --noinput --verbosity=0"
_SELECT = r"--select[ =]\S+"
_FLAKE8_EVERYWHERE = r"flake8(?=(.* \./?( |$))|( (-\S+|\d+|\S+\.cfg))*$)"
_CHECKS_ONLY = r"--check|--check-only|--diff|-c"
_LINTERS = (
    "flake8",
    "pylint",
    "pyflakes",
    "pycodestyle",
    "pydocstyle",
    "bandit",
    "vulture",
    "deptry",
    "yamllint",
)
_FORMATTERS = ("black", "isort", "yapf")
_TYPE_CHECKERS = ("mypy", "pyright", "basedpyright")

_PACKAGING_TOOLS = ("poetry", "uv", "pdm", "setuptools", "setuptools_scm", "hatch", "flit", "maturin")

_TOOLS = (
    Tool(
        "pytest",
        "test",
        r"pytest|py\.test",
        selectors=r"-[mk] \S+( \w+)*|--doctest-modules",
        narrowing=r"-[mk] (?!not )\S+|--co|--collect-only",
    ),
    Tool(
        "unittest",
        "test",
        rf"unittest|(({_PYTHON}|coverage run.*?) )?(\S*manage\.py|django-admin|django) test",
    ),
    Tool("doctest", "test", r"doctest|nose2|stestr run|ward"),
    Tool(
        "django check",
        "lint",
        rf"({_PYTHON} )?\S*manage\.py (check|makemigrations.* --check)",
        selectors=r"\w+",
    ),
    Tool("collectstatic", "build", f"python {_COLLECT}$"),
    Tool("ruff format", "format", only_with=_CHECKS_ONLY),
    Tool("ruff", "lint", selectors=_SELECT),
    *(Tool(name, "format", only_with=_CHECKS_ONLY) for name in _FORMATTERS),
    Tool("flake8", "lint", _FLAKE8_EVERYWHERE, selectors=_SELECT, must_split=True),
    *(Tool(name, "lint", selectors=_SELECT) for name in _LINTERS),
    *(Tool(name, "types") for name in _TYPE_CHECKERS),
    *(Tool(name, "types", f"{name} check") for name in ("ty", "pyrefly")),
    Tool("stubtest", "types", r"(mypy\.)?stubtest"),
    Tool("codespell", "lint", not_with=r"-w|--write-changes"),
    Tool("import-linter", "lint", "lint-imports"),
    Tool("compileall", "build", r"compileall|py_compile"),
    Tool("rewriter", "rewrite", r"autopep8|autoflake|pyupgrade|docformatter"),
    Tool("coverage", "helper", r"coverage (report|xml|html|json|lcov|combine|erase)"),
    Tool("publisher", "publish", r"twine upload|(uv|poetry|flit|hatch|pdm) publish|mkdocs gh-deploy"),
    Tool(
        "installer",
        "setup",
        r"tox.* --notest|pip3?|pipx install|venv|virtualenv|ensurepip|build|twine check"
        r"|uv (pip|sync|venv|lock|python|build|tool install)|(poetry|pdm|pipenv|flit|hatch) (?!run)\w+"
        rf"|{_PYTHON} setup\.py (develop|install|build\w*|sdist|bdist\w*|test)",
    ),
)
_OTHER_PACKAGES = ("ruff", "ty", "pyrefly", "codespell", "import-linter", "coverage", "pytest")
_PACKAGES = (*_LINTERS, *_TYPE_CHECKERS, *_FORMATTERS, *_OTHER_PACKAGES)
"""Tools that are named as the package that provides them."""
_UV_WITH_VALUE = (
    "--with --group --only-group --extra --python -p --package --from --spec --resolution --env-file"
)


def _pinned_hook(
    package: str, command: str, glob: str = "*.py", usual_arguments: str = ""
) -> tuple[str, str]:
    return f"uv tool run {{packages}}{package}@{{version:latest}} {command} {{args:{usual_arguments}}}", glob


def _project(folder: Folder, ci_installs: Sequence[Words]) -> Subproject:
    workspace = installing.workspace_of(folder)
    checks = [*_checks_from_settings(folder), *_standard_tests(folder, ci_installs)]
    if workspace != folder:
        return Subproject(checks=checks, workspace=workspace)
    return Subproject(installing.setup(folder, ci_installs), checks)


def _checks_from_settings(folder: Folder) -> Iterator[tuple[str, str]]:
    def settings(tool: str, *own_files: str) -> str | None:
        if tool in table(folder.toml("pyproject.toml"), "tool"):
            return "pyproject.toml"
        shared = (name for name in ("setup.cfg", "tox.ini") if f"\n[{tool}]" in f"\n{folder.text(name)}")
        return folder.first(*own_files) or next(shared, None)

    sources = shlex.join(installing.source_folders(folder))
    mypy_settings = settings("mypy", "mypy.ini", ".mypy.ini")
    names_files = re.search(
        r"(?ims)^\[(tool\.)?mypy\][^\[]*?^(files|packages|modules) *[=:]", folder.text(mypy_settings or "")
    )
    ruff_settings = settings("ruff", "ruff.toml", ".ruff.toml")
    formats_with_ruff = re.search(r"(?m)^\[(tool\.ruff\.)?format\]", folder.text(ruff_settings or ""))
    found = {
        "mypy" if names_files else f"mypy {sources}": mypy_settings,
        "pyright": settings("pyright", "pyrightconfig.json"),
        "ruff check .": ruff_settings,
        "ruff format --check .": ruff_settings if formats_with_ruff else None,
        f"flake8 {sources}": settings("flake8", ".flake8"),
        "black --check .": settings("black"),
        "isort --check-only .": settings("isort", ".isort.cfg"),
    }
    return ((command, origin) for command, origin in found.items() if origin)


def _with_old_settings(old: str, new: str) -> str | None:
    """The old pyproject.toml as a whole, if the settings of any tool that may check have changed."""

    def settings(text: str) -> dict[str, object]:
        tools = table(parse_mapping(text, tomllib.loads), "tool")
        return {name: value for name, value in tools.items() if name not in _PACKAGING_TOOLS}

    return None if settings(old) == settings(new) else old


def _standard_tests(folder: Folder, ci_installs: Sequence[Words]) -> Iterator[tuple[str, str]]:
    nested = installing.nested_projects(folder)
    inside_nested = tuple(f"{each}/" for each in nested)
    tests = [name for name in installing.test_files(folder) if not name.startswith(inside_nested)]
    if not tests:
        return
    if folder.has("manage.py") and _needs_collected_files(folder):
        yield f"python {_COLLECT}", "manage.py"
    if folder.has("manage.py") and "pytest-django" not in installing.installed_names(folder, ci_installs):
        yield "python manage.py test", "manage.py"
        return
    # pytest does not look for tests in a file that is only called `tests.py`.
    has_usual_names = any(re.search(r"(^|/)test_[^/]*$|_test\.py$", name) for name in tests)
    arguments = [f"--ignore={each}" for each in nested] if has_usual_names else tests
    origin = folder.first("pyproject.toml") or tests[0]
    yield shlex.join(["python3", "-m", "pytest", "-q", *arguments]), origin


def _needs_collected_files(folder: Folder) -> bool:
    """With such a storage, no Django page renders until then. With a remote one, collecting would upload them."""
    settings = "".join(map(folder.text, folder.matching(r".*settings.*\.py")))
    return "ManifestStaticFilesStorage" in settings and "storages.backends" not in settings


def _launcher(words: Words) -> Launcher | None:
    program, second = words[0], shell.word_at(words, 1)
    if re.fullmatch(_PYTHON, program) or (program, second) == ("coverage", "run"):
        start = 2 if program == "coverage" else 1
        operand = shell.first_operand(words, start, "-W -X --source --rcfile --include --omit")
        return Launcher(operand) if re.fullmatch(r"-\w*m", words[operand - 1]) else None
    if program == "uvx" or tuple(words[:3]) == ("uv", "tool", "run") or (program, second) == ("pipx", "run"):
        operand = shell.first_operand(words, {"uvx": 1, "pipx": 2, "uv": 3}[program], _UV_WITH_VALUE)
        return Launcher(operand, replace=program != "uv", packages=_tool_packages(words, operand))
    if (program, second) == ("uv", "run"):
        operand = shell.first_operand(words, 2, _UV_WITH_VALUE)
        return Launcher(operand, tuple(shell.option_values(words[:operand], "--with")), replace=True)
    if program in ("poetry", "pipenv") and second == "run":
        return Launcher(shell.first_operand(words, 2), replace=True)
    return None


def _tool_packages(words: Words, operand: int) -> tuple[str, ...]:
    """What `uvx` would install. `uv tool run` is left to install it by itself."""
    if words[0] == "uv":
        return ()
    pinned = [word.replace("@", "==") for word in words[operand : operand + 1] if re.search(r"@\d", word)]
    return (*shell.option_values(words[:operand], "--with", "--from", "--spec"), *pinned)


def _without_our_environment(flake8: str, folder: Folder) -> str:
    """flake8 would read all of `.venv`. The option replaces the project's own setting, so that is repeated."""
    if "--extend-exclude" in flake8:
        return re.sub(r"--extend-exclude[ =]", "--extend-exclude=.venv,", flake8)
    settings = "\n".join(map(folder.text, (".flake8", "setup.cfg", "tox.ini")))
    own = re.search(r"(?im)^extend[-_]exclude *[=:](.*(?:\n[ \t].*)*)", settings)
    excluded = re.findall(r"[^\s,]+", re.sub(r"#.*", "", own[1] if own else ""))
    return f"{flake8} --extend-exclude={shlex.quote(','.join(['.venv', *excluded]))}"


def _adapt(command: str, context: CommandContext) -> str:
    if command.startswith("uv tool run "):
        return command
    command = re.sub(r"^(\./)?\.?v?env/bin/", "", command)
    command = re.sub(r"^([\w-]+)@\S+", r"\1", re.sub(rf"^{_PYTHON}(?= )", "python3", command))
    if re.match(rf"(python3 -m )?{_FLAKE8_EVERYWHERE}", command):
        command = _without_our_environment(command, context.folder)
    if re.match(r"(python3 -m )?ruff check", command) and _ruff_fixes_by_default(context.project):
        command += " --no-fix"
    workspace = installing.workspace_of(context.project)
    has_own_environment = workspace.path and installing.setup(workspace, context.ci_installs)
    options = ["--python", context.folder.route_to(workspace.at(".venv"))] if has_own_environment else []
    # What set-up does not install goes in a layer over the `.venv`, so that a clash breaks only this check.
    options += [word for package in _missing_packages(command, context) for word in ("--with", package)]
    return f"uv run --quiet --no-project {shlex.join(options)} {command}" if options else command


def _ruff_fixes_by_default(folder: Folder) -> bool:
    settings = folder.toml("ruff.toml") or table(folder.toml("pyproject.toml"), "tool", "ruff")
    return settings.get("fix") is True


def _missing_packages(command: str, context: CommandContext) -> list[str]:
    workspace = installing.workspace_of(context.project)
    installed = installing.installed_names(workspace, context.ci_installs)
    installed |= installing.installed_names(context.project, ()) if context.project != workspace else set()
    tools = [name.split()[0] for name in context.tools]
    # One tox environment may install several tools, and this command needs only its own.
    named = {installing.package_name(each): each for each in reversed(context.packages)}
    wanted = {name: each for name, each in named.items() if name in tools or name not in _PACKAGES}
    for tool in tools:
        if tool in _PACKAGES and tool not in wanted:
            version = installing.locked_version(workspace, tool) or context.hook_versions.get(tool)
            wanted[tool] = f"{tool}=={version}" if version else tool
    if command.startswith("coverage "):
        wanted.setdefault("coverage", "coverage")
    return [
        wanted[name]
        for name in sorted(wanted)
        if name not in installed and not installing.RUNNERS.fullmatch(name)
    ]


TOOLCHAIN = Toolchain(
    name="python",
    suffixes=(".py",),
    manifests=r"pyproject\.toml|setup\.(py|cfg)|Pipfile|[\w-]*requirements[\w.-]*\.txt",
    download=downloading.RULES,
    install_inputs=(
        r"(uv|poetry|pdm|Pipfile)\.lock|requirements/[\w.-]+\.txt|constraints[\w.-]*\.txt|tox\.(ini|toml)"
        r"|uv\.toml|\.python-version"
    ),
    check_settings=(
        r"(conftest|sitecustomize|usercustomize|noxfile)\.py|\.?(pytest|tox|mypy|ruff)\.(ini|toml)"
        r"|setup\.cfg|\.flake8|\.?pylintrc|\.coveragerc|pyrightconfig\.json"
    ),
    with_old_settings={"pyproject.toml": _with_old_settings},
    local_dependencies={"pyproject.toml": r'\bpath ?= ?"|"file:', ".txt": r"^(?=\.)"},
    needs_manifest=False,
    project=_project,
    tools=_TOOLS,
    interpreters=f"{_PYTHON}|coverage",
    task_runners=(tox.TOX, tasks.NOX, tasks.PYPROJECT_TASKS),
    result_readers=runners.READERS,
    launcher=_launcher,
    adapt=_adapt,
    ci_actions={
        "astral-sh/ruff-action": "ruff {args:check} {src:.}",
        "chartboost/ruff-action": "ruff {args:check} {src:.}",
        "psf/black": "black {options:--check} {src:.}",
        "jakebailey/pyright-action": "pyright",
    },
    ci_variables=("DJANGO_SETTINGS_MODULE", "PYTHONPATH", "PYTHONWARNINGS"),
    hook_commands={
        "ruff": _pinned_hook("ruff", "check --no-fix --force-exclude"),
        "ruff-check": _pinned_hook("ruff", "check --no-fix --force-exclude"),
        "ruff-format": _pinned_hook("ruff", "format --check --force-exclude"),
        "black": _pinned_hook("black", "--check"),
        "isort": _pinned_hook("isort", "--check-only --filter-files"),
        "flake8": _pinned_hook("flake8", ""),
        "mypy": _pinned_hook("mypy", "", usual_arguments="--ignore-missing-imports --scripts-are-modules"),
        "codespell": _pinned_hook("codespell", "", "*"),
    },
    dependency_folders=(".venv",),
    installed_packages={".venv": "lib/*/site-packages/*.dist-info"},
    program_folders=(".venv/bin",),
    folder_variables={"VIRTUAL_ENV": ".venv"},
    import_variables={"PYTHONPATH": environments.import_folders},
    recorded_by_install=r"[^/]+/__init__\.py",  # an editable install lists the top-level packages
    build_output=("build", "dist", "htmlcov"),
    scratch=(
        "__pycache__",
        "*.py[co]",
        ".pytest_cache",
        ".mypy_cache",
        ".ruff_cache",
        ".hypothesis",
        ".tox",
        ".nox",
        ".venv",
        "*.egg-info",
        ".coverage",
    ),
    shared_output_variables=(
        "VIRTUAL_ENV",
        "UV_PROJECT_ENVIRONMENT",
        "PYENV_DIR",  # a shim that started us has set it to the checkout
        "PYTHONPYCACHEPREFIX",
        "MYPY_CACHE_DIR",
        "RUFF_CACHE_DIR",
        "TOX_WORK_DIR",
        "COVERAGE_FILE",
    ),
    home=HomeFiles(
        caches=(
            PackageCache(".cache/pip", variable="PIP_CACHE_DIR"),
            PackageCache(
                ".cache/uv",
                variable="UV_CACHE_DIR",
                is_slow_to_link=True,
                packages=("sdists-*/*/src",),
                left_out=(
                    "*.lock",
                    "*.git*",
                    "sdists-*/editable",
                    "sdists-*/path",
                    "builds-*",
                    "environments-*",
                    "files-*",
                    "interpreter-*",
                ),
            ),
            PackageCache(".cache/pypoetry/artifacts"),
            PackageCache(
                ".local/share/uv/python",
                variable="UV_PYTHON_INSTALL_DIR",
                used_in_place=True,
                packages=("*-*",),
                rewritten=(".lock",),
            ),
        ),
        settings=(
            ".config/pip/pip.conf",
            ".pip/pip.conf",
            "Library/Application Support/pip/pip.conf",
            ".config/uv/uv.toml",
            ".config/pypoetry/config.toml",
            ".config/pdm/config.toml",
            ".condarc",
        ),
        sought_upwards=".python-version pyproject.toml setup.cfg tox.ini pytest.ini uv.toml "
        "ruff.toml .ruff.toml .flake8",
        publishing_logins=(".pypirc",),
        logins=(".config/pypoetry/auth.toml", ".local/share/uv/credentials/credentials.toml"),
        installed=(".local/lib", "Library/Python", ".pyenv", ".conda/envs"),
        moved_by={".config/pip/pip.conf": "PIP_CONFIG_FILE", ".config/uv/uv.toml": "UV_CONFIG_FILE"},
        path_variables=r"PYENV_ROOT|VIRTUAL_ENV|CONDA_PREFIX|MAMBA_ROOT_PREFIX|PYTHON(PATH|USERBASE)"
        r"|(PIP|UV)_(FIND_LINKS|CONSTRAINT)",
        token_variables=r"(PIP|UV|POETRY|PDM|CONDA)_(?!PUBLISH|PYPI_TOKEN).*",
        # After `pip install`, pyenv rewrites its shims, and fails if they are read-only.
        written={".pyenv-hooks/exec/no-rehash.bash": "pyenv-rehash() { :; }\nexport -f pyenv-rehash\n"},
        variables={"UV_LINK_MODE": "copy", "PYENV_HOOK_PATH": "{home}/.pyenv-hooks:{value}"},
    ),
)
