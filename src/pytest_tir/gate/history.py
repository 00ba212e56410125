"""Several runs in their order: how each differs from the first and from the one before, and what stayed broken."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean

from pytest_tir.core.sample import SampleId, id_order
from pytest_tir.core.summary import Summary, members
from pytest_tir.gate import statistics

# The chance of calling equal runs a decline: once for overall, and once for all subsets together.
DECLINE_LEVEL = 0.025
BREAKING_LOSS = 0.5  # of a sample's score, which is at most 1


@dataclass(frozen=True)
class PastRun:
    name: str
    summary: Summary
    scores: Mapping[SampleId, float]

    @property
    def is_partial(self) -> bool:
        return len(self.scores) < sum(self.summary.data.sizes.values())


@dataclass(frozen=True)
class PairedScores:
    """Two runs' scores, earlier and later, by the later run's ids. Without pairs, `notes` say why there are none."""

    pairs: Mapping[SampleId, tuple[float, float]]
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    is_decline: bool = False


@dataclass(frozen=True)
class Comparison:
    earlier: int  # the other run's place in the history
    changes: dict[str, Estimate]  # by row; empty where the runs are not comparable
    notes: Sequence[str]


@dataclass(frozen=True)
class Point:
    run: PastRun
    accuracies: dict[str, Estimate]
    against_first: Comparison | None
    against_previous: Comparison | None


@dataclass(frozen=True)
class History:
    points: list[Point]
    broken: dict[int, list[str]]  # samples' names, by the place of the run in which they broke for good

    @property
    def rows(self) -> list[str]:
        return [*sorted({name for point in self.points for name in point.run.summary.selected}), "overall"]


def history_of(runs: Sequence[PastRun], pairing_of: Callable[[int, int], PairedScores]) -> History:
    """`runs` are oldest first. `pairing_of` takes the places of an earlier run and of a later one."""
    paired = cache(pairing_of)

    def comparison(earlier: int, later: int) -> Comparison:
        pairing = paired(earlier, later)
        return Comparison(earlier, _changes(runs[later].summary, pairing), pairing.notes)

    def previous(later: int) -> int:
        """The nearest run that is comparable, so that one odd run leaves no second gap."""
        return next((earlier for earlier in reversed(range(later)) if paired(earlier, later).pairs), later - 1)

    points = [Point(runs[0], _accuracies(runs[0]), None, None)] + [
        Point(run, _accuracies(run), comparison(0, place), comparison(previous(place), place))
        for place, run in enumerate(runs[1:], 1)
    ]
    compared = [place for place in range(1, len(runs)) if paired(previous(place), place).pairs]
    # Each sample is judged in the last run that asked it: a partial run does not mend the samples that it left out.
    breaks: dict[tuple[str, SampleId], int | None] = {}
    for last in reversed(compared):
        pairings = [paired(earlier, last) for earlier in range(last)]
        breaks = {(task, id): _broke_in(id, pairings) for task, id in members(runs[last].summary.selected)} | breaks
        if not runs[last].is_partial:
            break
    broken: dict[int, list[str]] = {}
    for task, id in sorted(breaks, key=lambda member: (member[0], id_order(member[1]))):
        if (broke_in := breaks[task, id]) is not None:
            broken.setdefault(broke_in, []).append(f"{task}-{id}")
    return History(points, dict(sorted(broken.items())))


def _by_row(summary: Summary, values: Mapping[SampleId, float]) -> Iterator[tuple[str, list[float]]]:
    rows = summary.selected | {"overall": [id for _, id in members(summary.selected)]}
    for name, ids in rows.items():
        if present := [values[id] for id in ids if id in values]:
            yield name, present


def _accuracies(run: PastRun) -> dict[str, Estimate]:
    return {
        name: Estimate(fmean(scores), *statistics.interval(fmean(scores), len(scores)))
        for name, scores in _by_row(run.summary, run.scores)
    }


def _changes(later: Summary, pairing: PairedScores) -> dict[str, Estimate]:
    found = {}
    for name, changes in _by_row(later, {id: now - before for id, (before, now) in pairing.pairs.items()}):
        level = DECLINE_LEVEL if name == "overall" else DECLINE_LEVEL / len(later.selected)
        is_decline = statistics.drop_p_value(changes) <= level
        found[name] = Estimate(fmean(changes), *statistics.change_interval(changes), is_decline)
    return found


def _broke_in(id: SampleId, pairings: Sequence[PairedScores]) -> int | None:
    """The place of the run in which a sample broke for good. `pairings` are those of each earlier run with the last."""
    pairs = {place: pairing.pairs[id] for place, pairing in enumerate(pairings) if id in pairing.pairs}
    broke_in, best_since = len(pairings), 0.0
    for place, (then, now) in reversed(pairs.items()):
        best_since = max(best_since, now)
        if then - best_since >= BREAKING_LOSS - statistics.ROUNDING:
            return broke_in
        broke_in, best_since = place, max(best_since, then)
    return None
