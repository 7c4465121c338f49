"""The files of one commit, as detection reads them."""

import bisect
import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any


@dataclass(frozen=True)
class Host:
    """What the machine offers. Each question takes time to answer, so it is asked only when needed."""

    find_program: Callable[[str], str | None]
    """The path of a program, given its name or its path. None if there is no such program."""
    printed: Callable[..., str] = lambda *words: ""
    """Runs a command of these words, once, and gives its output."""
    variables: Collection[str] = ()

    def has_program(self, name: str) -> bool:
        return self.find_program(name) is not None


class FileTree:
    """The tracked files of a commit, and the machine on which its commands will run."""

    def __init__(self, paths: Collection[str], read: Callable[[str], str], host: Host) -> None:
        self.paths = sorted(paths)
        self.host = host
        self.damaged: dict[str, str] = {}
        """By path: why a file that was asked for does not parse."""
        self._path_set = frozenset(paths)
        self._read = read
        self._texts: dict[str, str] = {}
        self._folders: dict[str, Folder] = {}

    def has(self, path: str) -> bool:
        return path in self._path_set

    def text(self, path: str) -> str:
        """The file's text, or an empty string if there is no such file."""
        if self.has(path) and path not in self._texts:
            self._texts[path] = (
                self._read(path).removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
            )
        return self._texts.get(path, "")

    def folder(self, path: str) -> "Folder":
        """The folder at `path`. The top of the repository is the empty string."""
        return self._folders.setdefault(path, Folder(self, path))


@dataclass(frozen=True)
class Folder:
    """One folder of a `FileTree`. Its methods take names that are relative to it.

    A file that does not parse reads as empty, and is listed in the tree's `damaged`.
    """

    tree: FileTree
    path: str
    _parsed: dict[str, dict[str, Any]] = field(default_factory=dict, compare=False, repr=False)

    @cached_property
    def files(self) -> list[str]:
        """Every file in the folder or below it."""
        paths = self.tree.paths
        if not self.path:
            return paths
        # "0" is the character after "/".
        first, end = bisect.bisect_left(paths, f"{self.path}/"), bisect.bisect_left(paths, f"{self.path}0")
        return [path[len(self.path) + 1 :] for path in paths[first:end]]

    @cached_property
    def names(self) -> list[str]:
        """The files directly in the folder."""
        return [name for name in self.files if "/" not in name]

    def matching(self, pattern: str) -> list[str]:
        """Those of `files` that match a regular expression whole."""
        return list(filter(_remembering_matcher(pattern), self.files))

    def join(self, name: str) -> str:
        """The path of `name` from the top of the repository."""
        path = posixpath.normpath(posixpath.join(self.path, name))
        return "" if path == "." else path

    def at(self, name: str) -> "Folder":
        return self.tree.folder(self.join(name))

    def route_to(self, other: "Folder") -> str:
        """The relative path from this folder to `other`."""
        return posixpath.relpath(f"/{other.path}", f"/{self.path}")

    def and_parents(self) -> Iterator["Folder"]:
        """This folder, then each one above it."""
        parts = self.path.split("/") if self.path else []
        return (self.tree.folder("/".join(parts[:length])) for length in range(len(parts), -1, -1))

    def parents(self) -> list["Folder"]:
        """The folders above this one, nearest first."""
        return list(self.and_parents())[1:]

    def contains(self, path: str) -> bool:
        """Whether `path`, from the top of the repository, is this folder or lies in it."""
        return not self.path or path == self.path or path.startswith(f"{self.path}/")

    def first(self, *names: str) -> str | None:
        """The first of these files that exists."""
        return next((name for name in names if self.tree.has(self.join(name))), None)

    def has(self, *names: str) -> bool:
        """Whether any of these files exists."""
        return self.first(*names) is not None

    def has_folder(self, name: str) -> bool:
        return bool(self.at(name).files)

    def text(self, name: str) -> str:
        return self.tree.text(self.join(name))

    def json(self, name: str) -> dict[str, Any]:
        return self.parsed(name, json.loads)

    def toml(self, name: str) -> dict[str, Any]:
        return self.parsed(name, tomllib.loads)

    def yaml(self, name: str) -> dict[str, Any]:
        """Every scalar is read as a string, so the key `on` and the version `1.10` stay as they were typed."""
        return self.parsed(name, _load_yaml)

    def parsed(self, name: str, loads: Callable[[str], Any]) -> dict[str, Any]:
        """The mapping that `loads` reads from a file. `loads` raises ValueError for a damaged one."""
        if name not in self._parsed:
            self._parsed[name] = {}
            try:
                self._parsed[name] = table(loads(self.text(name))) if self.has(name) else {}
            except (ValueError, RecursionError) as error:
                self.tree.damaged[self.join(name)] = " ".join(str(error).split())[:200]
        return self._parsed[name]


def parse_mapping(text: str, loads: Callable[[str], Any]) -> dict[str, Any]:
    """The mapping that `loads` reads from a text that is no file of the tree. Empty if it is damaged."""
    try:
        return table(loads(text.removeprefix("\ufeff")))
    except (ValueError, RecursionError):
        return {}


def take_values(target: dict[str, Any], source: Any, dotted_keys: Collection[str]) -> None:
    """Make `target` the same as `source` under keys such as `tool.uv.sources`."""
    for dotted in dotted_keys:
        *parents, key = dotted.split(".")
        if (value := value_at(source, *parents, key)) is not None:
            place = target
            for parent in parents:
                place[parent] = table(place, parent)
                place = place[parent]
            place[key] = value
        elif value_at(target, *parents, key) is not None:
            del value_at(target, *parents)[key]


def json_with_new_keys(dotted_keys: Collection[str], old: str, new: str) -> str:
    """The old JSON object, with what the new one has under those keys."""
    merged = parse_mapping(old, json.loads)
    take_values(merged, parse_mapping(new, json.loads), dotted_keys)
    return json.dumps(merged)


@cache
def _remembering_matcher(pattern: str) -> Callable[[str], object]:
    """Each commit of a run is searched, and they have nearly the same paths."""
    return cache(re.compile(pattern).fullmatch)


def _load_yaml(text: str) -> Any:
    # Imported here because `plan show` loads the registry, and must start quickly.
    import yaml

    try:
        return yaml.load(text, Loader=yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ValueError(f"{error.problem}{line}") from error
    except yaml.YAMLError as error:
        raise ValueError(str(error)) from error


def value_at(data: Any, *keys: str) -> Any:
    """The value under these nested keys, or None."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def table(data: Any, *keys: str) -> dict[str, Any]:
    """The mapping under these nested keys. Anything else reads as empty."""
    found = value_at(data, *keys)
    return {str(key): value for key, value in found.items()} if isinstance(found, dict) else {}


def items(data: Any, *keys: str) -> list[Any]:
    """The list under these nested keys. A single value reads as a list of one."""
    found = value_at(data, *keys)
    if found is None:
        return []
    return found if isinstance(found, list) else [found]


def strings(data: Any, *keys: str) -> list[str]:
    """The strings among `items`."""
    return [each for each in items(data, *keys) if isinstance(each, str)]


def strings_at_any_depth(data: Any) -> Iterator[str]:
    """The strings among the values of nested tables and lists."""
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list):
        for each in data.values() if isinstance(data, dict) else data:
            yield from strings_at_any_depth(each)


def string(data: Any, *keys: str) -> str:
    """The string under these nested keys. Anything else reads as empty."""
    found = value_at(data, *keys)
    return found if isinstance(found, str) else ""


def flag(data: Any, key: str, default: bool = False) -> bool:
    """A YAML boolean, which we read as a string, in any of its spellings."""
    word = string(data, key).lower()
    return word in ("true", "yes", "on") or (default and word not in ("false", "no", "off"))
