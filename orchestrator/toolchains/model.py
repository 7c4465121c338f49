"""What a toolchain module declares, and what detection returns."""

import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from orchestrator.toolchains.files import Folder, Host
from orchestrator.toolchains.home_files import HomeFiles
from orchestrator.toolchains.reports import ResultReader

CheckKind = Literal["build", "types", "lint", "format", "test"]
CHECK_ORDER: tuple[CheckKind, ...] = ("build", "types", "lint", "format", "test")
Effect = (
    CheckKind | Literal["setup", "helper", "nothing", "own", "rewrite", "publish", "unsuitable", "unknown"]
)
"""What a command does. `setup` is work that our own set-up or hook reading replaces. A `helper` may be part of
a check, as `cp` may. `own` is a program of the project itself, or one such as `grep`: it checks whatever the
script that runs it is named for. An `unsuitable` command never ends, cannot fail, or needs a browser."""
Words = Sequence[str]


def in_folder(folder: str, command: str) -> str:
    """A shell line that runs `command` in `folder`, from the top of the repository."""
    return f"(cd {shlex.quote(f'./{folder}')} && {command})" if folder else command


def filled_template(template: str, values: Mapping[str, str]) -> str:
    """Replace each `{name}`, or `{name:default}`, in a command that a toolchain declares."""
    return re.sub(r"\{(\w+)(?::([^}]*))?\}", lambda found: values.get(found[1]) or found[2] or "", template)


@dataclass(frozen=True)
class SetupCommand:
    """A command that prepares a tree for its checks."""

    folder: str
    command: str
    only_dependencies: bool = True
    """True if all that it has to leave behind is in the dependency folders, and depends on the manifests alone.
    False if it builds from the sources, and so must run again for every commit."""
    by_model: bool = field(default=False, compare=False)
    """True if the scout or a plan wrote it. Only its plain install commands get the user's tokens and caches."""

    @property
    def shell(self) -> str:
        return in_folder(self.folder, self.command)


@dataclass(frozen=True)
class CandidateCheck:
    """A check that the project seems to have. Only a run on the baseline shows whether it works."""

    kind: CheckKind
    folder: str
    command: str
    origin: str
    """Where it was found, such as `package.json` or `.github/workflows/ci.yml`."""
    fallback: "CandidateCheck | None" = None
    """The toolchain's standard test command, to try if this one cannot run here. CI's may need more than we have."""

    @property
    def shell(self) -> str:
        return in_folder(self.folder, self.command)


@dataclass(frozen=True)
class NotAdopted:
    """A command that looked like a check, or that CI runs, and that we will not run."""

    command: str
    origin: str
    reason: str
    """A clause for the user, such as "it rewrites files"."""


@dataclass(frozen=True)
class Detection:
    """Everything that detection found in one tree."""

    setup: tuple[SetupCommand, ...] = ()
    """In the order to run them. Those that only install dependencies come first."""
    checks: tuple[CandidateCheck, ...] = ()
    """In the order to run them, in one tree: a later check may need the output of a build before it."""
    not_adopted: tuple[NotAdopted, ...] = ()
    unreached_tests: tuple[str, ...] = ()
    """Folders that hold tests which none of the checks runs. `.` is the top of the repository."""

    damaged_files: tuple[str, ...] = ()
    """A line for each file that may name checks and does not parse, with the cause."""


@dataclass(frozen=True)
class Tool:
    """A program, or one subcommand of it, whose effect we know. Each option is a regular expression."""

    name: str
    """Two commands with one name and the same paths are the same check."""
    effect: Effect
    starts: str = ""
    """Matches the command's first words. The default is the name."""
    only_with: str = ""
    """A formatter rewrites files unless it has this option."""
    not_with: str = ""
    """This option makes the tool rewrite files."""
    changes_operands: slice | None = None
    """Which of its arguments it changes or removes. If the project tracks one of them, that is a rewrite."""
    selectors: str = ""
    """Matches the options that choose what it checks. Two runs that differ in them are different checks."""
    narrowing: str = ""
    """Matches the options with which a test runner runs only a small part of the tests."""

    keeps_going_with: str = ""
    """The option without which a test runner stops at its first failure."""
    must_split: bool = False
    """It has to be adapted to run in our trees, so a script that holds it cannot run whole."""
    covers_subfolders: bool = True
    """Whether running it in a workspace's folder checks the workspace's packages too."""


@dataclass(frozen=True)
class Script:
    """Shell text that a project keeps under a name, such as an npm script or a Make target."""

    name: str
    folder: Folder
    text: str
    origin: str
    packages: tuple[str, ...] = ()
    """What its runner installs for it, as tox does."""
    must_split: bool = False
    """Its runner is missing or would build an environment of its own, so we run its commands ourselves."""
    argument_separator: tuple[str, ...] | None = None
    """The words after which its runner passes arguments on to the last command. None if it does not."""


@dataclass(frozen=True)
class DeclaredScript:
    """A script that a project declares, with the command that runs it."""

    name: str
    command: str
    origin: str


@dataclass(frozen=True)
class TaskRunner:
    """A program that runs a project's named scripts."""

    declared: Callable[[Folder], Iterable[DeclaredScript]]
    called: Callable[[Folder, Words], Sequence[Script] | None]
    """The scripts that a command runs. None if the command is not this runner's."""


@dataclass(frozen=True)
class Launcher:
    """The first words of a command, such as `uv run`, that only start the rest in some environment."""

    length: int
    packages: tuple[str, ...] = ()
    """What it installs for the command."""
    replace: bool = False
    """Whether to leave it out, because our set-up already provides that environment."""
    takes_options: bool = False
    """It would take an option that we add at the end for one of its own."""


@dataclass(frozen=True)
class CommandContext:
    """What a toolchain needs to know to make a command run in the environment that our set-up builds."""

    folder: Folder
    project: Folder
    """The nearest folder, at or above `folder`, with a manifest of this toolchain."""
    tools: Sequence[str]
    """Names of this toolchain's tools that the command runs, directly or through scripts."""
    packages: Sequence[str]
    """What its launcher or task runner would have installed for it."""
    ci_installs: Sequence[Words]
    hook_versions: Mapping[str, str]
    """The versions that the project's pre-commit settings pin, by tool."""


@dataclass(frozen=True)
class Subproject:
    """What one folder's manifests and tool settings say."""

    setup: Sequence[SetupCommand] = ()
    checks: Sequence[tuple[str, str]] = ()
    """The standard commands, each with its origin. They apply where CI and the scripts do not run that tool."""
    workspace: Folder | None = None
    """The folder above that installs for this one, if it is a member of a workspace."""
    members: Sequence[Folder] = ()
    """A workspace's packages, where their scripts must run in a certain order."""


@dataclass(frozen=True)
class DownloadRules:
    """How a toolchain's packages are downloaded without running code that an agent wrote or chose."""

    lists: str = ""
    """A pattern for the manifests and lock files that are data, not programs."""
    with_old_code: Mapping[str, Callable[[str, str], str]] = field(default_factory=dict)
    """By the name of a list that can also name code: given its old and new text, one that names only the old code."""
    built_when_downloaded: Callable[[str, str], Iterable[str]] = lambda name, text: ()
    """Given a list's name and text: its entries that run code despite `without_code`, such as a git repository."""
    without_code: Mapping[str, str] = field(default_factory=dict)
    """Variables that switch off install scripts and builds."""
    lines_without_code: Mapping[str, str] = field(default_factory=dict)
    """By settings file: a line that does so, for a package manager that has no such variable."""
    offline: Mapping[str, str] = field(default_factory=dict)
    """Variables that make it install from its cache alone."""
    with_linked_caches: Mapping[str, str] = field(default_factory=dict)
    """Variables that it needs when the files in its cache are links."""
    uninstall: Words = ()
    """The words that take packages out of a dependency folder. The folder and their names follow."""
    plain_installs: str = ""
    """A pattern for its ordinary install commands, with no option that names a program, a server or a setting."""


@dataclass(frozen=True)
class Toolchain:
    """All that we know about one language and its tools."""

    name: str
    suffixes: tuple[str, ...]
    """The endings of its source files."""
    manifests: str = ""
    """A pattern for the names of the files that make their folder a project."""
    project: Callable[[Folder, Sequence[Words]], Subproject] = lambda folder, ci_installs: Subproject()
    """Describes a folder that has a manifest. It is also given the install commands of the project's CI."""
    install_inputs: str = ""
    """A pattern for the other files that decide what is installed, such as lock files."""
    recorded_by_install: str = ""
    """A pattern for the paths whose mere presence an install records, so that a new one calls for set-up again."""
    builds_during_install: Callable[[Folder, Words], Iterable[SetupCommand]] = lambda folder, install: ()
    """Given an install command: what it also builds from the project's sources."""
    download: DownloadRules = field(default_factory=DownloadRules)
    test_files: str = ""
    """A pattern for the names of its test files, beyond those that all languages use."""

    with_inline_tests_of: Callable[[str, str], str | None] | None = None
    """For tests inside source files: gives one version's code with another's tests, or None if those are equal."""
    folder_scoped: tuple[str, ...] = ()
    """The endings of source files that use the others in their folder without importing them."""
    check_settings: str = ""
    """A pattern for the names of the files that only say how checks run."""
    with_old_settings: Mapping[str, Callable[[str, str], str | None]] = field(default_factory=dict)
    """By the name of a manifest that also says how checks run: given its old and new text, the text with the old
    settings. None if they have not changed."""
    local_dependencies: Mapping[str, str] = field(default_factory=dict)
    """By the ending of a manifest's name: a pattern for the text before a dependency that is a folder."""
    needs_manifest: bool = True
    """False if its tests can run in a repository that has no manifest."""
    has_projects_in_test_folders: bool = False
    """Elsewhere, a manifest under `tests/` belongs to a fixture."""

    tools: Sequence[Tool] = ()
    """The first that matches a command applies."""
    interpreters: str = ""
    """A pattern for the programs that run a source file of the project."""
    ci_actions: Mapping[str, str] = field(default_factory=dict)
    """By the name of a GitHub action: the command that it runs. `{name}` stands for one of its inputs."""
    ci_variables: tuple[str, ...] = ()
    """The variables that a check keeps from its CI job. Others may hold secrets, or name CI's own servers."""
    task_runners: Sequence[TaskRunner] = ()
    result_readers: Sequence[ResultReader] = ()
    launcher: Callable[[Words], Launcher | None] = lambda words: None
    declares_program: Callable[[Folder, str], bool] = lambda folder, program: False
    """Whether the project installs this program as one of its own development tools."""
    adapt: Callable[[str, CommandContext], str] = lambda command, context: command
    """Rewrites a command so that it runs in the environment that our set-up builds."""
    hook_commands: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """By the id of a public pre-commit hook: a command that only checks, and a glob for its files.
    `{version}`, `{packages}` and `{args}` stand for the project's settings for that hook."""

    dependency_folders: tuple[str, ...] = ()
    """Where set-up installs packages, beside a manifest. They may be reused while the manifests are the same."""
    reinstalled_folders: tuple[str, ...] = ()
    """Those among them that are of no use after a download without scripts."""
    installed_packages: Mapping[str, str] = field(default_factory=dict)
    """By dependency folder: a glob for one entry of each package in it. They show what an agent installed by hand."""
    program_folders: tuple[str, ...] = ()
    """Folders at the top of a tree that go first on PATH."""
    folder_variables: Mapping[str, str] = field(default_factory=dict)
    """By variable: a folder at the top of a tree. The variable holds its path once it exists."""
    import_variables: Mapping[str, Callable[[Host, str, str], Iterable[str]]] = field(default_factory=dict)
    """By the variable that lists folders to import from: those that a command would use anyway, given the machine,
    the user's checkout and the command."""
    build_output: tuple[str, ...] = ()
    """Names of what builds write. It is never reused. A project may also keep sources under such a name."""
    scratch: tuple[str, ...] = ()
    """Names of what its tools leave in a tree, and that nobody means to commit."""
    shared_output_variables: tuple[str, ...] = ()
    """Variables that would make two trees share build output or an environment. They must be unset."""
    fixed_variables: Mapping[str, str] = field(default_factory=dict)
    """Variables that must be set, so that no settings file brings such sharing back."""

    home: HomeFiles = field(default_factory=HomeFiles)
    """Its caches, settings and tokens outside the project."""
