"""The files in one skill's folder."""

import codecs
import os
import re
import shutil
import stat
from dataclasses import dataclass
from pathlib import Path

from orchestrator.core.errors import Refused
from orchestrator.core.text import one_line
from orchestrator.skills.scan import SKIPPED

ENTRY_LIMIT = 10_000
DEPTH_LIMIT = 32

_INTERPRETERS = {
    **dict.fromkeys((".sh", ".bash"), "bash"),
    **dict.fromkeys((".js", ".mjs", ".cjs", ".ts"), "node"),
    ".py": "python3",
    ".rb": "ruby",
    ".pl": "perl",
    ".zsh": "zsh",
    ".ps1": "pwsh",
}
_SHEBANG = re.compile(rb"#!(?: +|(?=/))(\S+)[ \t]*([^\r\n]*)")


@dataclass(frozen=True)
class BundleFile:
    """A file or link in a skill's folder. Links are not followed."""

    name: str
    """The path inside the bundle."""
    path: str
    mode: int
    size: int

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)

    @property
    def is_executable(self) -> bool:
        return self.is_file and bool(self.mode & stat.S_IXUSR)

    @property
    def is_script(self) -> bool:
        """Whether an agent might run it, directly or through an interpreter."""
        if not self.is_file or self.name.endswith(".md"):
            return False
        return self.is_executable or self.name.endswith(tuple(_INTERPRETERS)) or self._is_program

    @property
    def lacks_run_bit(self) -> bool:
        """Whether it should be executable and is not.

        A file with no `#!` line may be a module, so it is exempt.
        """
        return self.is_script and not self.is_executable and (self.has_shebang or self.name.endswith(".sh"))

    @property
    def has_shebang(self) -> bool:
        try:
            return bool(_read_shebang(self.path))
        except OSError:
            return False

    @property
    def _is_program(self) -> bool:
        return (self.name.startswith("scripts/") or "." not in self.name) and self.has_shebang


def entries(folder: str | os.PathLike[str]) -> list[BundleFile]:
    """List a skill's files by name, leaving out version control, caches and installed dependencies."""
    found: list[BundleFile] = []
    pending = [(os.fspath(folder), "")]
    seen = 0
    while pending:
        path, prefix = pending.pop()
        with _scandir(path) as children:
            for child in children:
                seen += 1
                if seen > ENTRY_LIMIT or prefix.count("/") > DEPTH_LIMIT:
                    raise Refused(
                        f"{folder} is past the limit of {ENTRY_LIMIT:,} files or {DEPTH_LIMIT} folder levels "
                        "for one skill. Move the skill into a folder of its own."
                    )
                if child.name in SKIPPED or child.name == ".DS_Store":
                    continue
                if child.is_dir(follow_symlinks=False):
                    pending.append((child.path, f"{prefix}{child.name}/"))
                else:
                    status = child.stat(follow_symlinks=False)
                    found.append(BundleFile(prefix + child.name, child.path, status.st_mode, status.st_size))
    return sorted(found, key=lambda entry: entry.name)


def command_for(script: Path) -> list[str]:
    """The command that runs a script without changing it: by its `#!` line, or else by its extension."""
    name = one_line(script.name)
    interpreter = _read_shebang(str(script))
    if not interpreter and (by_extension := _INTERPRETERS.get(script.suffix.lower())):
        interpreter = [by_extension]
    if not interpreter and not os.access(script, os.X_OK):
        raise Refused(f"{name} is not a script: it has no `#!` line, known extension or run bit.")
    if interpreter and not shutil.which(interpreter[0]):
        raise Refused(f"{name} needs {one_line(interpreter[0])}, which was not found. Install it first.")
    return [*interpreter, str(script)]


def _read_shebang(path: str) -> list[str]:
    """The interpreter and its argument, if any. Unlike the kernel, this accepts a BOM and CRLF."""
    with open(path, "rb") as file:
        found = _SHEBANG.match(file.readline(1024).removeprefix(codecs.BOM_UTF8).partition(b"\0")[0])
    return [os.fsdecode(part.strip()) for part in found.groups() if part.strip()] if found else []


def _scandir(path: str) -> "os._ScandirIterator[str]":
    try:
        return os.scandir(path)
    except OSError as error:
        raise Refused(
            f"Cannot list {path}: {error.strerror}. Check that it is there and yours to read."
        ) from None
