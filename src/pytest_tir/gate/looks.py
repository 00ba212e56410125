"""The level at which to test after each round, so that an error rate holds over all the looks together.

This is Lan and DeMets's error spending. Each look has a part of the rate, and its bar is set so that the runs which
cross it for the first time use up just that part. A look's bar never depends on the rounds that are asked for later.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from statistics import NormalDist

from pytest_tir.gate.statistics import ADDED_ROUNDS_SHARE, OVERALL_SHARE, SUBSETS_SHARE, crossing

# What all later commands together may spend, for each unit that the run's first command has.
ADDED = ADDED_ROUNDS_SHARE / (OVERALL_SHARE + SUBSETS_SHARE)
_NORMAL = NormalDist()
_LOWEST_Z, _POINTS = -4.0, 80
# The grid can't follow a smaller move from one look to the next. Taking it as larger only raises the bar.
_LEAST_MOVE = 0.1

_Survivors = tuple[tuple[float, float], ...]  # values of the statistic below the bar, each with its chance


def level_at(rounds: int, limits: Sequence[int], rate: float, averaging: float) -> float:
    """The level for the look after `rounds` rounds.

    `limits` are the --repeats of the run's commands, and `rate` is what the first of them may spend. `averaging` is
    the share of one round's variance that repeats average out: the less of it, the more the looks are one look.
    """
    ends = tuple(sorted(set(accumulate(limits, max))))
    if rounds == 1:
        return rate * _spent(1, ends)
    averaging = math.ceil(20 * averaging) / 20
    bars = [_look(look, ends, rate, averaging)[0] for look in range(1, rounds + 1)]
    return _NORMAL.cdf(-bars[-1])


def _spent(rounds: int, ends: tuple[int, ...]) -> float:
    """Each later command gets three quarters of what is left, and a command's rounds get equal parts."""
    return sum(
        (ADDED * 3 / 4**command if command else 1) * (min(rounds, end) - start) / (end - start)
        for command, (start, end) in enumerate(pairwise((0, *ends)))
        if rounds > start
    )


@lru_cache(maxsize=4096)
def _look(rounds: int, ends: tuple[int, ...], rate: float, averaging: float) -> tuple[float, _Survivors]:
    """The bar for a standard normal statistic, and where the runs are that have crossed no bar so far."""
    if rounds == 1:
        move, centres = 1.0, [(0.0, 1.0)]
    else:
        now, before = (1 - averaging + averaging / count for count in (rounds, rounds - 1))
        move = max(_LEAST_MOVE, math.sqrt(1 - now / before))
        kept = math.sqrt(1 - move**2)
        centres = [(kept * z, chance) for z, chance in _look(rounds - 1, ends, rate, averaging)[1]]
    allowed = rate * (_spent(rounds, ends) - _spent(rounds - 1, ends))
    step = NormalDist(0, move)
    bar = crossing(lambda bar: sum(chance * step.cdf(z - bar) for z, chance in centres) <= allowed, 0, 7)
    width = (bar - _LOWEST_Z) / _POINTS
    grid = [_LOWEST_Z + width * (point + 0.5) for point in range(_POINTS)]
    return bar, tuple((x, width * sum(chance * step.pdf(x - z) for z, chance in centres)) for x in grid)
