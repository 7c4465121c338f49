"""Run git. Only this package's git modules spell its arguments."""

import os
import re
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from orchestrator.core.errors import Misconfigured

# A hook or an IDE may have launched us with these set, which would aim every command at its repository.
for _name in ("DIR", "WORK_TREE", "INDEX_FILE", "COMMON_DIR", "OBJECT_DIRECTORY", "NAMESPACE", "PREFIX"):
    os.environ.pop(f"GIT_{_name}", None)

_TRIES = 10
_HALF_ADDED = re.compile(r"worktrees/[^/\s]+/(commondir|HEAD)")
_QUIET = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}


class GitFailed(Misconfigured):
    """A git command exited with an error."""


@dataclass(frozen=True)
class GitResult:
    """The exit code of a git command, and what it printed."""

    code: int
    text: str
    error: str


class Git:
    """git's command interface for one folder. Safe to share between threads."""

    def __init__(self, folder: str | Path, *options: str) -> None:
        self.folder = Path(folder)
        self._options = options

    def attempt(
        self,
        *args: str,
        stdin: str | None = None,
        env: Mapping[str, str] | None = None,
        seconds: float | None = None,
    ) -> GitResult:
        # A command that lists the worktrees fails if it meets one that another thread is just adding.
        for _ in range(_TRIES):
            output = self._run(args, stdin, env, seconds)
            if not (output.code and _HALF_ADDED.search(output.error)):
                break
            time.sleep(0.05)
        return output

    def _run(
        self, args: tuple[str, ...], stdin: str | None, env: Mapping[str, str] | None, seconds: float | None
    ) -> GitResult:
        try:
            import git as gitpython  # slow to import, and `log` and an idle `next` run no git
        except ImportError:
            raise Misconfigured("git was not found. Install git 2.38 or newer and try again.") from None
        with tempfile.TemporaryFile() if stdin is not None else open(os.devnull, "rb") as source:
            if stdin is not None:
                source.write(stdin.encode(errors="surrogateescape"))
                source.seek(0)
            code, out, error = gitpython.Git(self.folder).execute(
                ["git", *self._options, *args],
                istream=source,
                with_extended_output=True,
                with_exceptions=False,
                stdout_as_string=False,
                strip_newline_in_stdout=False,
                kill_after_timeout=seconds,
                env={**_QUIET, **(env or {})},
                # Ctrl-C must not cut a command short; those with a time limit talk to a remote and may ask.
                start_new_session=seconds is None,
            )
        return GitResult(code, out.decode(errors="surrogateescape"), error)

    def __call__(
        self,
        *args: str,
        stdin: str | None = None,
        env: Mapping[str, str] | None = None,
        seconds: float | None = None,
    ) -> str:
        """What the command printed, less its last newline."""
        output = self.attempt(*args, stdin=stdin, env=env, seconds=seconds)
        if output.code:
            command = next(word for word in args if not word.startswith("-") and "=" not in word)
            raise GitFailed(
                f"`git {command}` failed in {self.folder}: {output.error.strip() or output.text.strip()}\n"
                "Fix that, then run the command again."
            )
        return output.text.removesuffix("\n")

    def paths(self, *args: str) -> list[str]:
        """The entries that a command with `-z` printed."""
        return [entry for entry in self(*args).split("\0") if entry]
