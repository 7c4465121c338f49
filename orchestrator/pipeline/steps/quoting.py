"""Put files in an agent's prompt, which saves it the turn in which it would read them."""

import posixpath
from collections.abc import Iterable

from orchestrator.core.work import Commit
from orchestrator.pipeline.steps.context import StepContext

REGULAR_FILE = ("100644", "100755")
_MOST_FILES = 20


def files_that_fit(
    context: StepContext, commit: Commit, paths: Iterable[str], room: int, already_shown: str = ""
) -> dict[str, str]:
    """By path, the text of those files that exist and fit in `room` characters, with secrets masked."""
    entries, quoted = context.repository.files(commit.tree), {}
    for path in [path for path in dict.fromkeys(paths) if path in entries][:_MOST_FILES]:
        mode, blob = entries[path]
        if mode not in REGULAR_FILE or posixpath.basename(path).startswith(".env"):
            continue
        text = context.repository.read_blob(blob)
        if 0 < len(text) <= room and "\0" not in text and text.strip() not in already_shown:
            quoted[path] = context.mask(text)
            room -= len(text)
    return quoted
