"""The session hook: what a new agent session is told about the project. It must import very little."""

import os

from orchestrator.chat.handoff_status import HandoffStatus, relevant_status
from orchestrator.core.text import one_line
from orchestrator.system.project import DEFAULT_CYCLE, Project, locate

_DECISIONS = 4
_HOOK_SCALE = 4
"""The hook prints once for a session, so it may be longer than the chat's note, which goes with every request."""


def session_start() -> None:
    """Print the project's state. It never fails, because that could keep the session from starting."""
    try:
        text = describe(locate(), _HOOK_SCALE)
    except Exception as error:
        from orchestrator.system import diagnostic_log  # the hook has no time for it otherwise

        diagnostic_log.note_ignored("describing the project for a new session")
        text = f"orchestrate cannot read this project's state ({one_line(str(error))}). Run `orchestrate doctor`."
    try:  # noqa: SIM105 (contextlib is one more import)
        os.write(1, f"{text}\n".encode())
    except OSError:
        pass


def describe(project: Project, scale: int = 1) -> str:
    """The project's state, in at most about 1,600 bytes times `scale`."""
    status = relevant_status(project)
    handoff, running = status.handoff, status.running
    # Each is a label, a value, and the most bytes to show of the value.
    facts: list[tuple[str, str | None, int]] = [("Project:", project.root, 120)]
    if status.project is not project:
        facts.append(
            ("This worktree has no cycle. Run commands for the one below in", status.project.root, 120)
        )
    facts += [
        ("Cycle:" if status.is_open else "Last cycle:", handoff.name, 70),
        ("Phase:", "unknown" if status.fault else status.state, 20),
        ("Last action:", handoff.get("Last action"), 120),
    ]
    if status.is_open:
        decisions = handoff.items("Key decisions")
        latest = decisions[-_DECISIONS * scale :]
        heading = f"the last {len(latest)} of {len(decisions)}, from .skillful/handoff.md"
        facts += [
            ("Branch:", handoff.path("Current branch"), 60),
            ("Spec:", handoff.path("Spec"), 80),
            ("Plan:", handoff.path("Plan"), 80),
            ("Decisions:", heading if latest != decisions else None, 60),
            *(("Decided:", decision, 100) for decision in latest),
            (
                "Waiting for the user:",
                None if running or status.foreign else handoff.get("Waiting for"),
                260,
            ),
        ]
    others = [name for name in status.project.cycle_names() if name != (project.cycle or DEFAULT_CYCLE)]
    open_ones = [name for name in others if HandoffStatus(status.project.with_cycle(name)).is_open]
    facts.append(("Also open, by --cycle:", ", ".join(open_ones), 60))
    facts.append(("Next step:", _next_step(status, running), 200))
    return "\n".join(f"{label} {clip_to_bytes(value, size * scale)}" for label, value, size in facts if value)


def clip_to_bytes(text: str, size: int) -> str:
    """One line of at most `size` bytes."""
    line = one_line(text, size).encode()
    return line.decode() if len(line) <= size else line[: size - 3].decode(errors="ignore") + "…"


def _next_step(status: HandoffStatus, running: bool) -> str | None:
    if status.fault:
        return status.fault
    if running:
        return "None: a run is under way. `orchestrate status` shows how far it is."
    if status.foreign:
        return "orchestrate did not write this handoff. `orchestrate next` offers to take it over."
    return (
        status.handoff.get("Next step") or 'Nothing is in flight. `orchestrate start "IDEA"` opens a cycle.'
    )
