"""Decides that a run will fail before it ends, by a test that may be checked after every sample.

Each check bets that the next sample falls short. Where the model is good enough, the bets are at best fair, and the
chance that their wealth ever reaches 1/level is at most level (Ville's inequality). The samples are taken in an order
that was fixed before the run, and one that has no score yet counts as right. So it does not matter which replies
come first: a late one could only have made the evidence stronger.
"""

from __future__ import annotations

import hashlib
import math
from dataclasses import dataclass, replace

from pytest_tir.core.checks import Check
from pytest_tir.core.summary import Selection
from pytest_tir.gate import statistics
from pytest_tir.gate.verdict import Gate, Pair

_STAKES = (0.1, 0.3, 0.6, 0.9)
# How far to look past the first sample that has no score. It bounds the work for each reply.
_WINDOW = 256


def turn_of(id: int) -> bytes:
    """Sorts samples into an order that has nothing to do with their subset or difficulty."""
    return hashlib.sha256(b"%d" % id).digest()


@dataclass(frozen=True)
class _Wealth:
    position: int = 0
    total: float = 0.0
    logs: tuple[float, ...] = (0.0,) * len(_STAKES)

    def after(self, value: float, fair_mean: float) -> _Wealth:
        """Values are at most 1. The bet is fair if their mean is `fair_mean`."""
        shortfall = (fair_mean - value) / (1 - fair_mean) if fair_mean < 1 else 0
        logs = tuple(log + math.log1p(stake * shortfall) for log, stake in zip(self.logs, _STAKES, strict=True))
        return replace(self, position=self.position + 1, total=self.total + value, logs=logs)

    def reaches(self, target: float) -> bool:
        return sum(math.exp(min(log, 100)) for log in self.logs) / len(_STAKES) >= target


class _Watch:
    """One check: of a floor where `lowest` is given, and else of the baseline."""

    def __init__(self, row: str, ids: list[int], tolerance: float, lowest: float | None = None) -> None:
        self.row, self.lowest, self._tolerance = row, lowest, tolerance
        self._order = sorted(ids, key=turn_of)
        self._turns = {id: turn for turn, id in enumerate(self._order)}
        self._values: dict[int, float] = {}
        self._settled = _Wealth()
        self._missed = 0.0
        self._end = 0

    def is_decisive(self, id: int, value: float, level: float) -> bool:
        if (turn := self._turns.get(id)) is None or turn in self._values:
            return False
        self._values[turn] = value
        self._missed += 1 - value
        self._end = max(self._end, turn + 1)
        if self.lowest is not None and 1 - self._missed / len(self._order) < self.lowest:
            return True
        wealth = self._settled
        while wealth.position < min(self._end, self._settled.position + _WINDOW):
            is_settled = wealth is self._settled and wealth.position in self._values
            wealth = wealth.after(self._values.get(wealth.position, 1.0), self._fair_mean(wealth))
            if is_settled:
                self._settled = wealth
            if wealth.reaches(1 / level):
                return True
        return False

    def _fair_mean(self, wealth: _Wealth) -> float:
        if self.lowest is None:
            return -self._tolerance
        # What the samples that are left must average for the floor to hold.
        return max(0.0, (self.lowest * len(self._order) - wealth.total) / (len(self._order) - wealth.position))


class EarlyStop:
    def __init__(self, gate: Gate, selected: Selection) -> None:
        self._watches = []
        for row, ids in gate.judged_rows(selected).items():
            if row in gate.floors:
                lowest = statistics.lowest_passing(gate.floors[row], len(ids), gate.is_whole(row, len(ids)))
                self._watches.append(_Watch(row, ids, 0, lowest))
            if gate.has_baseline:
                self._watches.append(_Watch(row, ids, gate.tolerance))
        # Overall weighs as much as all subsets together.
        weights = [len(selected) if watch.row == "overall" else 1 for watch in self._watches]
        self._levels = [
            gate.false_alarm_rate * statistics.EARLY_STOP_SHARE * weight / sum(weights) for weight in weights
        ]

    def add(self, id: int, score: float, pair: Pair | None) -> Check | None:
        """The check that has failed, if the evidence is now decisive. There is no early pass."""
        for watch, level in zip(self._watches, self._levels, strict=True):
            if watch.lowest is not None:
                if watch.is_decisive(id, score, level):
                    return Check(f"floor[{watch.row}]", watch.row, False, f"{watch.row}: decisively below its floor")
            elif pair and watch.is_decisive(id, pair[1] - pair[0], level):
                return Check(
                    f"baseline[{watch.row}]", watch.row, False, f"{watch.row}: decisively worse than the baseline"
                )
        return None
