"""The models that the user can reach, which of them plays each role, and the user's permission rules."""

import difflib
import os
import threading
import time
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from orchestrator.core import advice
from orchestrator.core.config import Models
from orchestrator.core.errors import Misconfigured, ServerError
from orchestrator.core.models import ModelInfo, ModelRef, flagship, propose_ladder
from orchestrator.core.next_step import RoleModels
from orchestrator.opencode import binary, user_config
from orchestrator.opencode.api import Client, ProviderListing, Server, recent_models, tools_always_asked_about
from orchestrator.opencode.tools import DEFAULT_AGENT, Rule
from orchestrator.system import diagnostic_log

log = diagnostic_log.logger(__name__)

T = TypeVar("T")
MODEL_VARIABLE = "ORCHESTRATE_MODEL"
"""Names the user's current model, ahead of what OpenCode's files say. The chat sets it to its own model."""
_DISCOVERY_SECONDS = 4
"""How long 2.x is given to find local models. It allows each of its requests to Ollama one second."""


class ProviderNotChosen(Misconfigured):
    """The user has set up several providers, and has not picked a model of any."""

    def __init__(self, ladders: dict[str, list[str]]) -> None:
        self.ladders = ladders
        choices = "".join(f"\n  {provider}: {' → '.join(ladder)}" for provider, ladder in ladders.items())
        super().__init__(
            f"You have not picked a model in OpenCode, and several providers are set up:{choices}",
            advice.Advice(
                by_hand="Pick a model with `/models` in OpenCode",
                otherwise=advice.Command("init", "--provider NAME", "to use one of these ladders"),
            ),
        )


def expected_models(project: Path, configured: Models) -> set[str] | None:
    """The models that a run will probably use, without starting OpenCode. None if only OpenCode can tell."""
    if configured.ladder:
        return configured.named()
    config = user_config.load(project, project)
    recent = [str(ref) for ref in recent_models()[:1]]
    for name in (_overriding_model(project), config.get("model"), *recent):
        if isinstance(name, str):
            return {name, *configured.named()}
    return None


def _overriding_model(project: Path) -> str | None:
    """A choice that outranks the `model` in OpenCode's config."""
    name = os.environ.get(MODEL_VARIABLE, "").strip()
    if name and not ModelRef.parse(name).model:
        raise Misconfigured(f"{MODEL_VARIABLE} is `{name}`. Write it as provider/model, or unset it.")
    return name or user_config.default_agent_model(user_config.load(project, project))


class ModelCatalog:
    """Asks the user's OpenCode what it offers, and remembers the answers. Safe to share between threads."""

    def __init__(
        self,
        server: Server,
        configured: Models,
        project: Path,
        agent: str,
        withhold_variables: Callable[[set[str]], None],
    ) -> None:
        """`agent` is any agent of ours. `withhold_variables` is told which variables hold provider keys."""
        self._server = server
        self._configured = configured
        self._project = project
        self._agent = agent
        self._withhold_variables = withhold_variables
        self._lock = threading.RLock()
        self._rules: list[Rule] | None = None
        self._listing: ProviderListing | None = None
        self._discovery_ends: float | None = None

    def user_rules(self) -> list[Rule]:
        """The user's rules for all agents, then what they forbid their own coding agent in particular."""
        server = self._server
        with self._lock:
            if self._rules is None:
                general = self._query(lambda client: client.rules(server.idle, self._agent))
                build = self._query(lambda client: client.rules(server.idle, DEFAULT_AGENT, wait=False))
                denials = [rule for rule in build if rule.action == "deny" and rule.pattern != "*"]
                self._rules = general + [rule for rule in denials if rule not in general]
            return self._rules

    def tools_needing_consent(self) -> list[str]:
        """The tools that the user's OpenCode asks about before every use."""
        return tools_always_asked_about(self.user_rules())

    def is_priced(self, model: str) -> bool:
        info = self._list().models.get(ModelRef.parse(model).name)
        return info is not None and info.is_priced

    def warnings(self, models: Collection[str]) -> list[str]:
        """What the user should know before relying on these models."""
        free = sorted(name for name in models if self._info(ModelRef.parse(name)).is_free_zen)
        if not free:
            return []
        return [
            f"{', '.join(free)}: OpenCode Zen may refuse its free models to agents other than OpenCode's own, "
            "and so to ours. If it does, use a paid model or another provider."
        ]

    def choose(self) -> RoleModels:
        """The configured models with defaults filled in. Refuses any that cannot be used."""
        models = self._configured
        ladder = models.ladder
        if not ladder:
            current = self._current_model()
            ladder = (str(current),) if current else tuple(self._ladder_of_provider(None))
        self.require({*ladder, *models.named()})
        top = ladder[-1]
        judge = models.judge or top
        return RoleModels(
            ladder=ladder, reviewer=models.reviewer or top, judge=judge, tester=models.tester or judge
        )

    def propose_ladder(self, provider: str | None = None) -> list[str]:
        """A ladder of this provider's best models. With None, one around the user's current model if any."""
        current = None if provider else self._current_model()
        if current is None:
            return self._ladder_of_provider(provider)
        self.require([str(current)])
        ladder = propose_ladder(self._info(current), self._list().models.values())
        return [str(current) if model.ref.name == current.name else model.ref.name for model in ladder]

    def require(self, models: Collection[str]) -> None:
        """Refuses a model that the user cannot reach, that cannot call tools, or that lacks the variant."""
        for ref in map(ModelRef.parse, sorted(models)):
            info = self._info(ref)
            if not info.calls_tools:
                raise Misconfigured(
                    f"`{ref.name}` cannot call tools, so it cannot work as an agent. Name another model under "
                    "`models:` in .skillful/config.yaml. If it can, set `tool_call` for it in OpenCode's config."
                )
            if ref.variant and ref.variant not in info.variants:
                known = f"Its variants are {', '.join(info.variants)}" if info.variants else "It has none"
                raise Misconfigured(
                    f"`{ref.name}` has no variant `{ref.variant}`. {known}. Correct or remove the part after `#`."
                )

    def _current_model(self) -> ModelRef | None:
        """The model that the user's own OpenCode would start with, if the user picked it."""
        if name := _overriding_model(self._project):
            return ModelRef.parse(name)
        self._list()
        if configured := self._query(lambda client: client.configured_model(self._server.idle)):
            return configured
        for ref in recent_models():
            info = self._find(ref)
            if info and info.calls_tools:
                return ref if ref.variant in info.variants else replace(ref, variant="")
        return None

    def _ladder_of_provider(self, provider: str | None) -> list[str]:
        """The ladder for this provider or, with None, for the only one that the user has set up."""

        def ladders(listing: ProviderListing) -> dict[str, list[str]]:
            models = listing.models.values()
            tops = [flagship(name, models) for name in ([provider] if provider else sorted(listing.set_up))]
            return {
                top.ref.provider: [m.ref.name for m in propose_ladder(top, models)] for top in tops if top
            }

        self._use_whole_catalog()
        found = self._search(ladders)
        if len(found) > 1:
            raise ProviderNotChosen(found)
        if found:
            return next(iter(found.values()))
        if provider:
            raise Misconfigured(
                f"OpenCode has no model of `{provider}` that suits an agent. {binary.models_command()} lists "
                f"yours, and {binary.login_command()} adds a provider."
            )
        raise Misconfigured(
            "OpenCode has no model that you picked, and no provider that you set up. Your code is not sent to a "
            f"free hosted model in their place. Run {binary.login_command()}, or pick a model with `/models` "
            "in OpenCode, then try again."
        )

    def _info(self, ref: ModelRef) -> ModelInfo:
        if info := self._find(ref):
            return info
        near = difflib.get_close_matches(ref.name, self._list().models, n=3, cutoff=0.4)
        hint = f" Nearest: {', '.join(near)}." if near else ""
        raise Misconfigured(
            f"OpenCode has no model `{ref.name}`, or you are not logged in to its provider.{hint}\n"
            f"{binary.models_command()} lists yours; set them under `models:` in .skillful/config.yaml."
        )

    def _find(self, ref: ModelRef) -> ModelInfo | None:
        return self._search(lambda listing: listing.models.get(ref.name))

    def _search(self, find_in: Callable[[ProviderListing], T]) -> T:
        """What `find_in` finds. If that is nothing, try the whole catalog, and wait for models to be discovered."""
        with self._lock:
            if found := find_in(self._list()):
                return found
            self._use_whole_catalog()
            if self._discovery_ends is None:
                wait = _DISCOVERY_SECONDS if self._server.client().loads_in_background else 0
                self._discovery_ends = time.monotonic() + wait
            while not (found := find_in(self._list())) and time.monotonic() < self._discovery_ends:
                time.sleep(0.25)
                self._listing = None
            return found

    def _list(self) -> ProviderListing:
        server = self._server
        with self._lock:
            while self._listing is None:
                self.user_rules()  # 2.x lists too few models until the directory has loaded
                listing = self._listing = self._query(lambda client: client.providers(server.idle))
                self._withhold_variables(set(listing.key_variables))
                if server.is_trimmed:
                    compaction = self._query(lambda client: client.compaction_model(server.idle))
                    if compaction and compaction.name not in listing.models:
                        self._use_whole_catalog()
            return self._listing

    def _use_whole_catalog(self) -> None:
        with self._lock:
            if self._server.use_whole_catalog():
                self._listing = None

    def _query(self, question: Callable[[Client], T]) -> T:
        """Ask a second time after an error, and again whenever the server has died meanwhile."""
        try:
            return question(self._server.client())
        except ServerError as error:
            log.warning("Asking OpenCode again, with its own model catalog, after: %s", error)
            self._use_whole_catalog()
            time.sleep(0.3)
        while True:
            client = self._server.client()  # which gives up on a server that keeps dying
            try:
                return question(client)
            except ServerError as error:
                time.sleep(0.3)
                if self._server.client() is client:
                    raise ServerError(
                        f"{error}\nCheck that `{binary.user_command()}` itself starts in {self._project}."
                    ) from None
