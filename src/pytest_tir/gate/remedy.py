"""What would settle an inconclusive run."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist

from pytest_tir.core.checks import Check
from pytest_tir.core.summary import Selection
from pytest_tir.core.text import counted
from pytest_tir.gate import statistics
from pytest_tir.gate.paired import Pairs, levels
from pytest_tir.gate.rules import Gate

_REPEATS = (2, 4, 8, 16, 32)
_WORTH_TRYING, _GOOD_ENOUGH = 0.05, 0.8  # chances to settle the run
_NEARLY = 0.85  # of the best chance: more repeats than give that are not worth their cost
_NORMAL = NormalDist()


@dataclass(frozen=True)
class Remedy:
    text: str
    repeats: int | None = None  # the --repeats to resume with, where that can help
    unselected: int = 0  # else the samples that the run left out of its open rows


def remedy(gate: Gate, selected: Selection, open_checks: Sequence[Check], pairs: Mapping[str, Pairs]) -> Remedy:
    """Takes the checks that hold up the run, and the pairs of each row."""
    compared = {check.row: pairs[check.row] for check in open_checks if check.name.startswith("baseline")}
    unselected = sum(gate.sizes[task] - len(ids) for task, ids in selected.items())
    other_ways = _other_ways(gate, compared.values(), unselected)
    chances = {
        repeats: math.prod(_chance_to_settle(gate, row, selected, own, repeats) for row, own in compared.items())
        for repeats in _REPEATS
        if repeats > gate.most_rounds and len(compared) == len(open_checks)
    }
    if (best := max(chances.values(), default=0)) < _WORTH_TRYING:
        return Remedy(f"repeats can't help here: it takes {other_ways}", unselected=unselected)
    repeats = next(repeats for repeats, chance in chances.items() if chance >= min(_GOOD_ENOUGH, _NEARLY * best))
    requests = counted(sum(map(len, selected.values())) * (repeats - gate.most_rounds), "more request")
    in_ten = min(9, max(1, round(10 * chances[repeats])))
    text = f"--repeats {repeats} would settle it about {counted(in_ten, 'time')} in 10, in up to about {requests}"
    return Remedy(text + (f"; to be surer it takes {other_ways}" if in_ten < 5 else ""), repeats)


def _other_ways(gate: Gate, compared: Collection[Pairs], unselected: int) -> str:
    ways = ["more samples"]
    if unselected:
        requests = counted(unselected * (1 if gate.looks_each_round else gate.most_rounds), "request")
        ways = [f"more samples (the other {unselected:,} take about {requests})"]
    if compared:
        ways.append("a wider margin (`baseline: margin` in thresholds.yaml)")
    if any(own.rounds >= own.rounds_before and own.repeat_variance > statistics.ROUNDING for own in compared):
        ways.append("a baseline with more --repeats")
    return ", or ".join(ways)


def _chance_to_settle(gate: Gate, row: str, selected: Selection, pairs: Pairs, repeats: int) -> float:
    """The chance that the row is decided at that many repeats, going by its change so far."""
    n, change = len(pairs.changes), statistics.mean(pairs.changes)
    # The variance that the new rounds take out of the mean change is also how far they can move it.
    removed = pairs.repeat_variance * (1 / pairs.rounds - 1 / repeats) / n
    if removed <= 0:
        return 0
    error = (change - statistics.lowest_change(pairs.changes, _NORMAL.cdf(-2))) / 2
    pass_error = math.sqrt(max(0, error**2 - removed))
    fail_error = math.sqrt(max(0, math.fsum(change**2 for change in pairs.changes) / n**2 - removed))
    fail_level, pass_level = levels(gate, row, selected, pairs.averaging, repeats, [*gate.repeat_limits, repeats])
    fails_below = -gate.comparison.tolerance + fail_error * _NORMAL.inv_cdf(fail_level)
    passes_above = -gate.comparison.margin(row) - pass_error * _NORMAL.inv_cdf(pass_level)
    later = NormalDist(change, math.sqrt(removed))
    return 1 - max(0, later.cdf(passes_above) - later.cdf(fails_below))
