"""The expected ways for a command to stop. Each error names its cause and the user's next action."""

# The session hook imports this module, and has no time to import `typing` or `dataclasses`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from orchestrator.core.advice import Advice


class OrchestrateError(Exception):
    """An expected error. It is shown to the user as a message, never as a traceback."""

    exit_code = 1
    kind = "blocked"
    """What sort of stop this is, as the journal and `status --json` name it."""

    def __init__(self, cause: str, advice: "Advice | None" = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.advice = advice

    def __str__(self) -> str:
        """The message for a log. A front end words `cause` and `advice` itself, since it knows the cycle."""
        if self.advice is None:
            return self.cause
        from orchestrator.core.advice import Wording

        return Wording().message(self.cause, self.advice)


class Refused(OrchestrateError):
    """The request is invalid or not allowed now, or the work is blocked."""


class Misconfigured(OrchestrateError):
    """The usage, the configuration or the environment is wrong."""

    exit_code = 2
    kind = "error"


class ServerError(Misconfigured):
    """The server that runs our agents died, or answered with an error of its own."""


class Waiting(OrchestrateError):
    """The run cannot go on until the user has answered a question."""

    exit_code = 3
    kind = "question"


class RunPaused(Waiting):
    """The run stops with its steps left open, for a reason such as a spent budget."""

    def __init__(self, kind: str, cause: str, advice: "Advice | None" = None) -> None:
        super().__init__(cause, advice)
        self.kind = kind


class ProviderPaused(RunPaused):
    """A pause that a model's provider caused. `reason` tells of the provider alone, and not of the cycle."""

    def __init__(self, kind: str, what: str, provider_message: str, advice: "Advice") -> None:
        super().__init__(kind, f"Paused: {what}\nThe provider says: {provider_message}", advice)
        self.reason = f"{what} The provider says: {provider_message}"


class Interrupted(OrchestrateError):
    """The user pressed Ctrl-C, or ran `orchestrate stop`."""

    exit_code = 130
    kind = "stopped"
