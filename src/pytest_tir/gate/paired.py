"""Holds a row against the baseline, sample by sample. A sample's score is the mean of its repeats."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple

from msgspec.structs import replace

from pytest_tir.core.checks import Change, Check, CheckVerdict
from pytest_tir.core.sample import SampleId
from pytest_tir.core.summary import Selection
from pytest_tir.gate import looks, statistics
from pytest_tir.gate.rules import ADDED_ROUNDS_PASS_SHARE, FALSE_PASS_RATE, Gate
from pytest_tir.gate.statistics import ADDED_ROUNDS_SHARE, OVERALL_SHARE, ROUNDING, SUBSETS_SHARE, mean, spread


class Pair(NamedTuple):
    """One sample's repeats, in the baseline and now."""

    before: float
    now: float
    rounds_before: int
    rounds: int
    repeat_variance: float  # of this run's scores
    shuffle_variance: float  # of the change, if all its scores were dealt to the two runs at random

    @classmethod
    def of(cls, before: Sequence[float], now: Sequence[float]) -> Pair:
        shuffled = spread([*before, *now]) * (1 / len(before) + 1 / len(now))
        return cls(mean(before), mean(now), len(before), len(now), spread(now), shuffled)


class Pairs:
    """The paired samples of one row, which all have equally many rounds."""

    def __init__(self, pairs: Sequence[Pair]) -> None:
        self.pairs, self.rounds, self.rounds_before = pairs, pairs[0].rounds, pairs[0].rounds_before
        self.changes = [pair.now - pair.before for pair in pairs]

    @cached_property
    def repeat_variance(self) -> float:
        """How much one reply of this run varies about its sample's mean."""
        if self.rounds > 1:
            return mean([pair.repeat_variance for pair in self.pairs])
        # One round can't show it, so the two runs are taken to be equally noisy.
        return statistics.noise_in(self.changes) / len(self.pairs) / (1 + 1 / self.rounds_before)

    @cached_property
    def averaging(self) -> float:
        """The share of one round's variance that repeats average out."""
        one_round = spread(self.changes) + self.repeat_variance * (1 - 1 / self.rounds)
        return min(1, self.repeat_variance / one_round) if one_round > ROUNDING else 0

    def p_value(self, tolerance: float) -> float:
        """The chance of a drop this far beyond the tolerance, if the models were equal."""
        p_value = statistics.drop_p_value(self.changes, tolerance)
        if all(pair.rounds_before == pair.rounds for pair in self.pairs):
            return p_value
        # Means of unequally many repeats don't differ symmetrically, as flipping signs assumes: a weak model's one
        # reply is mostly a little below its own mean. So shuffling each sample's replies must show the drop too.
        variance = sum(pair.shuffle_variance for pair in self.pairs)
        beyond = math.fsum(self.changes) + tolerance * len(self.pairs)
        return max(p_value, NormalDist(0, math.sqrt(variance) or ROUNDING).cdf(beyond))


def measure_change(pairs: Pairs, tolerance: float) -> Change:
    low, high = statistics.change_interval(pairs.changes)
    return Change(
        baseline=mean([pair.before for pair in pairs.pairs]),
        change=mean(pairs.changes),
        low=low,
        high=high,
        lost=sum(change < -ROUNDING for change in pairs.changes),
        gained=sum(change > ROUNDING for change in pairs.changes),
        p_value=pairs.p_value(tolerance),
        level=None,
        detectable=None,
        paired=len(pairs.changes),
    )


def is_comparable(gate: Gate, row: str, selected: Selection, ids: Sequence[SampleId]) -> bool:
    """False where the baseline has so little to lose that a model which lost it all would pass."""
    baseline, tolerance, margin = gate.baseline or {}, gate.comparison.tolerance, gate.comparison.margin(row)
    worst = [-mean(baseline[id]) for id in ids if baseline.get(id)]
    if not worst or -mean(worst) <= tolerance + ROUNDING:
        return False
    return (
        -mean(worst) >= margin
        or statistics.lowest_change(worst, FALSE_PASS_RATE) < -margin
        or statistics.drop_p_value(worst, tolerance) <= gate.alarm_level(row, selected)
    )


def levels(
    gate: Gate, row: str, selected: Selection, averaging: float, rounds: int, limits: Sequence[int]
) -> tuple[float, float]:
    """The levels of the test for a drop and of the test against the margin, at the look after this many rounds."""
    alarm = gate.alarm_level(row, selected)
    alarms = looks.Budget(alarm, alarm * ADDED_ROUNDS_SHARE / (OVERALL_SHARE + SUBSETS_SHARE))
    passes = looks.Budget(gate.pass_level * (1 - ADDED_ROUNDS_PASS_SHARE), gate.pass_level * ADDED_ROUNDS_PASS_SHARE)
    return looks.level_at(rounds, limits, alarms, averaging), looks.level_at(rounds, limits, passes, averaging)


def baseline_check(
    gate: Gate, row: str, selected: Selection, pairs: Pairs, change: Change, nothing_lost: bool
) -> tuple[Change, Check]:
    """Completes the row's measured `change`. `nothing_lost` says that no sample of the whole data set lost score."""
    tolerance, margin = gate.comparison.tolerance, gate.comparison.margin(row)
    level, pass_level = levels(gate, row, selected, pairs.averaging, pairs.rounds, gate.repeat_limits)
    bound = -statistics.lowest_change(pairs.changes, pass_level)
    ruled_out = max(0, math.ceil(1000 * bound)) / 1000  # rounded up as it is shown, so that it claims no more
    detectable = statistics.detectable_drop(pairs.changes, level, tolerance)
    change = replace(
        change,
        level=level,
        detectable=detectable if detectable <= change.baseline else None,
        margin=margin,
        ruled_out=ruled_out,
    )

    verdict: CheckVerdict = "inconclusive"
    drop = f"a drop of {100 * ruled_out:.1f} points or more" if ruled_out else "any drop"
    if change.p_value <= level:
        bar = f"noise and the tolerance of {points(tolerance)}" if tolerance else "noise"
        verdict, finding = "fail", f"a drop beyond {bar} (p = {change.p_value:.2g}, limit {level:.2g})"
    elif not any(pair.now for pair in pairs.pairs):
        finding = "and no sample scored anything, so no drop is ruled out"
    elif bound <= margin:
        verdict, finding = "pass", f"so {drop} is ruled out at 95% (the margin is {points(margin)})"
    elif nothing_lost:
        verdict, finding = "pass", "and no sample of the whole data set lost score, so any drop on it is ruled out"
    else:
        finding = f"so only {drop} is ruled out at 95%, and the margin is {points(margin)}"
    measured = f"{100 * change.change:+.1f} points against the baseline ({change.lost} lost, {change.gained} gained)"
    return change, Check.of(f"baseline[{row}]", row, verdict, f"{row}: {measured}, {finding}")


def points(fraction: float) -> str:
    return f"{100 * fraction:g} point{'' if fraction == 0.01 else 's'}"
