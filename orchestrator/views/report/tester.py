"""What the tester tried, for the report."""

import base64
from dataclasses import dataclass

from orchestrator.core import tryouts
from orchestrator.core.steps import TriedOut, TriedRequirement
from orchestrator.views.history import History


@dataclass(frozen=True)
class TesterEvidence:
    """The latest tryout of the branch, with our record of it."""

    summary: str
    statuses: dict[str, tryouts.RequirementStatus]
    tried: tuple[TriedRequirement, ...]
    screenshots: dict[str, str]
    """PNG files in base 64, by name."""
    screenshots_tree: str


def evidence(history: History) -> TesterEvidence:
    result = tryouts.latest(history.require_cycle().branch_review) or TriedOut()
    screenshots = {}
    if result.screenshots:
        # Imported here, because git's library is slow to load and most reports have no screenshots.
        from orchestrator.system.git.repository import Repository

        repository = Repository(history.project.root)
        if repository.resolve(result.screenshots.commit):  # git may have dropped those of a discarded cycle
            for name, (_, blob) in repository.files(result.screenshots.tree).items():
                screenshots[name] = base64.b64encode(repository.read_bytes(blob)).decode()
    tree = result.screenshots.tree if result.screenshots else ""
    return TesterEvidence(tryouts.describe(result), tryouts.statuses(result), result.tried, screenshots, tree)
