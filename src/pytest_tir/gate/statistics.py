"""Intervals, bounds and the paired test, for scores from 0 to 1. Nothing here is random."""

from __future__ import annotations

import math
import struct
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate
from statistics import NormalDist

# How a run's false-alarm rate is shared out. The shares are fixed, so one option never changes another's verdict.
OVERALL_SHARE = 0.60
SUBSETS_SHARE = 0.15
ADDED_ROUNDS_SHARE = 0.10  # for the rounds that a later command adds to a run
CALIBRATED_FLOORS_SHARE = 0.10
EARLY_STOP_SHARE = 0.05

ROUNDING = 1e-9
_NORMAL = NormalDist()
_Z95 = _NORMAL.inv_cdf(0.975)
_STEPS = 200  # partial credit is counted in steps of 1/200
_MOST_EXACT_PARTIALS = 40
_SEARCH_STEPS = 2**20


def interval(accuracy: float, n: int) -> tuple[float, float]:
    """Wilson's 95% interval. Partial credit varies less than right-or-wrong, so for it the interval is wide."""
    weight = _Z95**2 / n
    centre = accuracy + weight / 2
    margin = _Z95 * math.sqrt(max(0, accuracy * (1 - accuracy)) / n + weight / (4 * n))
    return max(0.0, (centre - margin) / (1 + weight)), min(1.0, (centre + margin) / (1 + weight))


def crossing(is_past: Callable[[float], bool], low: float, high: float) -> float:
    """The least value from `low` to `high` at which `is_past` holds, given that it holds from there on."""
    step = (high - low) / _SEARCH_STEPS
    return low + step * bisect_left(range(_SEARCH_STEPS), True, key=lambda index: is_past(low + step * index))


def mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values)


def spread(values: Sequence[float]) -> float:
    """The sample variance, and 0 for one value. The standard library's is exact, and thirty times slower."""
    n = len(values)
    return math.dist(values, [math.fsum(values) / n] * n) ** 2 / (n - 1) if n > 1 else 0.0


def whole_bounds(total: float, n: int, size: int, low_level: float, high_level: float) -> tuple[float, float]:
    """Bounds for the accuracy of all `size` samples, of which `n` drawn at random scored `total` together.

    They are the exact hypergeometric ones, each wrong with a chance of at most its level.
    """

    def fewest(seen: float, level: float) -> int:
        return bisect_left(range(size), True, key=lambda right: _at_least(seen, n, right, size) > level)

    return fewest(total, low_level) / size, 1 - fewest(n - total, high_level) / size


def _at_least(total: float, n: int, right: int, size: int) -> float:
    """The chance that `n` of `size` samples hold `total` of the `right` ones. Between whole totals it is linear."""
    centre, reach = n * right // size, 5 * math.isqrt(n) + 5  # no chance to speak of lies further out
    counts = range(max(math.floor(total), n + right - size, centre - reach), min(n, right, centre + reach) + 1)
    ways = _log_choose(size, n)
    return sum(
        min(1, count + 1 - total) * math.exp(_log_choose(right, count) + _log_choose(size - right, n - count) - ways)
        for count in counts
    )


def lucky_chance(total: float, n: int, rate: float) -> float:
    """The chance that `n` guesses, each right at this rate, score `total` or more. Linear between whole totals."""
    rate = min(max(rate, ROUNDING), 1 - ROUNDING)
    return sum(
        min(1, count + 1 - total)
        * math.exp(_log_choose(n, count) + count * math.log(rate) + (n - count) * math.log1p(-rate))
        for count in range(math.floor(total), n + 1)
    )


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def lowest_change(changes: Sequence[float], level: float) -> float:
    """A lower bound for the mean change, wrong with a chance of about `level`.

    It inverts a score test. The variance is that of the likeliest distribution with the lower mean, which may hold
    whole losses though none was seen. With right-or-wrong scores that is Tango's test, with a continuity correction.
    """
    n, total, z = len(changes), math.fsum(changes), _NORMAL.inv_cdf(1 - level)
    counts = [(-1.0, 1e-6), *Counter(changes).items()]

    def moments(steepness: float) -> tuple[float, float, float]:
        tilt = -math.expm1(-steepness)
        mass = first = second = fourth = 0.0
        for change, count in counts:
            weight = count / (1 + tilt * change)
            square = change * change
            mass, first = mass + weight, first + weight * change
            second, fourth = second + weight * square, fourth + weight * square * square
        return first / mass, second / mass, fourth / mass

    def is_ruled_out(steepness: float) -> bool:
        first, second, fourth = moments(steepness)
        typical_step = math.sqrt(fourth / second)
        return total - n * first - typical_step / 2 >= z * math.sqrt(n * max(0, second - first**2))

    return moments(crossing(is_ruled_out, 0, 34))[0]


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
    return [math.exp(_log_choose(n, k) - n * math.log(2)) for k in range(n + 1)]


def _subset_sums_at_most(sizes: list[int]) -> list[int]:
    """How many subsets sum to at most each value. One big integer holds a 64-bit counter for every sum."""
    counters = 1
    for size in sizes:
        counters += counters << (64 * size)
    packed = counters.to_bytes(8 * (sum(sizes) + 1), "little")
    return list(accumulate(count for (count,) in struct.iter_unpack("<Q", packed)))


def change_interval(changes: Sequence[float]) -> tuple[float, float]:
    """A 95% interval for the mean change. Half an imagined gain and loss keep it open when nothing changed."""
    n, centre = len(changes), mean(changes)
    margin = _Z95 * math.sqrt((n - 1) * spread(changes) + 1) / n
    return max(-1.0, centre - margin), min(1.0, centre + margin)


def noise_in(changes: Sequence[float]) -> float:
    """The part of the changes' sum of squares that looks like chance, which goes up as much as down."""
    gains, losses = (sum(change**2 for change in changes if sign * change > 0) for sign in (1, -1))
    return 2 * min(gains, losses)


def detectable_drop(changes: Sequence[float], level: float, tolerance: float) -> float:
    """About the smallest true drop that the test would catch four times in five, with this run's noise."""
    noise = noise_in(changes)
    z, power = _NORMAL.inv_cdf(1 - level), _NORMAL.inv_cdf(0.8)
    lost = 1.0
    for _ in range(30):
        # The test's bar grows with all changes, the losses too. Only the noise can carry a run back over it.
        lost = z * math.sqrt(noise + lost) + power * math.sqrt(noise) + 1
    return tolerance + lost / len(changes)
