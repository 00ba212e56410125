"""Sums scores by subset, and holds them against the floors and the baseline."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from pytest_tir.core.checks import Change, Check, Row
from pytest_tir.core.summary import Selection, members
from pytest_tir.gate import statistics
from pytest_tir.gate.thresholds import DEFAULT_FALSE_ALARM_RATE, Floors

Pair = tuple[float, float]  # a sample's score in the baseline, and now


@dataclass(frozen=True)
class Gate:
    sizes: Mapping[str, int]  # of the whole data set
    floors: Floors = field(default_factory=dict)
    has_baseline: bool = False
    false_alarm_rate: float = DEFAULT_FALSE_ALARM_RATE
    tolerance: float = 0.0

    def judged_rows(self, selected: Selection) -> Selection:
        """`overall` is judged only where every subset ran."""
        return rows_of(selected) if selected.keys() >= self.sizes.keys() else selected

    def applies_to(self, selected: Selection) -> bool:
        return self.has_baseline or bool(self.floors.keys() & self.judged_rows(selected).keys())

    def is_whole(self, row: str, n: int) -> bool:
        return n == (sum(self.sizes.values()) if row == "overall" else self.sizes[row])

    def levels(self, selected: Selection) -> dict[str, float]:
        """Each row's share of the false-alarm rate. Where overall is not judged, the subsets get its share too."""
        if "overall" in self.judged_rows(selected):
            shares = dict.fromkeys(selected, statistics.SUBSETS_SHARE / len(selected)) | {
                "overall": statistics.OVERALL_SHARE
            }
        else:
            shares = dict.fromkeys(selected, (statistics.SUBSETS_SHARE + statistics.OVERALL_SHARE) / len(selected))
        return {row: share * self.false_alarm_rate for row, share in shares.items()}


def rows_of(selected: Selection) -> Selection:
    return selected | {"overall": [id for _, id in members(selected)]}


def evaluate_gate(
    gate: Gate, selected: Selection, scores: Mapping[int, float], pairs: Mapping[int, Pair], judging: bool = True
) -> tuple[dict[str, Row], list[Check]]:
    """No check is made until every selected sample has a score."""
    is_complete = all(id in scores for _, id in members(selected))
    judged, levels = gate.judged_rows(selected), gate.levels(selected)
    rows, checks = {}, []
    for name, ids in rows_of(selected).items():
        row = rows[name] = _measure([scores[id] for id in ids if id in scores], len(ids))
        row.floor = gate.floors.get(name) if name in judged else None
        if paired := [pairs[id] for id in ids if id in pairs]:
            row.change = _compare(paired, levels.get(name), gate.tolerance)
        if not is_complete:
            row.verdict = "incomplete"
        elif judging:
            made = [_floor_check(name, row, gate.is_whole(name, row.n)), _baseline_check(name, row, gate.tolerance)]
            if own := [check for check in made if check]:
                row.verdict = "pass" if all(check.passed for check in own) else "fail"
                checks += own
    return rows, checks


def _measure(scores: list[float], selected: int) -> Row:
    if not scores:
        return Row(n=0, selected=selected)
    accuracy = math.fsum(scores) / len(scores)
    low, high = statistics.interval(accuracy, len(scores))
    return Row(n=len(scores), selected=selected, accuracy=accuracy, low=low, high=high)


def _compare(pairs: list[Pair], level: float | None, tolerance: float) -> Change:
    changes = [now - before for before, now in pairs]
    baseline = math.fsum(before for before, _ in pairs) / len(pairs)
    low, high = statistics.change_interval(changes)
    detectable = statistics.detectable_drop(changes, level, tolerance) if level else math.inf
    return Change(
        baseline=baseline,
        change=math.fsum(changes) / len(changes),
        low=low,
        high=high,
        lost=sum(change < -statistics.ROUNDING for change in changes),
        gained=sum(change > statistics.ROUNDING for change in changes),
        p_value=statistics.drop_p_value(changes, tolerance),
        level=level,
        detectable=detectable if detectable <= baseline else None,
    )


def _floor_check(name: str, row: Row, is_whole: bool) -> Check | None:
    if row.floor is None or row.accuracy is None or row.high is None:
        return None
    passed = row.accuracy >= statistics.lowest_passing(row.floor, row.n, is_whole)
    compared = row.accuracy if is_whole else row.high
    digits = next((d for d in range(1, 6) if passed or f"{compared:.{d}%}" != f"{row.floor:.{d}%}"), 6)
    measured = (
        f"{compared:.{digits}%}" if is_whole else f"the upper bound of its {row.n} samples, {compared:.{digits}%},"
    )
    reason = f"{name}: {measured} {'meets' if passed else 'is below'} the floor of {row.floor:.{digits}%}"
    return Check(f"floor[{name}]", name, passed, reason)


def _baseline_check(name: str, row: Row, tolerance: float) -> Check | None:
    change = row.change
    if change is None or change.level is None:
        return None
    passed = change.p_value > change.level
    bar = f"noise and the tolerance of {100 * tolerance:g} points" if tolerance else "noise"
    reason = (
        f"{name}: {100 * change.change:+.1f} points against the baseline ({change.lost} lost, {change.gained} gained), "
        f"{'no' if passed else 'a'} drop beyond {bar} (p = {change.p_value:.2g}, limit {change.level:.2g})"
    )
    return Check(f"baseline[{name}]", name, passed, reason)
