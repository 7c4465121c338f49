"""The chat's commands, and advice that names them."""

from orchestrator.core.advice import Advice, Command, Wording
from orchestrator.core.errors import OrchestrateError

ACTIONS = {
    "start": "Open a cycle: IDEA, --issue N, --spec FILE, --plan FILE, or --plan for the plan in the last reply",
    "fix": "Fix a bug, with a test that fails first",
    "next": "Continue the cycle",
    "answer": "Answer the pending question",
    "approve": "Approve the spec, the plan or a takeover",
    "revise": "Ask for a change to the draft or the branch: NOTE, or --findings",
    "tell": "Send a task a note: TASK NOTE",
    "add": "Add a task to the cycle",
    "retry": "Try a blocked task again: TASK [HINT]",
    "skip": "Leave a task out",
    "undo": "Revert a landed task",
    "sync": "Merge in the branch that the cycle started from",
    "status": "Show the phase, the tasks and the cost",
    "list": "List the cycles; --cycle NAME picks one in any command",
    "log": "Show what happened in the run, or in one TASK",
    "diff": "Show the change so far, or that of one TASK",
    "stop": "Stop the run; nothing is lost",
    "finish": "merge, pr, keep or discard the branch",
    "abandon": "Archive the cycle, and keep its branch",
    "unlock": "Allow edits in this session before the plan is approved",
}
READ_ONLY = ("status", "list", "log", "diff")
_ONLY_FOR_A_TERMINAL = ("--watch", "--note")


class ChatWording(Wording):
    """Words advice with slash commands."""

    def command(self, command: Command) -> str:
        if command.name not in ACTIONS:
            return f"{super().command(command)} in a terminal"
        # No shell reads a slash command, so its text needs no quotes.
        words = [word.strip('"') for word in command.arguments.split() if word not in _ONLY_FOR_A_TERMINAL]
        if self.cycle and command.name != "list":
            words += ["--cycle", self.cycle]
        return f"`{' '.join(('/orchestrate', command.name, *words))}`"

    def resume(self, advice: Advice) -> str:
        """The chat resumes the run by itself after each of its commands."""
        if advice.commands and all(command.name in ACTIONS for command in advice.commands):
            return ""
        return super().resume(advice)

    def error(self, error: OrchestrateError) -> str:
        return self.message(error.cause, error.advice)
