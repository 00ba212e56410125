"""Holds a row against its floor: a whole row by its accuracy, and a part by bounds for the whole."""

from __future__ import annotations

import math
from collections.abc import Mapping

from pytest_tir.core.checks import Check, CheckVerdict
from pytest_tir.core.sample import SampleId
from pytest_tir.core.text import counted
from pytest_tir.gate.rules import Floor
from pytest_tir.gate.statistics import ROUNDING, whole_bounds

_FAIL_LEVEL = 0.025


def floor_check(row: str, rule: Floor, scores: Mapping[SampleId, float], pass_level: float) -> Check:
    """Takes a score for every selected sample. A part passes wrongly with a chance of at most `pass_level`."""
    floor, size, weights = rule.accuracy, rule.size, rule.weights
    total, n = math.fsum(scores[id] for id in weights), len(weights)
    low, high = total / size, (total + size - n) / size
    if n < size:
        # A part that weighs the subsets unlike the whole tells as much as a smaller one that does (Kish).
        worth = max(1, math.floor(n**2 / math.fsum(weight**2 for weight in weights.values()) + ROUNDING))
        estimate = min(1, math.fsum(weight * scores[id] for id, weight in weights.items()) / n)
        bounds = whole_bounds(round(estimate * worth, 9), worth, size, pass_level, _FAIL_LEVEL)
        low, high = min(max(bounds[0], low), high), max(min(bounds[1], high), low)

    verdict: CheckVerdict = "pass" if low >= floor - ROUNDING else "fail" if high < floor - ROUNDING else "inconclusive"
    nearest = high if verdict == "fail" else low
    digits = next((d for d in range(1, 6) if verdict == "pass" or f"{nearest:.{d}%}" != f"{floor:.{d}%}"), 6)
    relation = {"pass": "meets", "fail": "is below", "inconclusive": "may or may not meet"}[verdict]
    measured = f"{low:.{digits}%}"
    if n < size:
        measured = f"{counted(n, 'sample')} of {size:,} put it from {measured} to {high:.{digits}%}, which"
    return Check.of(f"floor[{row}]", row, verdict, f"{row}: {measured} {relation} the floor of {floor:.{digits}%}")
