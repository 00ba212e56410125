"""A test that may be checked after every sample.

It bets that the next sample's value is above a fair mean. Where the values are no higher than that, the bets are at
best fair, and the chance that their wealth ever reaches 1/level is at most level (Ville's inequality). The samples are
taken in an order that was fixed before the run, and one that has no value yet counts at its worst. So it does not
matter which replies come first: a late one could only have made the evidence stronger.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

from pytest_tir.core.sample import SampleId
from pytest_tir.gate.rules import turn_of
from pytest_tir.gate.statistics import ROUNDING

_STAKES = (0.1, 0.3, 0.6, 0.9)
_STEPS_PER_VALUE = 32  # bounds the work for each reply while an early sample has none


@dataclass(frozen=True)
class _Wealth:
    position: int = 0
    total: float = 0.0
    logs: tuple[float, ...] = (0.0,) * len(_STAKES)

    def after(self, value: float, fair_mean: float) -> _Wealth:
        gain = value / max(fair_mean, ROUNDING) - 1
        logs = tuple(log + math.log1p(stake * gain) for log, stake in zip(self.logs, _STAKES, strict=True))
        return _Wealth(self.position + 1, self.total + value, logs)

    def reaches(self, target: float) -> bool:
        return sum(math.exp(min(log, 100)) for log in self.logs) / len(_STAKES) >= target


class Bet:
    """That the mean of some values, none of them negative, is above `fair_mean`.

    `worst` has the least value that each sample could get. With `is_finite`, the claim is about just these values, and
    else about the model that gave them.
    """

    def __init__(self, worst: Mapping[SampleId, float], fair_mean: float, level: float, is_finite: bool) -> None:
        order = sorted(worst, key=turn_of)
        self._turns = {id: turn for turn, id in enumerate(order)}
        self._values = [worst[id] for id in order]
        self._is_known = [False] * len(order)
        self._fair_mean, self._level, self._is_finite = fair_mean, level, is_finite
        self._settled = _Wealth()
        self._known_total = 0.0
        self._end = self._unchecked = 0
        self._is_won = False

    def add(self, id: SampleId, value: float) -> None:
        if (turn := self._turns.get(id)) is not None and not self._is_known[turn]:
            self._values[turn], self._is_known[turn] = value, True
            self._known_total += value
            self._end = max(self._end, turn + 1)
            self._unchecked += 1

    def is_won(self, thorough: bool) -> bool:
        """Unless `thorough`, it waits for more values where it would have far to look."""
        is_due = self._unchecked * _STEPS_PER_VALUE >= self._end - self._settled.position
        if not self._is_won and self._unchecked and (thorough or is_due):
            self._is_won = self._play()
        return self._is_won

    def _play(self) -> bool:
        self._unchecked = 0
        if self._is_finite and self._known_total > self._fair_mean * len(self._values):
            return True
        wealth = self._settled
        while wealth.position < self._end:
            is_settled = wealth is self._settled and self._is_known[wealth.position]
            wealth = wealth.after(self._values[wealth.position], self._fair_mean_after(wealth))
            if wealth.reaches(1 / self._level):
                return True
            if is_settled:
                self._settled = wealth
        return False

    def _fair_mean_after(self, wealth: _Wealth) -> float:
        if not self._is_finite:
            return self._fair_mean
        return (self._fair_mean * len(self._values) - wealth.total) / (len(self._values) - wealth.position)
