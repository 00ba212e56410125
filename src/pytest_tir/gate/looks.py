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
from typing import NamedTuple

from pytest_tir.gate.statistics import crossing

_NORMAL = NormalDist()
_LOWEST_Z, _POINTS = -4.0, 80
# The grid can't follow a smaller move from one look to the next. Taking it as larger only raises the bar.
_LEAST_MOVE = 0.1

_Survivors = tuple[tuple[float, float], ...]  # values of the statistic below the bar, each with its chance


class Budget(NamedTuple):
    """A chance of error."""

    first: float  # for the run's first command
    later: float  # for all commands that add rounds


def level_at(rounds: int, limits: Sequence[int], budget: Budget, averaging: float) -> float:
    """The level for the look after `rounds` rounds.

    `limits` are the --repeats of the run's commands. `averaging` is the share of one round's variance that repeats
    average out: the less of it, the more the looks are one look.
    """
    ends = tuple(sorted(set(accumulate(limits, max))))
    if rounds == 1:
        return _spent(1, ends, budget)
    averaging = math.ceil(20 * averaging) / 20
    bars = [_look(look, ends, budget, averaging)[0] for look in range(1, rounds + 1)]  # in turn, to keep recursion flat
    return _NORMAL.cdf(-bars[-1])


def _spent(rounds: int, ends: tuple[int, ...], budget: Budget) -> float:
    """The first command's rounds get equal parts.

    Each later command gets three quarters of what is left. That is little, so it keeps most for its last rounds.
    """
    first, *later = (min(1, max(0, (rounds - start) / (end - start))) for start, end in pairwise((0, *ends)))
    return budget.first * first + budget.later * sum(3 / 4**number * done**3 for number, done in enumerate(later, 1))


@lru_cache(maxsize=4096)
def _look(rounds: int, ends: tuple[int, ...], budget: Budget, averaging: float) -> tuple[float, _Survivors]:
    """The bar for a standard normal statistic, and where the runs are that have crossed no bar so far."""
    if rounds == 1:
        move, centres = 1.0, [(0.0, 1.0)]
    else:
        now, before = (1 - averaging + averaging / count for count in (rounds, rounds - 1))
        move = max(_LEAST_MOVE, math.sqrt(1 - now / before))
        kept = math.sqrt(1 - move**2)
        centres = [(kept * z, chance) for z, chance in _look(rounds - 1, ends, budget, averaging)[1]]
    allowed = _spent(rounds, ends, budget) - _spent(rounds - 1, ends, budget)
    step = NormalDist(0, move)
    bar = crossing(lambda bar: sum(chance * step.cdf(z - bar) for z, chance in centres) <= allowed, 0, 8)
    width = (bar - _LOWEST_Z) / _POINTS
    grid = [_LOWEST_Z + width * (point + 0.5) for point in range(_POINTS)]
    return bar, tuple((x, width * sum(chance * step.pdf(x - z) for z, chance in centres)) for x in grid)
