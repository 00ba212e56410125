"""Decides a run before its first round ends: --stop-early and --pass-early."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from pytest_tir.core.checks import Check
from pytest_tir.core.sample import SampleId
from pytest_tir.core.summary import Selection, members
from pytest_tir.gate.betting import Bet
from pytest_tir.gate.paired import is_comparable, points
from pytest_tir.gate.rules import EARLY_PASS_SHARE, FALSE_PASS_RATE, Gate
from pytest_tir.gate.sight import BLIND_PASS_RATE, sight_check
from pytest_tir.gate.statistics import EARLY_STOP_SHARE, ROUNDING, mean


@dataclass(frozen=True)
class _Claim:
    """A check's result, and the bet that would prove it."""

    check: Check
    bet: Bet
    value: Callable[[SampleId, float], float]  # of a sample with this score


class Watcher:
    """Takes the first round's scores, in any order."""

    def __init__(self, gate: Gate, selected: Selection) -> None:
        self._gate, self._selected = gate, selected
        self._before = {id: mean(scores) for id, scores in (gate.baseline or {}).items() if scores}
        self._failures = list(self._failure_claims()) if gate.judging else []
        self._passes = list(self._pass_claims()) if gate.judging and gate.pass_early else []
        self._has_scored = False

    @property
    def can_pass(self) -> bool:
        """An early pass speaks for `overall`, so that row must be judged and have a check."""
        return bool(self._passes)

    def add(self, id: SampleId, score: float, compared: float | None = None) -> str | None:
        """Notes a score, and says why to stop if the run is now decided."""
        self.note(id, score, compared)
        checks = self.checks(thorough=False)
        return checks[0].reason if checks else None

    def note(self, id: SampleId, score: float, compared: float | None = None) -> None:
        """`compared` is the score to set against the baseline, where that is another."""
        compared = score if compared is None else compared
        self._has_scored |= min(score, compared) > 0
        for claim in self._failures + self._passes:
            if not claim.check.name.startswith("baseline"):
                claim.bet.add(id, claim.value(id, score))
            elif id in self._before:
                claim.bet.add(id, claim.value(id, compared))

    def checks(self, thorough: bool = True) -> list[Check]:
        """The checks that have failed, or all that an early pass needs, or none."""
        if failed := [claim.check for claim in self._failures if claim.bet.is_won(thorough)]:
            return failed
        if not (self._passes and self._has_scored and all(claim.bet.is_won(thorough) for claim in self._passes)):
            return []
        sight = self._gate.sight
        return [claim.check for claim in self._passes] + ([sight_check(sight, {})] if sight and sight.read_word else [])

    def _failure_claims(self) -> Iterator[_Claim]:
        gate, rows = self._gate, self._gate.judged_rows(self._selected)
        floors = {row: floor for row in rows if (floor := gate.floor(row))}
        compared = [row for row, ids in rows.items() if is_comparable(gate, row, self._selected, ids)]
        # Overall weighs as much as all subsets together.
        shares = {row: len(self._selected) if row == "overall" else 1 for row in rows}
        unit = (
            gate.comparison.false_alarm_rate
            * EARLY_STOP_SHARE
            / max(1, sum(map(shares.__getitem__, [*floors, *compared])))
        )
        for row in compared:
            check = Check.of(f"baseline[{row}]", row, "fail", f"{row}: decisively worse than the baseline")
            yield self._change_claim(check, -1, 1 + gate.comparison.tolerance, unit * shares[row])
        for row, floor in floors.items():
            check = Check.of(f"floor[{row}]", row, "fail", f"{row}: decisively below its floor")
            yield self._floor_claim(check, lambda score: 1 - score, 1 - floor + ROUNDING, unit * shares[row])

    def _pass_claims(self) -> Iterator[_Claim]:
        gate, row, level = self._gate, "overall", FALSE_PASS_RATE * EARLY_PASS_SHARE
        ids = gate.judged_rows(self._selected).get(row)
        if not ids:
            return
        # All of them must be won, so each may have the whole level.
        if has_margin := is_comparable(gate, row, self._selected, ids):
            margin = gate.comparison.margin(row)
            reason = f"{row}: a drop of {points(margin)} or more, the margin, is ruled out at 95%"
            yield self._change_claim(Check.of(f"baseline[{row}]", row, "pass", reason), 1, 1 - margin, level)
        if floor := gate.floor(row):
            check = Check.of(f"floor[{row}]", row, "pass", f"{row}: decisively above the floor of {floor:.1%}")
            yield self._floor_claim(check, lambda score: score, floor, level)
        if (has_margin or floor) and gate.sight and not gate.sight.read_word:
            guessed = mean([gate.sight.guess_rates[task] for task, _ in members(self._selected)])
            reason = f"sight: the model read no large word, but is decisively above the {guessed:.1%} of fixed guesses"
            bet = Bet(dict.fromkeys(ids, 0.0), guessed, BLIND_PASS_RATE, is_finite=False)
            yield _Claim(Check.of("sight", row, "pass", reason), bet, lambda id, score: score)

    def _change_claim(self, check: Check, sign: int, fair_mean: float, level: float) -> _Claim:
        def value(id: SampleId, score: float) -> float:
            return 1 + sign * (score - self._before[id])

        ids = self._gate.judged_rows(self._selected)[check.row]
        worst = {id: min(value(id, 0), value(id, 1)) for id in ids if id in self._before}
        return _Claim(check, Bet(worst, fair_mean, level, is_finite=False), value)

    def _floor_claim(self, check: Check, value: Callable[[float], float], fair_mean: float, level: float) -> _Claim:
        gate = self._gate
        weights: Mapping[SampleId, float] = gate.weights(check.row, self._selected)
        # The first round's own mean decides a floor only if it has every sample, and no more rounds must follow.
        is_finite = len(weights) == gate.size(check.row) and (gate.most_rounds == 1 or gate.looks_each_round)
        bet = Bet(dict.fromkeys(weights, 0.0), fair_mean, level, is_finite)
        return _Claim(check, bet, lambda id, score: weights.get(id, 0) * value(score))
