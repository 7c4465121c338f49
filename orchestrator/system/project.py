"""Find the project from any folder in it, without running git: the session hook has no time for that."""

import os

CYCLE_VARIABLE = "ORCHESTRATE_CYCLE"
DEFAULT_CYCLE = "default"
"""What the user calls the cycle that has no name."""
CYCLE_NAME = r"[a-z0-9][a-z0-9_-]{0,39}"


class Project:
    """A checkout, and the places where one of its cycles is recorded. `git_dir` is None outside git."""

    def __init__(self, root: str, git_dir: str | None = None, cycle: str | None = None) -> None:
        self.root = root
        self.git_dir = git_dir
        self.cycle = None if cycle == DEFAULT_CYCLE else cycle
        """The name of a cycle that runs beside the default one."""

    @property
    def common_dir(self) -> str:
        """The git folder that all worktrees of the repository share."""
        git_dir = self.git_dir or os.path.join(self.root, ".git")
        return _follow(os.path.join(git_dir, "commondir"), "") or git_dir

    def skillful(self, *names: str) -> str:
        return os.path.join(self.root, ".skillful", *names)

    def cycle_file(self, *names: str) -> str:
        """A file for people to read or edit, such as the handoff or the plan. Each cycle has its own."""
        return self.skillful(*self._cycle_folder(), *names)

    def record(self, *names: str) -> str:
        """A path beside the journal, out of reach of `git clean`. Each checkout and cycle has its own."""
        common = self.common_dir
        git_dir = self.git_dir or common
        linked = () if git_dir == common else ("linked", os.path.basename(git_dir))
        return os.path.join(common, "skillful", *linked, *self._cycle_folder(), *names)

    def with_cycle(self, name: str) -> "Project":
        return Project(self.root, self.git_dir, name)

    def cycle_names(self) -> list[str]:
        """The cycles of this checkout that have a journal."""
        folder = self.with_cycle(DEFAULT_CYCLE).record("cycles")
        names = [DEFAULT_CYCLE, *(sorted(os.listdir(folder)) if os.path.isdir(folder) else ())]
        return [name for name in names if os.path.exists(self.with_cycle(name).record("journal.db"))]

    def _cycle_folder(self) -> tuple[str, ...]:
        return ("cycles", self.cycle) if self.cycle else ()


def selected_cycle() -> str | None:
    """The name that `--cycle` or its variable gives. None for the default cycle."""
    name = os.path.basename(os.environ.get(CYCLE_VARIABLE, "")).strip(".")
    return None if name in ("", DEFAULT_CYCLE) else name


def locate(start: str = ".") -> Project:
    """The nearest checkout at or above `start`; outside git, `start` itself."""
    folder = start = os.path.realpath(start)
    cycle = selected_cycle()
    while True:
        dot_git = os.path.join(folder, ".git")
        git_dir = _follow(dot_git, "gitdir:") or dot_git
        if os.path.exists(os.path.join(git_dir, "HEAD")):
            return Project(folder, git_dir, cycle)
        if folder == os.path.dirname(folder):
            return Project(start, None, cycle)
        folder = os.path.dirname(folder)


def _follow(pointer: str, prefix: str) -> str | None:
    if not os.path.isfile(pointer):
        return None
    with open(pointer, "rb") as file:
        target = os.fsdecode(file.readline()).removeprefix(prefix).strip()
    return os.path.realpath(os.path.join(os.path.dirname(pointer), target))
