"""Infer what a task needs from what the tasks before it wrote."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from orchestrator.plans.infer import snippets
from orchestrator.plans.infer.written_files import Writes
from orchestrator.plans.model import Cause, Reason
from orchestrator.plans.parse import paths
from orchestrator.toolchains.registry import is_for_tests, is_manifest

Prerequisites = Iterator[tuple[int, Reason]]
"""Positions of earlier tasks, each with the reason for waiting for it."""

_LOOK_BACK = 16
"""How many earlier files or writers one path or import may match. It keeps the time linear."""
_COMMON_NAME = re.compile(r"(?:readme|index|__init__|main|mod|lib|cmakelists|makefile|package|tsconfig)\b")
_PATH_LIKE = re.compile(r"[\w./@\[\]-]++", re.A)


@dataclass(frozen=True, slots=True)
class TaskEvidence:
    """The parts of one task from which dependencies are inferred."""

    text: str
    writes: Writes
    code: snippets.SnippetNames
    produces: str
    consumes: str

    @property
    def writes_code(self) -> bool:
        return not all(map(paths.is_prose, self.writes))


class EarlierTasks:
    """An index of the files that the tasks so far write, and of the names that they define."""

    def __init__(self) -> None:
        self._writers: dict[str, list[int]] = {}
        self._spelling: dict[str, str] = {}
        self._created: set[str] = set()
        self._by_suffix: dict[str, list[str]] = defaultdict(list)
        self._by_module: dict[str, list[str]] = defaultdict(list)
        self._by_folder: dict[str, list[str]] = defaultdict(list)
        self._patterns: dict[str, list[str]] = defaultdict(list)
        self._new_manifests: dict[str, str] = {}
        self._definers: dict[str, int] = {}
        self._producers: dict[str, int] = {}
        self._installers: dict[str, int] = {}
        self._names_used_by: dict[int, frozenset[str]] = {}

    def add(self, position: int, task: TaskEvidence) -> None:
        for path, is_new in task.writes.items():
            file = self._same_file(path.lower()) or path.lower()
            if file not in self._writers:
                self._index(file, path, is_new)
            self._writers[file].append(position)
        self._names_used_by[position] = task.code.uses
        produced = snippets.quoted_names(task.produces)
        self._producers.update(dict.fromkeys(produced, position))
        if task.writes_code:
            self._definers.update(dict.fromkeys(task.code.defines, position))
        for name in filter(snippets.is_distinctive, produced):
            self._definers.setdefault(name, position)
        if any(map(is_manifest, task.writes)):
            for package in task.code.packages:
                self._installers.setdefault(package.lower().replace("-", "_"), position)

    def _index(self, file: str, spelling: str, is_new: bool) -> None:
        self._writers[file], self._spelling[file] = [], spelling
        if is_new:
            self._created.add(file)
            if is_manifest(spelling):
                self._new_manifests.setdefault(posixpath.join(posixpath.dirname(file), ""), file)
        if _is_pattern(file):
            self._patterns[_root(file)].append(file)
        for suffix in paths.suffixes(file):
            self._by_suffix[suffix].append(file)
        # Go imports a folder.
        is_go = file.endswith(".go") and not is_for_tests(file)
        for suffix in paths.suffixes(posixpath.dirname(file) if is_go else snippets.module_of(file)):
            self._by_module[suffix].append(file)
        for folder in ("", *paths.folders(file)):
            self._by_folder[folder].append(file)

    def _same_file(self, path: str) -> str | None:
        """The earlier file that a path means, though one may be absolute, or a bare name."""
        if path in self._writers:
            return path
        longer = self._by_suffix.get(path, [])
        if len(longer) == 1 and (longer[0][0] == "/" or not _COMMON_NAME.match(path)):
            return longer[0]
        for suffix in paths.suffixes(path):
            if suffix in self._writers and (path[0] == "/" or not _COMMON_NAME.match(suffix)):
                return suffix
        return None

    def shared_files(self, task: TaskEvidence) -> Prerequisites:
        for path in task.writes:
            lower = path.lower()
            same = self._same_file(lower)
            files = [same] if same else []
            for folder in ("", *paths.folders(lower)):
                files += [p for p in self._patterns.get(folder, [])[-_LOOK_BACK:] if _covers(p, lower)]
            if _is_pattern(lower):
                # The last task with the same pattern has waited for everything written before it.
                since = self._writers[same][-1] if same else -1
                inside = self._by_folder.get(_root(lower), [])
                files += [file for file in inside if self._writers[file][-1] > since and _covers(lower, file)]
            for file in files:
                yield self._writers[file][-1], Reason(Cause.SHARED_FILE, path)

    def inferred(self, task: TaskEvidence) -> Prerequisites:
        yield from self.imported(task)
        yield from self._used_names(task)
        yield from self._mentioned(task)
        yield from self._manifests_needed(task)

    def imported(self, task: TaskEvidence) -> Prerequisites:
        folders = list(dict.fromkeys(posixpath.dirname(path.lower()) for path in task.writes))[:_LOOK_BACK]
        own = {suffix for path in task.writes for suffix in paths.suffixes(snippets.module_of(path.lower()))}
        for each in task.code.imports:
            module = each.module.lower()
            for file in self._modules(module, folders, own)[-_LOOK_BACK:]:
                if (writer := self._supplier(file, each.names)) is not None:
                    yield writer, Reason(Cause.IMPORTS_FILE, self._spelling[file])
            for package in (module, module.partition("/")[0]):
                if (installer := self._installers.get(package.replace("-", "_"))) is not None:
                    yield installer, Reason(Cause.IMPORTS_PACKAGE, package)

    def _modules(self, module: str, folders: list[str], own: set[str]) -> list[str]:
        if module.startswith("."):
            targets = [posixpath.normpath(posixpath.join(folder, module)).lstrip("/") for folder in folders]
            files = [file for target in targets for file in self._by_module.get(target, [])[-_LOOK_BACK:]]
            if files or own.intersection(targets):
                return files
            module = module.lstrip("./")
        if module in own and module not in self._by_module:
            return []
        # An import may start with a name that is in no path: a Go module's address, a workspace alias.
        for suffix in paths.suffixes(module):
            if files := self._by_module.get(suffix, [])[-_LOOK_BACK:]:
                whole = suffix == module
                return [f for f in files if whole or "/" in suffix or f.endswith(".go")]
        return []

    def _supplier(self, file: str, names: frozenset[str]) -> int | None:
        """The last task that wrote this file and used one of the imported names."""
        recent = self._writers[file][-_LOOK_BACK:]
        for writer in reversed(recent):
            if not names or names & self._names_used_by[writer]:
                return writer
        is_new = file in self._created and not file.endswith("__init__.py")
        return recent[0] if is_new or len(recent) == _LOOK_BACK else None

    def _used_names(self, task: TaskEvidence) -> Prerequisites:
        for name in sorted(snippets.names(task.consumes) & task.code.uses):
            if name in self._producers:
                yield self._producers[name], Reason(Cause.CONSUMES_NAME, name)
        # A document can describe a function before it exists.
        for name in sorted(task.code.uses - task.code.own) if task.writes_code else ():
            if name in self._definers:
                yield self._definers[name], Reason(Cause.USES_NAME, name.rpartition(":")[2])

    def _mentioned(self, task: TaskEvidence) -> Prerequisites:
        """Files that an earlier task creates. One that exists already can be read at any time."""
        own = {suffix for path in task.writes for suffix in paths.suffixes(path.lower())}
        own_folders = {folder for path in task.writes for folder in paths.folders(path.lower())}
        is_test = any(map(is_for_tests, task.writes))  # a test may read a folder that others fill
        for word in dict.fromkeys(_PATH_LIKE.findall(task.text.lower())):
            word = re.sub(r"^(?:\.{0,2}/)+", "", word.rstrip(".")) if "." in word or "/" in word else ""
            if not word or word in own or len(word) > 260:
                continue
            if (file := self._same_file(word)) and file in self._created:
                yield self._writers[file][-1], Reason(Cause.REFERS_TO_FILE, self._spelling[file])
            elif is_test and "/" in word.strip("/") and (folder := word.rstrip("/") + "/") not in own_folders:
                for file in self._by_folder.get(folder, [])[-_LOOK_BACK:]:
                    if file in self._created:
                        yield self._writers[file][0], Reason(Cause.REFERS_TO_FILE, folder)

    def _manifests_needed(self, task: TaskEvidence) -> Prerequisites:
        """Nothing can be built or tested before the project's manifest exists."""
        for path in task.writes:
            for folder in () if paths.is_prose(path) else ("", *paths.folders(path.lower())):
                if manifest := self._new_manifests.get(folder):
                    yield self._writers[manifest][0], Reason(Cause.NEW_MANIFEST, self._spelling[manifest])


def _is_pattern(path: str) -> bool:
    return path.endswith("/") or "*" in path


def _root(pattern: str) -> str:
    """The folder that everything under a folder or glob is in."""
    return posixpath.join(posixpath.dirname(pattern.partition("*")[0]), "")


def _covers(pattern: str, path: str) -> bool:
    if "*" not in pattern:
        return path.startswith(pattern)
    return fnmatchcase(path, pattern.replace("[", "[[]").replace("**/", "*"))
