"""What a cycle cost, by task, role and model."""

from collections.abc import Callable
from dataclasses import dataclass

from orchestrator.core.dispatch import Dispatch, Usage, total
from orchestrator.views.history import History
from orchestrator.views.report import names


@dataclass(frozen=True)
class CostShare:
    """What one task, role or model cost."""

    label: str
    usage: Usage
    dispatches: int


def costs(history: History) -> dict[str, list[CostShare]]:
    """Each list has the most expensive first, and adds up to the cycle's total."""
    progress = history.require_cycle()

    def task(dispatch: Dispatch) -> str:
        span = history.spans.get(dispatch.key)
        return names.label(progress, span.owner) if span else "Design"

    def by(label: Callable[[Dispatch], str]) -> list[CostShare]:
        groups: dict[str, list[Usage]] = {}
        for dispatch in history.dispatches.values():
            groups.setdefault(label(dispatch), []).append(dispatch.usage)
        shares = (CostShare(name, total(usages), len(usages)) for name, usages in groups.items())
        return sorted(shares, key=lambda share: (-share.usage.cost, -share.usage.tokens))

    return {"Task": by(task), "Role": by(lambda each: each.role), "Model": by(lambda each: each.model)}
