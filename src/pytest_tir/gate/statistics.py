"""Intervals and the paired test, for scores from 0 to 1. Nothing here is random."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from statistics import NormalDist

# How a run's false-alarm rate is shared out. The shares are fixed, so one option never changes another's verdict.
OVERALL_SHARE = 0.60
SUBSETS_SHARE = 0.25
CALIBRATED_FLOORS_SHARE = 0.10
EARLY_STOP_SHARE = 0.05

ROUNDING = 1e-9
_NORMAL = NormalDist()
_Z95 = _NORMAL.inv_cdf(0.975)
_STEPS = 200  # partial credit is counted in steps of 1/200
_MOST_EXACT_PARTIALS = 40


def interval(mean: float, n: int) -> tuple[float, float]:
    """Wilson's 95% interval. Partial credit varies less than right-or-wrong, so for it the interval is wide."""
    weight = _Z95**2 / n
    centre = mean + weight / 2
    margin = _Z95 * math.sqrt(max(0, mean * (1 - mean)) / n + weight / (4 * n))
    return max(0.0, (centre - margin) / (1 + weight)), min(1.0, (centre + margin) / (1 + weight))


def lowest_passing(floor: float, n: int, is_whole: bool) -> float:
    """The accuracy below which a floor fails. For a part of a subset, that is where the upper bound meets the floor."""
    return floor - (0 if is_whole else _Z95 * math.sqrt(floor * (1 - floor) / n)) - ROUNDING


def drop_p_value(changes: Sequence[float], tolerance: float = 0.0) -> float:
    """The chance of a sum this low if each change were as likely to go up as down: a sign-flip test.

    With right-or-wrong scores it is McNemar's exact test. Past 40 partial changes, their sum is taken as normal.
    """
    steps = [round(change * _STEPS) for change in changes]
    partials = [abs(step) for step in steps if 0 < abs(step) < _STEPS]
    flips = sum(abs(step) == _STEPS for step in steps)
    # Whole flips move the sum two at a time, so a tolerance is rounded up by as much as half of that.
    allowance = tolerance * len(changes)
    observed = sum(steps) + (allowance + min(allowance, 1)) * _STEPS
    if len(partials) > _MOST_EXACT_PARTIALS:
        rest = NormalDist(0, math.hypot(*partials))
        chances = enumerate(_binomial(flips))
        return sum(chance * rest.cdf(observed - (2 * ups - flips) * _STEPS + 1) for ups, chance in chances)
    at_most, total = _subset_sums_at_most(partials), sum(partials)
    p_value = 0.0
    for ups, chance in enumerate(_binomial(flips)):
        raised = math.floor((observed - (2 * ups - flips) * _STEPS + total) / 2 + ROUNDING)
        p_value += chance * at_most[min(raised, total)] / at_most[-1] if raised >= 0 else 0
    return min(1.0, p_value)


@lru_cache(maxsize=256)
def _binomial(n: int) -> list[float]:
    return [
        math.exp(math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1) - n * math.log(2))
        for k in range(n + 1)
    ]


def _subset_sums_at_most(sizes: list[int]) -> list[int]:
    """How many subsets sum to at most each value. One big integer holds a 64-bit counter for every sum."""
    counters = 1
    for size in sizes:
        counters += counters << (64 * size)
    packed = counters.to_bytes(8 * (sum(sizes) + 1), "little")
    return list(accumulate(count for (count,) in struct.iter_unpack("<Q", packed)))


def change_interval(changes: Sequence[float]) -> tuple[float, float]:
    """A 95% interval for the mean change. Half an imagined gain and loss keep it open when nothing changed."""
    n, mean = len(changes), math.fsum(changes) / len(changes)
    margin = _Z95 * math.sqrt(math.fsum((change - mean) ** 2 for change in changes) + 1) / n
    return max(-1.0, mean - margin), min(1.0, mean + margin)


def detectable_drop(changes: Sequence[float], level: float, tolerance: float) -> float:
    """About the smallest true drop that the test would catch four times in five, with this run's noise."""
    noise = 2 * min(
        sum(change**2 for change in changes if change > 0), sum(change**2 for change in changes if change < 0)
    )
    z, power = _NORMAL.inv_cdf(1 - level), _NORMAL.inv_cdf(0.8)
    lost = 1.0
    for _ in range(30):
        # The test's bar grows with all changes, the losses too. Only the noise can carry a run back over it.
        lost = z * math.sqrt(noise + lost) + power * math.sqrt(noise) + 1
    return tolerance + lost / len(changes)
