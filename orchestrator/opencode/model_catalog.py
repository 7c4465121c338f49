"""Cut OpenCode 1.x's model catalog down to the providers that a run uses.

OpenCode builds its table of thousands of models again for each directory, which is most of what a new worktree
costs. The entries that are kept are OpenCode's own, so logins, limits and prices work as before.
This depends on OpenCode's internals, so after any error the server is started again with its own catalog.
"""

import json
import mmap
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pyjson5

from orchestrator.opencode import user_data
from orchestrator.opencode.binary import Binary
from orchestrator.system import diagnostic_log

_LONGEST_ENTRY = 4 * 1024 * 1024


def trimmed(binary: Binary, providers: Collection[str], configured: dict[str, Any]) -> dict[str, Any] | None:
    """The catalog for these providers, or None if it cannot be made. `configured` are the user's own providers."""
    if os.environ.get("OPENCODE_MODELS_URL"):
        return None
    source = Path(os.environ.get("OPENCODE_MODELS_PATH") or user_data.downloaded_catalog())
    try:
        whole = json.loads(source.read_bytes()) if source.exists() else _built_in(binary.path, providers)
    except (OSError, ValueError, pyjson5.Json5Exception):
        diagnostic_log.note_ignored("reading OpenCode's model catalog")
        return None
    if not isinstance(whole, dict):
        return None
    if all(name in whole or configured.get(name, {}).get("models") for name in providers):
        return {name: whole[name] for name in providers if name in whole}
    return None


def _built_in(program: Path, providers: Collection[str]) -> dict[str, Any]:
    """Until it has downloaded a catalog, OpenCode uses a JavaScript literal inside its own file."""
    found = {}
    with program.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as code:
        for name in providers:
            if (start := code.rfind(f'{{id:"{name}",env:['.encode())) >= 0:
                literal = code[start : start + _LONGEST_ENTRY].decode(errors="replace")
                literal = re.sub(r":!([01])(?=[,}])", lambda m: ":true" if m[1] == "0" else ":false", literal)
                found[name] = pyjson5.decode(literal, some=True)
    return found
