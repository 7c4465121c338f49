"""The best past descriptions, in the file that opencode-skill-creator keeps them in."""

import uuid
from collections.abc import Callable, Sequence
from pathlib import Path

from pydantic import ConfigDict, Field

from orchestrator.core.errors import Refused
from orchestrator.core.text import one_line
from orchestrator.evals import documents
from orchestrator.evals.documents import CamelRecord
from orchestrator.opencode import user_config
from orchestrator.system import app_folders, locks

SIZE = 50
EXAMPLES = 5


class LibraryEntry(CamelRecord):
    """A description that scored well."""

    model_config = ConfigDict(extra="allow")

    id: str = Field(default_factory=lambda: str(uuid.uuid4()))
    skill_name: str
    description: str
    pass_rate: float = Field(ge=0, le=1)
    notes: str = ""
    created_at: str = Field(default_factory=documents.now)

    def __str__(self) -> str:
        return one_line(f"{self.skill_name} ({self.pass_rate:.0%}): {self.description}", 1200)


def path() -> Path:
    return user_config.global_folder() / "gold-standards.json"


def entries() -> list[LibraryEntry]:
    """The best first."""
    form = "Repair it, or move it aside to start an empty library."
    return _ranked(documents.read(path(), list[LibraryEntry], form)) if path().exists() else []


def examples(leave_out: str = "") -> list[LibraryEntry]:
    """The best entries, less those of the skill `leave_out`: they were chosen by its test queries."""
    return [each for each in entries() if each.skill_name != leave_out][:EXAMPLES]


def add(entry: LibraryEntry) -> bool:
    """It replaces an entry with the same skill and text. Returns whether it is among those kept."""
    same = (entry.skill_name, entry.description)
    return entry in _change(lambda old: [*(e for e in old if (e.skill_name, e.description) != same), entry])


def remove(id: str) -> None:
    if all(each.id != id for each in entries()):
        raise Refused(f"The library has no entry with the id {one_line(id)}. List it to see the ids.")
    _change(lambda old: [each for each in old if each.id != id])


def _change(change: Callable[[list[LibraryEntry]], list[LibraryEntry]]) -> list[LibraryEntry]:
    with locks.exclusive(app_folders.data() / "library.lock"):
        kept = _ranked(change(entries()))[:SIZE]
        documents.write(path(), kept)
    return kept


def _ranked(found: Sequence[LibraryEntry]) -> list[LibraryEntry]:
    return sorted(found, key=lambda each: -each.pass_rate)
