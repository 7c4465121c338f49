"""Find OpenCode and ripgrep, or fetch pinned ones into the user's cache."""

import json
import os
import re
import shlex
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from orchestrator.core.errors import Misconfigured
from orchestrator.core.text import clip
from orchestrator.system import app_folders, files, locks, processes

PINNED = "1.19.5"
OLDEST = (1, 17)
_RIPGREP = "@vscode/ripgrep@1.18.0"
_FETCH_SECONDS = 900


@dataclass(frozen=True)
class Binary:
    """An OpenCode program on this machine."""

    path: Path
    version: str

    @property
    def major(self) -> int:
        return int(self.version.partition(".")[0])


def installed() -> Binary | None:
    """The OpenCode on PATH, else the pinned release if it has been fetched."""
    if found := shutil.which("opencode"):
        binary = Binary(Path(found), _version(Path(found).resolve()))
        if tuple(map(int, binary.version.split(".")[:2])) < OLDEST:
            raise Misconfigured(
                f"OpenCode {binary.version} at {found} is too old: 1.17 is the oldest that works. "
                "Run `opencode upgrade`."
            )
        return binary
    fetched = _programs_folder(f"opencode-{PINNED}") / "opencode"
    return Binary(fetched, PINNED) if fetched.exists() else None


def user_command() -> str:
    """The command that the user types to run OpenCode. A copy that we fetched is not on PATH."""
    fetched = None if shutil.which("opencode") else installed()
    return shlex.quote(str(fetched.path)) if fetched else "opencode"


def login_command() -> str:
    return f"`{user_command()} auth login`"


def models_command() -> str:
    return f"`{user_command()} models`"


def find() -> Binary:
    return installed() or fetch(PINNED)


def fetch(version: str) -> Binary:
    package = "opencode-ai" if version.startswith("1.") else "@opencode/cli"
    return Binary(_fetch(f"{package}@{version}", f"opencode-{version}", "opencode"), version)


def ripgrep() -> Path:
    """OpenCode's search tools need it, and would try to download it in the middle of a turn."""
    found = shutil.which("rg")
    return Path(found) if found else _fetch(_RIPGREP, "ripgrep", "rg")


def _programs_folder(name: str) -> Path:
    return app_folders.cache() / "programs" / name


def _fetch(package: str, name: str, program: str) -> Path:
    target = _programs_folder(name) / program
    if target.exists():
        return target
    if not shutil.which("npm"):
        raise Misconfigured(
            f"`{program}` is not on PATH, and there is no npm to fetch it with. Install either."
        )
    with (
        locks.exclusive(_programs_folder(".lock")),
        tempfile.TemporaryDirectory(dir=_programs_folder("")) as scratch,
    ):
        if target.exists():
            return target
        print(f"Fetching {package} into {target.parent} …", file=sys.stderr)
        options = ["--prefix", scratch, "--ignore-scripts", "--no-audit", "--no-fund"]
        done = processes.run(["npm", "install", *options, package], Path(scratch), _FETCH_SECONDS)
        # npm installs every build that might suit this machine; the one with the shortest name is the fastest.
        builds = sorted(Path(scratch).glob(f"node_modules/**/bin/{program}"), key=lambda path: len(str(path)))
        build = next((path for path in builds if path.stat().st_size > files.MEGABYTE and _runs(path)), None)
        if done.code or not build:
            raise Misconfigured(
                f"Could not fetch {package}:\n{clip(done.output, 1000)}\n"
                f"Check your network, or install `{program}` yourself and put it on PATH."
            )
        target.parent.mkdir(exist_ok=True)
        build.replace(target)
    return target


def _runs(program: Path) -> bool:
    program.chmod(0o755)
    return processes.run([str(program), "--version"], program.parent, 60).code == 0


def _version(program: Path) -> str:
    """The program's version. `--version` takes up to a second, so npm's files and our cache are tried first."""
    manifest = program.parent.parent / "package.json"
    package = json.loads(files.read_text(manifest)) if manifest.is_file() else {}
    if re.match(r"opencode-(ai|linux|darwin)|@opencode/cli", package.get("name", "")):
        return str(package["version"])
    if fetched := re.fullmatch(r"opencode-(\d+\.\d+\.\d+)", program.parent.name):
        return fetched[1]
    status = program.stat()
    remembered = app_folders.cache() / "versions" / f"{status.st_ino}-{status.st_size}-{status.st_mtime_ns}"
    if remembered.exists():
        return files.read_text(remembered)
    printed = processes.run([str(program), "--version"], Path(os.sep), 60).output
    if not (version := re.search(r"\d+\.\d+\.\d+", printed)):
        raise Misconfigured(f"`{program} --version` printed {clip(printed, 300)!r}. Reinstall OpenCode.")
    if status.st_size > files.MEGABYTE:  # a launcher script stays the same across upgrades
        files.write_text(remembered, version[0])
    return version[0]
