"""Read users' text files, and replace ours atomically."""

import os
import stat

from orchestrator.core.errors import Refused

MEGABYTE = 1024 * 1024
_UNFINISHED = ".unfinished"


def read_text(path: str | os.PathLike[str], limit: int = 10 * MEGABYTE) -> str:
    """UTF-8 text with any BOM dropped and line ends made `\\n`."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise Refused(f"{path} is not a regular file. Give the path of a text file.")
        if status.st_size > limit:
            raise Refused(f"{path} is larger than the limit of {limit / MEGABYTE:g} MB. Split or shorten it.")
        with open(path, encoding="utf-8-sig") as file:
            return file.read()
    except UnicodeDecodeError:
        raise Refused(f"{path} is not UTF-8 text. Save it as UTF-8 and try again.") from None
    except OSError as error:
        raise Refused(f"Cannot read {path}: {error.strerror}. Check the path and try again.") from None


def write_text(path: str | os.PathLike[str], text: str, mode: int | None = None) -> None:
    """Replace a file atomically, making its folder. It keeps its permissions unless `mode` is given."""
    target = os.path.realpath(path)
    os.makedirs(os.path.dirname(target), exist_ok=True)
    if mode is None and os.path.exists(target):
        mode = stat.S_IMODE(os.stat(target).st_mode)
    unfinished = f"{target}.{os.urandom(4).hex()}.{os.getpid()}{_UNFINISHED}"
    try:
        with open(unfinished, "x", encoding="utf-8", errors="replace", newline="") as file:
            if mode is not None:
                os.fchmod(file.fileno(), mode)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        os.replace(unfinished, target)
    finally:
        if os.path.exists(unfinished):
            os.unlink(unfinished)


def remove_unfinished(folder: str) -> None:
    """Delete what `write_text` left in a folder when its process was killed."""
    for name in os.listdir(folder) if os.path.isdir(folder) else ():
        writer = name.removesuffix(_UNFINISHED).rpartition(".")[2]
        if name.endswith(_UNFINISHED) and writer.isdecimal():
            try:
                os.kill(int(writer), 0)  # sends nothing, and fails if there is no such process of ours
            except (OSError, OverflowError):
                os.unlink(os.path.join(folder, name))


def is_inside(path: str | os.PathLike[str], folder: str | os.PathLike[str]) -> bool:
    """Whether `path` is `folder` or lies in it, once links are followed."""
    root = os.path.realpath(folder)
    return os.path.commonpath([os.path.realpath(path), root]) == root


def config_home() -> str:
    """Where git, OpenCode and pip keep a user's settings, on macOS too."""
    return os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
