"""How models are named, what is known about each, and which of them make a good ladder."""

import re
from collections.abc import Collection
from dataclasses import dataclass

# Families that are known to be good at coding, for providers that sell many makers' models.
_PREFERRED_FAMILIES = ("claude-opus", "gpt-sol")
_PREFERRED_FAMILIES_BY_PROVIDER = {"azure": ("gpt-sol", "gpt")}
# Made for other work, or too weak for ours. The catalog has no field that says so.
_UNSUITABLE_NAME = re.compile(r"guard|computer-use|deep-research|customtools|:free|-lite|-nano")
_MIN_CONTEXT = 32_000
_CURRENT_DAYS = 120
"""A provider's current models are those released within this many days of its newest."""
_SAME_RELEASE_DAYS = 30
"""Models released this close together count as equally new."""
_MAX_AGE_GAP_DAYS = 180
"""A ladder's lower model is at most this much older than the one above it."""
_MAX_PRICE = 30
"""Dollars for a million output tokens. A dearer model is used only if the user chose it."""
# A step down must save enough to matter, but a far cheaper model needs more fix rounds than it saves.
_CHEAPER_SHARE = (0.15, 0.75)


@dataclass(frozen=True)
class ModelRef:
    """The parts of `provider/model#variant`. A variant is a named setting, such as a reasoning effort."""

    provider: str
    model: str
    variant: str = ""

    @classmethod
    def parse(cls, text: str) -> "ModelRef":
        name, _, variant = text.partition("#")
        provider, _, model = name.partition("/")
        return cls(provider, model, "" if variant == "default" else variant)  # OpenCode's word for no variant

    @property
    def name(self) -> str:
        """Without the variant."""
        return f"{self.provider}/{self.model}"

    def __str__(self) -> str:
        return f"{self.name}#{self.variant}" if self.variant else self.name


@dataclass(frozen=True)
class ModelInfo:
    """What OpenCode's catalog says about one model. Zero or empty means unknown."""

    ref: ModelRef
    input_price: float = 0
    output_price: float = 0
    """Dollars for a million tokens."""
    family: str = ""
    release_day: int = 0
    """Days since 1970."""
    context: int = 0
    variants: tuple[str, ...] = ()
    calls_tools: bool = True
    text_only: bool = True
    """False if it also answers in images or audio."""
    stable: bool = True
    """False if it is in beta or deprecated."""
    is_mode: bool = False
    """Whether it is another model under other settings, such as a faster and dearer service tier."""

    @property
    def is_priced(self) -> bool:
        return bool(self.input_price or self.output_price)

    @property
    def is_free_zen(self) -> bool:
        """Whether it is one of the models that OpenCode's own service, Zen, offers without charge."""
        return self.ref.provider == "opencode" and not self.is_priced


def propose_ladder(chosen: ModelInfo, models: Collection[ModelInfo]) -> list[ModelInfo]:
    """`chosen`, with a cheaper model by the same maker below it, or else a stronger one above it."""
    if not chosen.output_price:
        return [chosen]
    peers = [model for model in models if model.output_price and _is_peer(model, chosen) and _suits(model)]
    if cheaper := _step_down(chosen, peers):
        return [cheaper, chosen]
    stronger = _step_up(chosen, peers)
    return [chosen, stronger] if stronger else [chosen]


def flagship(provider: str, models: Collection[ModelInfo]) -> ModelInfo | None:
    """The provider's strongest current model at an ordinary price. None if it has none that suits an agent."""
    usable = [
        model
        for model in models
        if model.ref.provider == provider and _suits(model) and model.output_price <= _MAX_PRICE
    ]
    if not usable:
        return None
    earliest = max(model.release_day for model in usable) - _CURRENT_DAYS
    current = [model for model in _newest_of_each_family(usable) if model.release_day >= earliest]
    by_family = {model.family: model for model in reversed(current)}
    for family in _PREFERRED_FAMILIES_BY_PROVIDER.get(provider, _PREFERRED_FAMILIES):
        if family in by_family:
            return by_family[family]
    return max(current, key=lambda model: model.output_price)


def _step_down(chosen: ModelInfo, peers: Collection[ModelInfo]) -> ModelInfo | None:
    not_later = [model for model in peers if not _is_newer(model, chosen)]
    least, most = (share * chosen.output_price for share in _CHEAPER_SHARE)
    cheaper = [
        model
        for model in _newest_of_each_family(not_later)
        if least <= model.output_price <= most and chosen.release_day - model.release_day <= _MAX_AGE_GAP_DAYS
    ]
    return max(cheaper, key=lambda model: model.output_price, default=None)


def _step_up(chosen: ModelInfo, peers: Collection[ModelInfo]) -> ModelInfo | None:
    least = chosen.output_price / _CHEAPER_SHARE[1]
    dearer = [
        model
        for model in _newest_of_each_family(peers)
        if least <= model.output_price <= _MAX_PRICE and not _is_newer(chosen, model)
    ]
    return min(dearer, key=lambda model: model.output_price, default=None)


def _is_newer(model: ModelInfo, other: ModelInfo) -> bool:
    """A newer model may be cheaper and yet stronger, so it never goes below an older one."""
    return model.release_day > other.release_day + _SAME_RELEASE_DAYS


def _newest_of_each_family(models: Collection[ModelInfo]) -> list[ModelInfo]:
    """Shortest name first, which is the plain name among a model's dated and regional ones."""
    newest: dict[str, int] = {}
    for model in models:
        newest[model.family] = max(newest.get(model.family, 0), model.release_day)
    kept = [model for model in models if not model.family or model.release_day == newest[model.family]]
    return sorted(kept, key=lambda model: (len(model.ref.model), model.ref.model))


def _suits(model: ModelInfo) -> bool:
    """Whether we may propose the model for an agent."""
    too_small = 0 < model.context < _MIN_CONTEXT
    special = model.is_mode or model.is_free_zen or _UNSUITABLE_NAME.search(model.ref.model)
    return model.calls_tools and model.text_only and model.stable and not too_small and not special


def _is_peer(model: ModelInfo, chosen: ModelInfo) -> bool:
    """Whether the model has the same provider and, for a model of the catalog, the same maker and region."""
    same_maker = not chosen.family or _name_prefix(model) == _name_prefix(chosen)
    return model.ref.provider == chosen.ref.provider and same_maker


def _name_prefix(model: ModelInfo) -> str:
    """Such as `claude`, `openai/gpt` or `eu.anthropic.claude`."""
    folder, _, name = model.ref.model.rpartition("/")
    return folder + "/" + re.split(r"[-\d]", name)[0]
