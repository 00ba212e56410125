"""From a run's scores to its verdict. It keeps no state, so every command that has the scores reaches the same one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from pytest_tir.core.checks import Check, CheckVerdict, Row, Verdict
from pytest_tir.core.sample import SampleId
from pytest_tir.core.summary import Selection, members
from pytest_tir.core.text import counted
from pytest_tir.gate import statistics
from pytest_tir.gate.early import Watcher
from pytest_tir.gate.floors import floor_check
from pytest_tir.gate.paired import Pair, Pairs, baseline_check, is_comparable, measure_change
from pytest_tir.gate.remedy import Remedy, remedy
from pytest_tir.gate.rules import Gate, Trials, rows_of
from pytest_tir.gate.sight import sight_check

_MOST_UNPAIRED = 0.1  # of a whole data set that passes because no sample lost score


@dataclass
class Decision:
    rows: dict[str, Row]
    rounds: int  # the rounds that every selected sample has a score for
    verdict: Verdict = "incomplete"
    checks: list[Check] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)  # empty where the verdict is incomplete or measured
    stopped_early: bool = False
    remedy: Remedy | None = None

    @property
    def needs_round(self) -> bool:
        return self.verdict == "incomplete"


def has_checks(gate: Gate, selected: Selection) -> bool:
    """Whether a floor or the baseline could keep these samples from passing. `sight` alone is no gate."""
    rows = gate.judged_rows(selected)
    return bool(gate.floors_for(selected)) or any(is_comparable(gate, row, selected, ids) for row, ids in rows.items())


def decide(
    gate: Gate, selected: Selection, scores: Trials, compared: Trials | None = None, limits: Sequence[Check] = ()
) -> Decision:
    """`compared` are the scores to set against the baseline, where they are others. `limits` join the checks."""
    ids = rows_of(selected)
    rounds = min(gate.most_rounds, *(len(scores.get(id, ())) for id in ids["overall"]))
    scores, compared = (
        {id: own[: rounds or 1] for id in ids["overall"] if (own := trials.get(id))}
        for trials in (scores, scores if compared is None else compared)
    )
    means = {id: statistics.mean(own) for id, own in scores.items()}
    paired = {
        id: Pair.of(before, compared[id]) for id, before in (gate.baseline or {}).items() if before and id in compared
    }
    pairs = {name: Pairs(found) for name, own in ids.items() if (found := [paired[id] for id in own if id in paired])}
    rows = {name: _measure([id for id in own if id in scores], len(own), scores, means) for name, own in ids.items()}
    for name in pairs:
        rows[name].change = measure_change(pairs[name], gate.comparison.tolerance)
    for name, floor in gate.floors_for(selected).items():
        rows[name].floor = floor.accuracy

    decision = Decision(rows, rounds)
    if not rounds:
        if gate.stop_early or gate.pass_early:
            _decide_early(decision, _early_checks(gate, selected, scores, compared))
    elif not gate.judging:
        decision.verdict = "measured" if rounds == gate.most_rounds else "incomplete"
    elif rounds == gate.most_rounds or gate.looks_each_round:
        checks = _row_checks(gate, selected, means, rows, pairs)
        if gate.sight:
            checks.append(sight_check(gate.sight, {task: [means[id] for id in own] for task, own in selected.items()}))
        checks += limits
        verdict = _worst(check for check in checks if check.required or check.verdict == "fail")
        if verdict == "pass" and not has_checks(gate, selected):
            decision.verdict, decision.reasons = "inconclusive", ["no check applies to these samples"]
        elif verdict != "inconclusive" or not all(check.measurable for check in checks):
            _conclude(decision, verdict, checks)
        elif rounds == gate.most_rounds:
            _conclude(decision, verdict, checks)
            decision.remedy = remedy(gate, selected, [c for c in checks if c.required and not c.passed], pairs)
            decision.reasons.append(decision.remedy.text)

    for name, row in rows.items():
        own_checks = [check for check in decision.checks if check.name in (f"floor[{name}]", f"baseline[{name}]")]
        if own_checks:
            row.verdict = _worst(own_checks)
        elif decision.needs_round or decision.stopped_early:
            row.verdict = "incomplete"
    return decision


def _measure(scored: list[SampleId], selected: int, scores: Trials, means: Mapping[SampleId, float]) -> Row:
    if not scored:
        return Row(n=0, selected=selected)
    accuracy = statistics.mean([means[id] for id in scored])
    low, high = statistics.interval(accuracy, len(scored))
    row = Row(n=len(scored), selected=selected, accuracy=accuracy, low=low, high=high)
    if (rounds := len(scores[scored[0]])) > 1:
        differing = sum(rounds**2 - sum(map(scores[id].count, scores[id])) for id in scored)
        row.disagreement = differing / (len(scored) * rounds * (rounds - 1))
    return row


def _row_checks(
    gate: Gate, selected: Selection, means: Mapping[SampleId, float], rows: dict[str, Row], pairs: dict[str, Pairs]
) -> list[Check]:
    """Also completes each compared row's change."""
    size, overall = gate.size("overall"), rows["overall"].change
    nothing_lost = bool(
        overall and not overall.lost and len(means) == size and size - (overall.paired or 0) <= _MOST_UNPAIRED * size
    )
    checks, floors, judged = [], gate.floors_for(selected), gate.judged_rows(selected)
    for name, row in rows.items():
        if name in floors:
            checks.append(floor_check(name, floors[name], means, gate.pass_level))
        if name in judged and row.change and is_comparable(gate, name, selected, judged[name]):
            row.change, check = baseline_check(gate, name, selected, pairs[name], row.change, nothing_lost)
            checks.append(check)
    if any(check.row == "overall" for check in checks):
        for check in checks:
            check.required = check.row == "overall"
    return checks


def _early_checks(gate: Gate, selected: Selection, scores: Trials, compared: Trials) -> list[Check]:
    watcher = Watcher(gate, selected)
    for _, id in members(selected):
        if id in scores:
            watcher.note(id, scores[id][0], compared[id][0] if id in compared else None)
    return watcher.checks()


def _decide_early(decision: Decision, checks: list[Check]) -> None:
    if not checks:
        return
    _conclude(decision, _worst(checks), checks)
    decision.stopped_early = True
    stopped = f"stopped early after {counted(decision.rows['overall'].n, 'sample')}"
    if decision.verdict == "fail":
        decision.reasons[-1] += f"; {stopped}"
    else:
        decision.reasons.append(f"{stopped}, so this pass speaks for overall only, and can't be promoted to a baseline")


def _conclude(decision: Decision, verdict: CheckVerdict, checks: list[Check]) -> None:
    decision.verdict, decision.checks = verdict, checks
    if verdict != "pass":
        decision.reasons = [c.reason for c in checks if c.verdict == verdict and (c.required or verdict == "fail")]
        return
    unproven = sum(not check.passed for check in checks)
    decision.reasons = [check.reason for check in checks if check.required and check.name.startswith("baseline")]
    decision.reasons.append(
        f"{counted(len(checks), 'check')} made, and none failed"
        + (f"; {unproven:,} on single subsets had too few samples to pass" if unproven else "")
    )


def _worst(checks: Iterable[Check]) -> CheckVerdict:
    verdicts = {check.verdict for check in checks}
    return "fail" if "fail" in verdicts else "inconclusive" if "inconclusive" in verdicts else "pass"
