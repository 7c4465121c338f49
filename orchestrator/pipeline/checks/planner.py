"""Work out what to install and to run on one tree, from the stated commands and from detection."""

import hashlib
import threading
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from orchestrator.core.work import FROM_CONFIG, FROM_PLAN, FROM_SCOUT, CheckPart, Commands, Commit
from orchestrator.system import host
from orchestrator.system.git.repository import Repository
from orchestrator.toolchains import commands, detection, registry
from orchestrator.toolchains.files import FileTree, Folder
from orchestrator.toolchains.model import CandidateCheck, Detection, SetupCommand


@dataclass(frozen=True)
class CheckPlan:
    """The set-up and the checks of one commit."""

    commit: Commit
    top: Folder
    setup: tuple[SetupCommand, ...]
    checks: tuple[CheckPart, ...]
    excluded: tuple[CheckPart, ...]
    """What failed on the baseline, and does not run."""
    left_out: tuple[str, ...]
    """The detected checks that a written `verify` does not run."""
    detection: Detection
    is_written: bool
    """Whether the user or the scout has said how to run the tests, so that detection is not the last word."""
    install_key: str
    """Equal for two plans whose installs give the same dependencies."""
    stated: Commands

    @property
    def command(self) -> str:
        return " && ".join(check.command for check in self.checks)

    @property
    def has_test_files(self) -> bool:
        return any(map(registry.has_test_name, self.top.files))

    @property
    def is_empty_project(self) -> bool:
        """Whether the tree has neither tests nor a manifest, as before the first task of a new project."""
        return not self.has_test_files and not any(map(registry.is_manifest, self.top.files))

    def only(self, wanted: Collection[CheckPart]) -> "CheckPlan":
        """The plan with just these checks, and with the builds that they may need."""
        chosen = {check.command for check in wanted}
        return replace(self, checks=tuple(c for c in self.checks if c.command in chosen or c.kind == "build"))

    def only_tests(self) -> "CheckPlan":
        return self.only([check for check in self.checks if check.kind == "test"])


class CheckPlanner:
    """Makes plans for the commits of one repository. Safe to share between threads."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._text = lru_cache(maxsize=1024)(repository.read_blob)
        self.top = lru_cache(maxsize=8)(self._top)
        self._detect = lru_cache(maxsize=32)(self._detect_anew)
        self._plans = lru_cache(maxsize=8)(self._plan)
        self._planning = threading.Lock()

    def plan(self, commit: Commit, stated: Commands) -> CheckPlan:
        with self._planning:  # threads often ask for the same plan at once, and one is enough to make it
            return self._plans(commit, stated)

    def _top(self, tree: str) -> Folder:
        entries = self._repository.files(tree)
        return FileTree(entries, partial(self._read, entries), host.this_machine()).folder("")

    def _read(self, entries: dict[str, tuple[str, str]], path: str) -> str:
        mode, blob = entries[path]
        return self._text(blob) if mode.startswith("100") else ""

    def _detect_anew(self, tree: str) -> Detection:
        files = self.top(tree).tree
        return detection.detect(files.paths, files.text, files.host)

    def _plan(self, commit: Commit, stated: Commands) -> CheckPlan:
        top, found = self.top(commit.tree), self._detect(commit.tree)
        excluded = tuple(part for part in stated.waived if part.outcome == "excluded")
        failed_setups = {part.command for part in excluded if part.kind == "setup"}
        setup = tuple(each for each in _setup(stated, found, top) if each.shell not in failed_setups)
        checks = [] if stated.verify else list(_detected_checks(found, excluded, top))
        scouted = stated.scouted.verify if stated.scouted else ()
        planned = (stated.planned_verify,) if stated.planned_verify else ()
        written = ((FROM_CONFIG, stated.verify), (FROM_SCOUT, scouted), (FROM_PLAN, planned))
        for origin, texts in written:
            for piece in (piece for text in texts for piece in commands.pieces(text, top)):
                signature = commands.signature(piece, top)
                if all(commands.signature(check.command, top) != signature for check in checks):
                    checks.append(CheckPart(command=piece, kind=commands.kind(piece, top), origin=origin))
        left_out = _left_out(found, checks, top) if stated.verify else ()
        key = self.manifests_hash(commit, [each.shell for each in setup])
        is_written = bool(stated.verify or scouted)
        return CheckPlan(
            commit, top, setup, tuple(checks), excluded, left_out, found, is_written, key, stated
        )

    def mentions(self, commit: Commit, word: str) -> bool:
        return bool(self._repository.files_with(commit.tree, [word]))

    def manifests_hash(self, commit: Commit, more: Collection[str] = ()) -> str:
        """Changes with `more`, and with every file that decides what is installed."""
        entries, top = self._repository.files(commit.tree), self.top(commit.tree)
        paths = list(filter(registry.affects_install, entries))
        packages = [package for path in paths for package in registry.local_packages(top, path)]
        paths += [package.join(name) for package in packages for name in package.files]
        return hashlib.sha256(ascii((more, [(path, entries[path]) for path in paths])).encode()).hexdigest()[
            :20
        ]


def as_part(candidate: CandidateCheck) -> CheckPart:
    return CheckPart(
        command=candidate.shell, kind=candidate.kind, origin=candidate.origin, folder=candidate.folder
    )


def _setup(stated: Commands, found: Detection, top: Folder) -> Iterator[SetupCommand]:
    written = stated.setup
    if written is None and stated.scouted:
        written = stated.scouted.setup
    chosen = list(found.setup if written is None else _written_setup(written, top, stated.setup is None))
    if stated.planned_setup and stated.planned_setup != written:
        chosen += _written_setup(stated.planned_setup, top, by_model=True)
    yield from dict.fromkeys(chosen)


def _written_setup(written: str, top: Folder, by_model: bool) -> Iterator[SetupCommand]:
    installs, rest = commands.leading_installs(written, top)
    if installs:
        yield SetupCommand("", installs, by_model=by_model)
        # The install also ran scripts such as `prepare`. What they build must come from each commit's sources.
        yield from (
            replace(each, by_model=by_model) for each in commands.builds_during_install(installs, top)
        )
    if rest:
        yield SetupCommand("", rest, only_dependencies=False, by_model=by_model)


def _detected_checks(found: Detection, excluded: Collection[CheckPart], top: Folder) -> Iterator[CheckPart]:
    names = {part.command for part in excluded}
    present = {candidate.shell for candidate in found.checks}
    # A detected command may list the project's files, and so change although it is the same check.
    reworded = {(part.kind, part.folder, part.origin) for part in excluded if part.command not in present}
    not_set_up = [top.at(part.folder) for part in excluded if part.kind == "setup"]
    for candidate in found.checks:
        if any(folder.contains(candidate.folder) for folder in not_set_up):
            continue
        if (
            candidate.shell not in names
            and (candidate.kind, candidate.folder, candidate.origin) not in reworded
        ):
            yield as_part(candidate)
        elif candidate.fallback and not {candidate.fallback.shell} & (names | present):
            yield as_part(candidate.fallback)


def _left_out(found: Detection, checks: Collection[CheckPart], top: Folder) -> tuple[str, ...]:
    written = [check.command for check in checks]
    return tuple(each.shell for each in found.checks if not commands.covers(written, each.shell, top))
