"""Rates and means, with their uncertainty."""

import math
import statistics
from collections.abc import Collection, Sequence
from itertools import combinations

from orchestrator.evals.documents import Record

_Z = statistics.NormalDist().inv_cdf(0.975)
# Student's t at 97.5%, for 1 to 10 degrees of freedom.
_T = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)


class Rate(Record):
    """A share, with its 95% Wilson interval."""

    value: float
    low: float
    high: float
    hits: int
    of: int

    def __str__(self) -> str:
        return f"{self.value:.0%} ({self.low:.0%} to {self.high:.0%})"


class Spread(Record):
    """A mean, with its standard deviation and range."""

    mean: float
    stddev: float
    min: float | None = None
    max: float | None = None


def rate(hits: int, of: int) -> Rate | None:
    if not of:
        return None
    share, weight = hits / of, _Z**2 / of
    middle = (share + weight / 2) / (1 + weight)
    half = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    low, high = (round(abs(end), 4) for end in (middle - half, middle + half))
    return Rate(value=round(share, 4), low=low, high=high, hits=hits, of=of)


def share(truths: Sequence[bool]) -> Rate | None:
    return rate(sum(truths), len(truths))


def mean(values: Sequence[float]) -> float | None:
    return round(statistics.fmean(values), 4) if values else None


def spread(values: Sequence[float]) -> Spread | None:
    if not values:
        return None
    deviation = statistics.stdev(values) if len(values) > 1 else 0.0
    found = {"mean": statistics.fmean(values), "stddev": deviation, "min": min(values), "max": max(values)}
    return Spread(**{name: round(value, 4) for name, value in found.items()})


def margin(values: Sequence[float]) -> float | None:
    """Half the width of the 95% interval of the mean. None where the values show no spread to go by."""
    if len(set(values)) < 2:
        return None
    freedom = len(values) - 1
    if freedom <= len(_T):
        t = _T[freedom - 1]
    else:  # Fisher's expansion, which is within 0.001 from here on
        t = _Z + (_Z**3 + _Z) / (4 * freedom) + (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / (96 * freedom**2)
    return t * statistics.stdev(values) / math.sqrt(len(values))


def jaccard(sets: Sequence[Collection[str]]) -> float | None:
    """The mean Jaccard index of all pairs. Two empty sets score 0: finding nothing is not consistency."""
    pairs = [(set(one), set(other)) for one, other in combinations(sets, 2)]
    return mean([len(one & other) / (len(one | other) or 1) for one, other in pairs])
