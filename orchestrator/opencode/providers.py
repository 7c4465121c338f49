"""Read a server's answers about the user's providers and models, on either major version."""

import contextlib
import os
import re
from dataclasses import dataclass
from datetime import date
from typing import Any

from orchestrator.core.models import ModelInfo, ModelRef
from orchestrator.opencode import user_data

_MILLISECONDS_A_DAY = 86_400_000
# Other variables that OpenCode takes as a login, such as GITHUB_TOKEN, are usually set for another program.
_MODEL_KEY_VARIABLE = re.compile(r".*_API_KEY|AWS_BEARER_TOKEN_BEDROCK")


@dataclass(frozen=True)
class ProviderListing:
    """What an OpenCode server offers."""

    models: dict[str, ModelInfo]
    """Every model that the user can reach, by `provider/model`."""
    set_up: frozenset[str]
    """The providers that the user has logged in to, configured or given an API key."""
    key_variables: frozenset[str]
    """The environment variables that providers take their keys from."""


def listing_v1(providers: list[dict[str, Any]]) -> ProviderListing:
    logins = user_data.auth_file_logins()
    models = [_model_v1(each["id"], *item) for each in providers for item in each["models"].items()]
    set_up = {
        each["id"]
        for each in providers
        if each["id"] in logins or each["source"] == "config" or any(map(_holds_model_key, each["env"]))
    }
    variables = {name for each in providers for name in each["env"]}
    return ProviderListing(
        {model.ref.name: model for model in models}, frozenset(set_up), frozenset(variables)
    )


def listing_v2(
    listed: list[dict[str, Any]], integrations: list[dict[str, Any]], providers: list[dict[str, Any]]
) -> ProviderListing:
    models = [_model_v2(each) for each in listed if each.get("enabled", True)]
    connected = [each for each in integrations if each.get("connections")]
    logged_in = {
        each["id"]
        for each in connected
        for connection in each["connections"]
        if connection["type"] != "env" or _holds_model_key(connection["name"])
    }
    # A provider is "enabled" when it is in the config, or is a local server that has answered.
    set_up = {
        each["id"]
        for each in providers
        if each["activation"] == "enabled" or each.get("integrationID") in logged_in
    }
    variables = {name for each in connected for method in each["methods"] for name in method.get("names", [])}
    return ProviderListing(
        {model.ref.name: model for model in models}, frozenset(set_up), frozenset(variables)
    )


def _holds_model_key(variable: str) -> bool:
    return bool(_MODEL_KEY_VARIABLE.fullmatch(variable) and os.environ.get(variable))


def _model_v1(provider: str, name: str, model: dict[str, Any]) -> ModelInfo:
    capabilities, cost = model["capabilities"], model.get("cost", {})
    return ModelInfo(
        ref=ModelRef(provider, name),
        input_price=cost.get("input", 0),
        output_price=cost.get("output", 0),
        family=model.get("family", ""),
        release_day=_days_since_1970(model.get("release_date", "")),
        context=model["limit"]["context"],
        variants=tuple(model.get("variants", ())),
        calls_tools=capabilities["toolcall"],
        text_only={kind for kind, given in capabilities["output"].items() if given} == {"text"},
        stable=model.get("status", "active") == "active",
        is_mode=name.startswith(model["api"]["id"] + "-"),
    )


def _model_v2(model: dict[str, Any]) -> ModelInfo:
    capabilities = model["capabilities"]
    cost = model["cost"][0] if model["cost"] else {}  # later entries are for very long prompts
    return ModelInfo(
        ref=ModelRef(model["providerID"], model["id"]),
        input_price=cost.get("input", 0),
        output_price=cost.get("output", 0),
        family=model.get("family", ""),
        release_day=int(model["time"]["released"] // _MILLISECONDS_A_DAY),
        context=model["limit"]["context"],
        variants=tuple(variant["id"] for variant in model["variants"]),
        calls_tools=capabilities["tools"],
        text_only=capabilities["output"] == ["text"],
        stable=model["status"] == "active",
        is_mode=model["id"].startswith(model["modelID"] + "-"),
    )


def _days_since_1970(text: str) -> int:
    """Zero for a date that is missing or malformed, as it may be in a user's own config."""
    with contextlib.suppress(ValueError):
        return (date.fromisoformat(text) - date(1970, 1, 1)).days
    return 0
