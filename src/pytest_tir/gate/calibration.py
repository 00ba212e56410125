"""Floors from runs of a good model, low enough that an equally good run passes them all."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from statistics import NormalDist, fmean, variance

from pytest_tir.core.summary import Selection
from pytest_tir.gate.statistics import CALIBRATED_FLOORS_SHARE
from pytest_tir.gate.thresholds import DEFAULT_FALSE_ALARM_RATE

FALSE_ALARM_RATE = DEFAULT_FALSE_ALARM_RATE * CALIBRATED_FLOORS_SHARE


def calibrate(rows: Selection, runs: Sequence[Mapping[int, float]]) -> dict[str, tuple[float, float]]:
    """Each row's mean accuracy and its floor. Half of the false-alarm rate goes to overall."""
    subsets = len(rows.keys() - {"overall"})
    floors = {}
    for name, ids in rows.items():
        scores = [[run[id] for run in runs] for id in ids]
        accuracy = fmean(map(fmean, scores))
        # More runs sharpen the mean only as far as they differ: repeats at temperature 0 tell nothing new.
        averaged_out = fmean(map(variance, scores)) * (1 - 1 / len(runs)) if len(runs) > 1 else 0
        level = FALSE_ALARM_RATE / 2 / (1 if name == "overall" else subsets)
        floors[name] = accuracy, _floor(accuracy, len(ids), averaged_out, NormalDist().inv_cdf(1 - level))
    return floors


def _floor(accuracy: float, n: int, averaged_out: float, z: float) -> float:
    """Allows for the most noise that there can be: another checkpoint may get quite other samples right."""
    floor = 0.0
    for _ in range(50):
        pooled = (accuracy + floor) / 2
        spread = max(pooled * (1 - pooled), 2 * pooled * (1 - pooled) - averaged_out)
        floor = max(0.0, accuracy - z * math.sqrt(spread / n))
    return math.floor(floor * 1000) / 1000
