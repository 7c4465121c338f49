"""What the user can do next, as data. The terminal, the chat and the evals each word it for themselves."""

import shlex
from dataclasses import dataclass

PLACEHOLDERS = {
    "start": "IDEA",
    "fix": "BUG",
    "answer": "YOUR ANSWER",
    "revise": "NOTE",
    "tell": "NOTE",
    "add": "TASK",
    "retry": "HINT",
}
"""By command, what our advice shows in place of the user's own text. The command refuses that very text."""


@dataclass(frozen=True)
class Command:
    """One of our commands, as a shell would take it. A choice between arguments is one command for each."""

    name: str
    arguments: str = ""
    purpose: str = ""
    """Follows the command in a sentence, such as "to archive the cycle"."""

    @classmethod
    def with_text(cls, name: str, purpose: str = "") -> "Command":
        """A command whose argument is the user's own text."""
        return cls(name, f'"{PLACEHOLDERS[name]}"', purpose)

    @classmethod
    def on_task(cls, name: str, task: str, purpose: str = "") -> "Command":
        """A plan chooses its tasks' ids, so they are quoted."""
        return cls(name, shlex.quote(task), purpose)


@dataclass(frozen=True)
class Advice:
    """The user's next action."""

    by_hand: str = ""
    """What to do first without our help, such as "Free some space"."""
    commands: tuple[Command, ...] = ()
    """Commands to choose from."""
    resume: bool = False
    """Whether the user then carries on with the work that stopped."""
    otherwise: Command | None = None
    """A different way out."""


def run(*commands: Command, resume: bool = False) -> Advice:
    """Advice to run one of these commands."""
    return Advice(commands=commands, resume=resume)


def resume(after: str = "", otherwise: Command | None = None) -> Advice:
    """Advice to carry on, once the user has done what `after` says."""
    return Advice(by_hand=after, resume=True, otherwise=otherwise)


def retry_with_hint(task: str) -> Command:
    return Command("retry", f'{shlex.quote(task)} --note "{PLACEHOLDERS["retry"]}"')


ABANDON = Command("abandon", purpose="to archive the cycle and keep its branch")
_ABOUT_NO_CYCLE = ("list", "doctor", "init")
DOCTOR = Command("doctor")
NEW_CYCLE = run(
    Command.with_text("start"), Command("start", "--plan FILE"), Command.with_text("fix", "to open a cycle")
)


@dataclass(frozen=True)
class Wording:
    """Words advice for the terminal. Another front end overrides how commands are spelled."""

    cycle: str | None = None
    """The named cycle that the user is working on, which each command then has to name too."""

    def command(self, command: Command) -> str:
        cycle = f"--cycle {self.cycle}" if self.cycle and command.name not in _ABOUT_NO_CYCLE else ""
        return f"`{' '.join(filter(None, ('orchestrate', command.name, command.arguments, cycle)))}`"

    def resume(self, advice: Advice) -> str:
        """What to run in order to carry on. Empty if this front end carries on by itself."""
        return self.command(Command("next"))

    def sentence(self, advice: Advice) -> str:
        to_run = [_either([self._with_purpose(command) for command in advice.commands])]
        if advice.resume:
            to_run.append(self.resume(advice))
        commands = ", then ".join(filter(None, to_run))
        if advice.by_hand and commands:
            text = f"{advice.by_hand}, then run {commands}."
        elif commands:
            text = f"Run {commands}."
        else:
            text = f"{advice.by_hand}." if advice.by_hand else ""
        if advice.otherwise:
            text += f" Or run {self._with_purpose(advice.otherwise)}."
        return text.strip()

    def message(self, cause: str, advice: Advice | None) -> str:
        """What happened, followed by what to do about it."""
        if advice is None:
            return cause
        separator = "\n" if "\n" in cause else " "
        return f"{cause}{separator}{self.sentence(advice)}".strip()

    def _with_purpose(self, command: Command) -> str:
        return f"{self.command(command)} {command.purpose}".rstrip()


def _either(choices: list[str]) -> str:
    if len(choices) <= 1:
        return "".join(choices)
    return f"{', '.join(choices[:-1])} or {choices[-1]}"
