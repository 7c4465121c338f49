"""Which programs a shell command runs, and which files it plainly writes."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import dropwhile

from orchestrator.toolchains import shell

_PREFIX = re.compile(r"\w+=.*|-.*|env|sudo|command|exec|nohup|time")
_WRITE_EVERY_OPERAND = ("tee", "touch", "rm", "mv")
_WRITE_THE_LAST = ("cp", "ln", "install", "truncate")


@dataclass(frozen=True)
class ShellCommand:
    """One simple command of a command line, with the folder that it runs in."""

    folder: str
    words: list[str]
    redirected: tuple[str, ...]

    @property
    def program(self) -> str:
        return os.path.basename(self.words[0]) if self.words else ""

    @property
    def operands(self) -> list[str]:
        return [word for word in self.words[1:] if word and not word.startswith("-")]

    def written(self) -> list[str]:
        """Absolute paths. Those that depend on a variable are left out."""
        named = list(self.redirected)
        if self.program in _WRITE_EVERY_OPERAND:
            named += self.operands
        elif self.program in _WRITE_THE_LAST:
            named += self.operands[-1:]
        elif self.program in ("sed", "perl") and any(re.match(r"-\w{0,2}i|--in-p", w) for w in self.words):
            named += [word for word in self.operands if "*" in word[:1] or os.path.isfile(self.path(word))]
        elif self.program == "patch" or self.words[:2] == ["git", "apply"]:
            named.append(".")
        return [path for path in map(self.path, named) if "$" not in path]

    def path(self, word: str) -> str:
        return os.path.join(self.folder, os.path.expanduser(word))


def commands(line: str, folder: str) -> Iterator[ShellCommand]:
    for simple in (each for statement in shell.parse(line) for each in statement.commands):
        words = list(dropwhile(_PREFIX.fullmatch, simple.words))
        is_comparison = "[[" in words or "]]" in words  # in there, `>` redirects nothing
        yield (command := ShellCommand(folder, words, () if is_comparison else simple.outputs))
        if command.program == "cd":
            folder = command.path(next(iter(command.operands), "~"))
        elif command.program in ("sh", "bash", "zsh") and {"-c", "-lc"} & set(words):
            yield from commands(next(iter(command.operands), ""), folder)
