"""Hold back one dispatch's requests while their provider fails, or send them to a fallback model."""

import math
import threading
import time
from collections.abc import Callable, Sequence

from orchestrator.agents.provider_errors import ProviderError
from orchestrator.agents.provider_waits import Backoff, ProviderWaits
from orchestrator.core import advice
from orchestrator.core.dispatch import Dispatch, ProviderWait
from orchestrator.core.errors import Interrupted, ProviderPaused, RunPaused
from orchestrator.core.models import ModelRef
from orchestrator.system import diagnostic_log

_POLL_SECONDS = 0.2
_BUDGET_CHECK_SECONDS = 30
_LONGEST_HOLD_SECONDS = 120
"""A longer wait happens between turns, so that the next request starts with a fresh login token."""
OTHER_MODELS = "or set other models in .skillful/config.yaml"

log = diagnostic_log.logger(__name__)


class ProviderGate:
    """Says which model one dispatch may ask and when, and shows its waits in the dispatch's record."""

    def __init__(
        self,
        waits: ProviderWaits,
        model: str,
        fallbacks: Sequence[str],
        dispatch: Dispatch,
        stop: threading.Event,
        may_spend: Callable[[], None],
        publish: Callable[[], None],
    ) -> None:
        self._waits = waits
        self._dispatch = dispatch
        self._stop = stop
        self._may_spend = may_spend
        self._publish = publish
        self._model = model
        self._is_probing = False
        provider = ModelRef.parse(model).provider
        # Some quotas are for one model, so a fallback of the same provider has a wait of its own.
        self._wait_names = {model: provider}
        for ref in map(ModelRef.parse, fallbacks):
            self._wait_names.setdefault(str(ref), ref.name if ref.provider == provider else ref.provider)

    def wait_for_model(self) -> str:
        """The model for the next turn, once there is one. Raises RunPaused or Interrupted if the run must stop."""
        model = self._wait_for_model(math.inf)
        assert model
        return model

    def admit_request(self) -> bool:
        """Waits a short while, if need be. False means that the turn must end, to wait longer or change model."""
        deadline = time.time() + _LONGEST_HOLD_SECONDS
        while self._wait_for_model(deadline) == self._dispatch.model:
            is_probe = self._waits.start_request(self._wait_names[self._dispatch.model], time.time())
            if is_probe is not None:
                self._is_probing = is_probe
                return True
        return False

    def provider_answered(self) -> None:
        if self._is_probing:
            log.info("%s answers again.", self._dispatch.model)
            self._waits.probe_succeeded(self._wait_names[self._dispatch.model])
        self._is_probing = False

    def request_failed(self, error: ProviderError) -> None:
        model, now = self._dispatch.model, time.time()
        backoff = self._waits.failed(self._wait_names[model], error, self._is_probing, now)
        self._is_probing = False
        log.info("%s is not asked again for %.0f s.", self._wait_names[model], backoff.until - now)
        if not backoff.is_hopeless:
            self._show(model, backoff, is_waiting=True)

    def _wait_for_model(self, deadline: float) -> str | None:
        """None if the wait lasts beyond the deadline."""
        budget_checked_at = time.monotonic()
        while time.time() <= deadline:
            model, blocked = self._first_free_model()
            if model:
                self._show(self._model, blocked.get(self._model), is_waiting=False)
                return model
            recoverable = [name for name, backoff in blocked.items() if not backoff.is_hopeless]
            if not recoverable:
                raise _pause(self._model, blocked[self._model])
            soonest = min(recoverable, key=lambda name: blocked[name].until)
            self._show(soonest, blocked[soonest], is_waiting=True)
            if blocked[soonest].until > deadline:
                break
            if self._stop.wait(_POLL_SECONDS):
                raise Interrupted("Stopped.")
            if time.monotonic() - budget_checked_at > _BUDGET_CHECK_SECONDS:
                self._may_spend()  # other agents may have spent the budget, and the run waits for this one
                budget_checked_at = time.monotonic()
        return None

    def _first_free_model(self) -> tuple[str | None, dict[str, Backoff]]:
        """The first model that may be asked now, and the backoffs of those before it."""
        blocked: dict[str, Backoff] = {}
        for model, wait_name in self._wait_names.items():
            backoff = self._waits.blocking(wait_name, time.time())
            if backoff is None:
                return model, blocked
            blocked[model] = backoff
            if not backoff.is_long:
                break  # a short wait is better than a change of model, which loses the prompt cache
        return None, blocked

    def _show(self, model: str, backoff: Backoff | None, is_waiting: bool) -> None:
        dispatch, wait, waiting = self._dispatch, None, ""
        if backoff:
            error = backoff.error
            wait = ProviderWait(
                model=model,
                kind=error.kind,
                message=error.message,
                until=backoff.until,
                is_long=backoff.is_long,
            )
            waiting = error.message if is_waiting else ""
        if (dispatch.provider_wait, dispatch.waiting) != (wait, waiting):
            dispatch.provider_wait, dispatch.waiting = wait, waiting
            self._publish()


def _pause(model: str, backoff: Backoff) -> RunPaused:
    error = backoff.error
    too_long = "That is longer than `limits.quota_hours` allows."
    if error.kind == "credit":
        cause, remedy = f"the credit for {model} is out.", "Add credit to your account"
    elif error.kind == "quota" and error.retry_seconds:
        reset = time.strftime("%d %b %H:%M", time.localtime(backoff.until))
        cause, remedy = f"the quota for {model} is spent until {reset}. {too_long}", "Wait until then"
    elif error.kind == "quota":
        cause, remedy = f"the quota for {model} is still spent after waiting.", "Wait until it resets"
    else:
        cause, remedy = f"{model} is still failing after waiting.", "Wait until it recovers"
    return ProviderPaused(
        "quota" if error.kind in ("credit", "quota") else "provider",
        cause,
        error.message,
        advice.resume(f"{remedy}, {OTHER_MODELS}"),
    )
