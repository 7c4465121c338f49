"""Make the commit in which packages are downloaded: the user's code, with an agent's lists of dependencies."""

from typing import NamedTuple

from orchestrator.core.work import Commit
from orchestrator.system.git.repository import Repository
from orchestrator.toolchains import downloads


class DownloadSource(NamedTuple):
    """Where to download the packages of one commit."""

    users: Commit
    """The user's own code. It is that commit itself if agents have changed nothing that runs."""
    with_agents_lists: Commit | None = None
    """The user's code with that commit's dependencies. None if those are the user's, or cannot be used safely."""


def of(repository: Repository, commit: Commit, users: Commit | None) -> DownloadSource:
    users = users or repository.checkpoint(repository.empty_tree(), None)
    before, after = repository.files(users.tree), repository.files(commit.tree)
    changed = repository.changed_paths(users.tree, commit.tree)
    if all(path.endswith(".md") for path in changed):  # our spec and plan
        return DownloadSource(commit)
    lists = {path: after.get(path) for path in changed if downloads.rules_for(path)}
    # A link would bring in a file that has not been looked at.
    lists = {path: entry for path, entry in lists.items() if not entry or entry[0].startswith("100")}
    replaced = downloads.safe_lists(
        {path: repository.read_blob(entry[1]) for path, entry in lists.items() if entry},
        lambda path: repository.read_blob(before[path][1]) if path in before else "",
    )
    if not lists or replaced is None:
        return DownloadSource(users)
    lists |= {path: repository.write_blob(text) for path, text in replaced.items()}
    return DownloadSource(users, repository.checkpoint(repository.with_files(users.tree, lists), users))
