"""Read a skill into memory and check it, so that nothing is written unless all of it can be."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from orchestrator.core.errors import Refused
from orchestrator.skills import bundle, fragments
from orchestrator.system.files import MEGABYTE, is_inside

SIZE_LIMIT = 100 * MEGABYTE

_FILE, _PROGRAM, _LINK = b"file", b"program", b"link"


class _Item(NamedTuple):
    name: str
    kind: bytes
    content: bytes
    """A link's content is its target."""


@dataclass(frozen=True)
class SkillPackage:
    """A skill's files in memory, as they will be installed."""

    items: list[_Item]
    scripts: list[str]

    def digest(self) -> str:
        """Hash the files' names, contents and run bits."""
        digest = hashlib.sha256()
        for name, kind, content in sorted(self.items, key=lambda item: os.fsencode(item.name)):
            digest.update(b"%s\0%s\0%d\0" % (os.fsencode(name), kind, len(content)))
            digest.update(content)
        return f"sha256:{digest.hexdigest()}"

    def changes_since(self, old: "SkillPackage") -> list[str]:
        """Name each file that was added, changed or removed, as in `changed SKILL.md`."""
        before = {item.name: item for item in old.items}
        after = {item.name: item for item in self.items}
        changes = []
        for name in sorted(before | after):
            if name not in before:
                changes.append(f"added {name}")
            elif name not in after:
                changes.append(f"removed {name}")
            elif before[name] != after[name]:
                changes.append(f"changed {name}")
        return changes

    def write(self, folder: Path) -> None:
        for parent in sorted({os.path.dirname(item.name) for item in self.items}):
            os.makedirs(os.path.join(folder, parent), exist_ok=True)
        for name, kind, content in self.items:
            path = os.path.join(folder, name)
            if kind == _LINK:
                os.symlink(content, path)
                continue
            mode = 0o777 if kind == _PROGRAM else 0o666
            with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                file.write(content)


def build(folder: Path, shared_folder: Callable[[], Path | None]) -> SkillPackage:
    """Read a source's skill and resolve its fragments. Links that leave the folder are refused."""
    entries = bundle.entries(folder)
    if sum(entry.size for entry in entries) > SIZE_LIMIT:
        raise Refused(f"It is larger than the limit of {SIZE_LIMIT // MEGABYTE} MB. Remove large files.")
    items = []
    size = 0
    for entry in entries:
        if entry.is_link:
            items.append(_Item(entry.name, _LINK, _contained_target(entry, folder)))
            continue
        if not entry.is_file:
            raise Refused(f"{entry.name} is not a regular file. Remove it from the source.")
        name, kind, content = _read(entry)
        if name.endswith(".md") and b"_shared/" in content:
            text = content.decode(errors="surrogateescape")
            if fragments.INCLUDE.search(text) and (shared := shared_folder()):
                content = fragments.resolve(text, shared).encode(errors="surrogateescape")
        if (size := size + len(content)) > SIZE_LIMIT:
            raise Refused(f"With its fragments it is larger than {SIZE_LIMIT // MEGABYTE} MB. Include less.")
        items.append(_Item(name, kind, content))
    return SkillPackage(items, [entry.name for entry in entries if entry.is_script])


def digest_of(folder: Path) -> str | None:
    installed = read_installed(folder)
    return installed.digest() if installed else None


def read_installed(folder: Path) -> SkillPackage | None:
    """Read an installed skill. Return None for a folder that installing could not have produced."""
    if folder.is_symlink() or not folder.is_dir() or os.path.lexists(folder / ".git"):
        return None
    try:
        entries = bundle.entries(folder)
    except Refused:
        return None
    if sum(entry.size for entry in entries) > SIZE_LIMIT:
        return None
    if not all(entry.is_file or entry.is_link for entry in entries):
        return None
    return SkillPackage([_read(entry) for entry in entries], [])


def _read(entry: bundle.BundleFile) -> _Item:
    if entry.is_link:
        return _Item(entry.name, _LINK, os.readlink(os.fsencode(entry.path)))
    return _Item(entry.name, _PROGRAM if entry.is_executable else _FILE, Path(entry.path).read_bytes())


def _contained_target(link: bundle.BundleFile, folder: Path) -> bytes:
    """Return the link's final target as a relative path, so that it still works once installed."""
    name, parent = link.name, os.path.dirname(link.path)
    if not is_inside(link.path, folder):
        raise Refused(f"{name} is a link that leaves the bundle. Replace it with a copy in the source.")
    if not os.path.exists(link.path) or is_inside(parent, link.path):
        raise Refused(f"{name} is a dangling or looping link. Remove it from the source.")
    return os.fsencode(os.path.relpath(os.path.realpath(link.path), os.path.realpath(parent)))
