"""The form in which a toolchain declares what it keeps in the user's home folder, for the sandbox."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class PackageCache:
    """A folder of downloaded packages. Only the download writes to the user's. Other commands get their own."""

    path: str
    variable: str = ""
    """The variable that moves it."""
    no_variable_with: str = ""
    """A file which shows that the project uses another tool, and that one warns about the variable."""
    used_in_place: bool = False
    """Whether builds read packages from here. If so, a private cache always has links to the user's.
    Otherwise it has them only while set-up installs."""
    is_slow_to_link: bool = False
    """The tool rejects a link to a package's folder, so each file needs its own. Set-up is therefore given a small
    copy, with what the project's builds downloaded, and links only as a last resort."""
    packages: tuple[str, ...] = ()
    """Globs for the folders in it that never change, and so need only one link each."""
    rewritten: tuple[str, ...] = ()
    """Globs for the files in it that the tool opens for writing, which are copied."""
    left_out: tuple[str, ...] = ()
    """Globs for what gets neither a link nor a copy, because the tool makes it again at little cost."""


@dataclass(frozen=True)
class HomeFiles:
    """What a toolchain keeps outside the project. Paths are relative to the home folder."""

    caches: tuple[PackageCache, ...] = ()
    locks: tuple[str, ...] = ()
    """Files by which two programs take turns at a cache."""
    settings: tuple[str, ...] = ()
    """Agents and checks get copies without the tokens."""
    project_settings: tuple[str, ...] = ()
    """Such files at the top of a project, which may name a variable that holds a token."""
    sought_upwards: str = ""
    """The names, separated by spaces, that its tools look for in every folder above a project."""
    logins: tuple[str, ...] = ()
    """Files that only the download gets."""
    publishing_logins: tuple[str, ...] = ()
    """Files that no command gets."""
    written: Mapping[str, str] = field(default_factory=dict)
    """By path: the text of a file that the tool needs in order to work in the sandbox."""
    installed: tuple[str, ...] = ()
    """Parts of the toolchain that PATH does not lead to. They are readable."""
    fixed_temp: tuple[str, ...] = ()
    """Absolute paths of folders in /tmp that it uses whatever TMPDIR says. They are writable."""
    moved_by: Mapping[str, str] = field(default_factory=dict)
    """By path: the variable that moves that file or folder elsewhere."""
    path_variables: str = ""
    """A pattern for the variables that name more files or folders to read."""
    token_variables: str = ""
    """A pattern for the package manager's variables. Only the download gets the secrets in them."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """Set in the sandbox. `{home}`, `{temp}` and `{folder}` are its paths, and `{value}` is the user's value."""
