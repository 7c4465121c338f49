"""Tell when two commands are the same check, so that none runs twice under two names."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from orchestrator.toolchains import registry
from orchestrator.toolchains.calls import ProgramCall
from orchestrator.toolchains.files import Folder

CheckSource = Literal["ci", "script", "hook", "standard"]


@dataclass(frozen=True, eq=False)
class ToolRun:
    """One program that a check runs, in the terms by which two runs are compared."""

    call: ProgramCall
    source: CheckSource
    origin: str
    name: str
    paths: frozenset[str]
    """The files and folders that it is pointed at, from the top of the repository."""
    selectors: frozenset[str] = frozenset()

    @classmethod
    def of(cls, call: ProgramCall, source: CheckSource, origin: str) -> "ToolRun":
        text, everything = " ".join(call.command.words), frozenset({call.folder.path})
        if not call.tool or call.effect == "own":
            test_files = filter(_is_one_test_file, _existing_paths(call.command.words, call.folder))
            return cls(call, source, origin, text, frozenset(test_files) or everything)
        paths = frozenset(_existing_paths(call.command.words[1:], call.folder)) or everything
        found = re.finditer(rf"(?<= )(?:{call.tool.selectors})(?= |$)", text) if call.tool.selectors else ()
        return cls(call, source, origin, call.tool.name, paths, frozenset(each[0] for each in found))

    def reaches(self, path: str) -> bool:
        return any(not each or f"{path}/".startswith(f"{each}/") for each in self.paths)

    @property
    def picks_few_tests(self) -> bool:
        pattern = self.call.tool.narrowing if self.call.tool else ""
        return bool(pattern and re.search(rf" (?:{pattern})(?:[ =]|$)", " ".join(self.call.command.words)))


def _is_one_test_file(path: str) -> bool:
    """Unlike `test_docs.py`, a program called `run_tests.py` or `test.js` is taken to run them all."""
    runs_all = re.fullmatch(r"((run|all)[-_]?)?tests?\.\w+", posixpath.basename(path))
    return registry.has_test_name(path) and not runs_all


def _existing_paths(words: Sequence[str], folder: Folder) -> Iterator[str]:
    for previous, word in pairwise(("", *words)):
        # A glob, or Go's `./...`, stands for the folder that it starts in.
        start, *rest = re.split(r"[*{]|\.\.\.", word.partition("::")[0])
        path = posixpath.dirname(start) if rest else start
        is_setting = re.fullmatch(r"-c|-r|--(config|require|cov|bootstrap|ignore\S*|exclude)", previous)
        is_operand = word and not word.startswith("-") and not is_setting
        if is_operand and (folder.has(path) or folder.has_folder(path)):
            yield folder.join(path)


class AdoptedRuns:
    """The tool runs of the checks adopted so far."""

    def __init__(self, is_member: Callable[[Folder, Folder], bool]) -> None:
        """`is_member` says whether a package's folder belongs to a workspace's."""
        self.runs: list[ToolRun] = []
        self._by_folder: dict[str, list[ToolRun]] = defaultdict(list)
        self._is_member = is_member

    def add(self, run: ToolRun) -> None:
        self.runs.append(run)
        self._by_folder[run.call.folder.path].append(run)

    def at_or_above(self, folder: Folder) -> list[ToolRun]:
        return [run for each in folder.and_parents() for run in self._by_folder.get(each.path, ())]

    def covering(self, new: ToolRun) -> ToolRun | None:
        """An adopted run that makes `new` needless."""
        nearby = [old for old in self.at_or_above(new.call.folder) if self._checks_folder_of(old, new)]
        for old in nearby:
            if old.name == new.name and old.selectors == new.selectors and all(map(old.reaches, new.paths)):
                return old
        if new.call.kind == "test":
            return _covering_tests([old for old in nearby if old.source != new.source], new)
        return next((old for old in nearby if _has_authority_over(old, new)), None)

    def _checks_folder_of(self, old: ToolRun, new: ToolRun) -> bool:
        here, there = new.call.folder, old.call.folder
        if here == there or any(map(here.contains, old.paths)):
            return True
        is_recursive = old.call.tool is not None and old.call.tool.covers_subfolders
        return is_recursive and self._is_member(here, there) and old.reaches(here.path)


def _has_authority_over(old: ToolRun, new: ToolRun) -> bool:
    """Where two places run one linter with different arguments, the first says how the project is checked."""
    is_elsewhere = old.source != new.source or (old.origin != new.origin and new.source != "ci")
    same_purpose = old.call.kind == new.call.kind or new.source in ("hook", "standard")
    return old.name == new.name and is_elsewhere and same_purpose


def _covering_tests(earlier: Sequence[ToolRun], new: ToolRun) -> ToolRun | None:
    """CI may leave out the tests that need services, and we follow it. But a few tests do not stand for a suite."""
    suffixes = new.call.toolchain.suffixes if new.call.toolchain else ()

    def is_alike(old: ToolRun) -> bool:
        # The project's own way to run a language's tests replaces the standard one, whatever it is.
        same_language = old.call.toolchain is not None and old.call.toolchain.suffixes == suffixes
        return old.name == new.name or (new.source == "standard" and same_language)

    alike = [old for old in earlier if old.call.kind == "test" and is_alike(old) and not old.picks_few_tests]
    if not alike:
        return None
    tests = registry.named_tests(new.call.folder, suffixes)
    reached = sum(any(old.reaches(path) for old in alike) for path in tests)
    return alike[0] if 2 * reached >= len(tests) else None
