"""Give each cycle a branch name of its own, and remember which branches are ours."""

import shlex

from orchestrator.core.errors import Refused
from orchestrator.system import files, locks
from orchestrator.system.git.repository import Repository

_LOCK = "lock"


class BranchNames:
    """The names that cycles have reserved. All checkouts of a repository share them, as they share branches."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._folder = repository.common_dir / "skillful/branches"

    def reserve(self, cycle_id: str, wanted: str) -> str:
        """`wanted`, with a number added if it is taken. A cycle that asks again gets the same name."""
        with locks.exclusive(self._folder / _LOCK):
            reserved = self._reserved()
            if cycle_id not in reserved:
                reserved[cycle_id] = _free_name(wanted, {*reserved.values(), *self._existing()})
                files.write_text(self._folder / f"{cycle_id}.txt", reserved[cycle_id])
            return reserved[cycle_id]

    def our_refs(self) -> set[str]:
        """The refs that move when a cycle lands, pushes or fetches its own branch."""
        places = ("refs/heads", *(f"refs/remotes/{remote}" for remote in self._repository.remotes()))
        return {f"{place}/{name}" for name in self._reserved().values() for place in places}

    def _reserved(self) -> dict[str, str]:
        return {file.stem: files.read_text(file).strip() for file in self._folder.glob("*.txt")}

    def _existing(self) -> set[str]:
        """A name that a remote has is taken too: the branch could not be pushed there."""
        local = {ref.split("/", 2)[-1] for ref in self._repository.refs("refs/heads/")}
        return local | {ref.split("/", 3)[-1] for ref in self._repository.refs("refs/remotes/")}


def _free_name(wanted: str, taken: set[str]) -> str:
    """git stores a branch as a path, so `a` and `a/b` cannot both exist."""
    if blocker := next((name for name in taken if wanted.startswith(f"{name}/")), None):
        rename = shlex.join(("git", "branch", "-m", blocker, f"{blocker}-old"))
        raise Refused(
            f"The branch `{blocker}` blocks `{wanted}`. Rename it, for example with `{rename}`, "
            "or set `branch` in .skillful/config.yaml."
        )
    candidates = (wanted, *(f"{wanted}-{number}" for number in range(2, len(taken) + 3)))
    return next(name for name in candidates if not any(f"{each}/".startswith(f"{name}/") for each in taken))
