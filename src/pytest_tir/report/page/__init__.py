"""report.html: one file that opens offline."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pytest_tir.core.result import Result
from pytest_tir.core.sample import SampleId
from pytest_tir.core.summary import Summary
from pytest_tir.report.html import html_report


@dataclass(frozen=True)
class BaselineRun:
    """The paired samples of a baseline, by the ids that they have in this run."""

    summary: Summary
    results: Mapping[SampleId, Sequence[Result]]
    pairs: Mapping[SampleId, tuple[float, float]]  # the mean scores that the gate compared: before, and now


def report_page(
    summary: Summary,
    results: Mapping[SampleId, Sequence[Result]],
    baseline: BaselineRun | None = None,
    in_a_hurry: bool = False,
) -> Iterator[str]:
    """The page in pieces. `results` has each sample's repeats in order."""
    now: Any = {id: repeats[0] for id, repeats in results.items() if repeats}
    before: Any = {id: repeats[0] for id, repeats in baseline.results.items() if repeats} if baseline else {}
    pairs: Any = baseline.pairs if baseline else {}
    return html_report(summary, now, before, pairs, in_a_hurry)
