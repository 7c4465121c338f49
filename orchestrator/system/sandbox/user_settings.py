"""The user's settings for git and the package managers, with and without their tokens."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from orchestrator.core import secrets
from orchestrator.system.git.command import Git
from orchestrator.system.sandbox import home
from orchestrator.toolchains.registry import HOME_FILES

_VARIABLE = re.compile(r"\$\{(?:env\.)?(\w+)|\$([A-Z]\w+)")
_FILE_TO_READ = re.compile(
    r"""(?im)^[ \t]*[\w.-]*(?:cert|cafile|cainfo|ssl_verify|truststore|find-links|excludesfile|attributesfile)\w*"""
    r"""[ \t]*[=:][ \t]*["']?(~?/[^"'\r\n]+)"""
)
# These describe the user's own git folder, or run programs that need the user's keys.
_GIT_KEYS_LEFT_OUT = re.compile(
    r"include(if)?\..*|core\.(worktree|bare|hookspath|fsmonitor|sparsecheckout.*|sshcommand|askpass)"
    r"|extensions\.worktreeconfig|init\.templatedir|.*\.(gpgsign|pushurl|pushinsteadof)|(gc|maintenance)\.auto"
    r"|(filter|diff)\.(?!lfs\.).*\.(clean|smudge|process|required|textconv)"
)
_GIT_LOGINS = re.compile(r"credential\..*|http\.(.*\.)?(extraheader|cookiefile|sslkey)|sendemail\..*")
_IN_THE_PRIVATE_REPOSITORY = [
    ("url.pushing-is-left-to-the-user:///.pushInsteadOf", ""),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
]


class UserSettings:
    """The settings as they were when the run began."""

    def __init__(self, checkout: Path) -> None:
        self._texts = {name: text for name in home.SETTINGS if (text := _read(home.users_path(name)))}
        self._in_project = [_read(checkout / name) for each in HOME_FILES for name in each.project_settings]
        fields = Git(checkout).attempt("config", "--list", "--show-scope", "-z").text.split("\0")
        self._git: list[tuple[bool, str, str]] = []
        for scope, entry in zip(fields[::2], fields[1::2], strict=False):
            key, has_value, value = entry.partition("\n")
            self._git.append((scope in ("local", "worktree"), key, value if has_value else "true"))

    def tokens(self) -> set[str]:
        texts = (*self._texts.values(), self._git_listing())
        return {token for text in texts for token in secrets.logins(text)}

    def variables_named(self) -> set[str]:
        """The variables that the files take values from, as in `_authToken=${NPM_TOKEN}`."""
        texts = (*self._texts.values(), *self._in_project)
        return {braced or bare for text in texts for braced, bare in _VARIABLE.findall(text)}

    def files_named(self) -> Iterator[str]:
        """The certificates and other files that the settings point to."""
        for text in (*self._texts.values(), self._git_listing()):
            yield from (path.strip() for path in _FILE_TO_READ.findall(text))

    def without_tokens(self) -> dict[str, str]:
        """The text of each file, by its path in a home folder."""
        texts = {name: secrets.without_logins(text) for name, text in self._texts.items()}
        return {**texts, home.GIT_CONFIG: self.git_config(with_logins=False)}

    def has_tokens(self, name: str) -> bool:
        return _holds_tokens(self._texts.get(name, ""))

    def git_config(self, with_logins: bool) -> str:
        """The system's and the user's git settings as one file."""
        return _as_file(self._git_entries(local=False, with_logins=with_logins))

    def repository_config(self) -> str:
        return _as_file([*self._git_entries(local=True, with_logins=False), *_IN_THE_PRIVATE_REPOSITORY])

    def _git_entries(self, local: bool, with_logins: bool) -> Iterator[tuple[str, str]]:
        for is_local, key, value in self._git:
            if is_local != local or _GIT_KEYS_LEFT_OUT.fullmatch(key):
                continue
            if not with_logins:
                key, value = secrets.without_url_logins(key), secrets.without_url_logins(value)
                if _GIT_LOGINS.fullmatch(key) or secrets.is_secret_variable(key.rpartition(".")[2], value):
                    continue
            yield key, value

    def _git_listing(self) -> str:
        return "\n".join(f"{key}={value}" for _, key, value in self._git)


def has_tokens_in_home_folder(name: str) -> bool:
    """Whether `~/name` is a settings file with tokens, even if a variable has the tool use another."""
    return name in home.SETTINGS and _holds_tokens(_read(Path.home() / name))


def _holds_tokens(text: str) -> bool:
    return secrets.without_logins(text) != text


def _as_file(entries: Iterable[tuple[str, str]]) -> str:
    lines = []
    for key, value in entries:
        section, _, rest = key.partition(".")
        subsection, _, name = rest.rpartition(".")
        heading = f"{section} {_quoted(subsection)}" if subsection else section
        lines.append(f"[{heading}]\n\t{name} = {_quoted(value)}\n")
    return "".join(lines)


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def _read(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig", "surrogateescape")
    except OSError:
        return ""
