"""The page of a run that has one result for each sample."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from pytest_tir.core.result import Result
from pytest_tir.core.summary import Summary
from pytest_tir.report.page import BaselineRun, report_page


def html_report(
    summary: Summary,
    results: Mapping[Any, Result],
    baseline: Mapping[Any, Result],
    pairs: Any,
    in_a_hurry: bool = False,
) -> Iterator[str]:
    earlier = replace(summary, run_dir=(summary.baseline or "").rpartition(" (")[0])
    before = BaselineRun(earlier, {id: [result] for id, result in baseline.items()}, pairs) if baseline else None
    return report_page(summary, {id: [result] for id, result in results.items()}, before, in_a_hurry)
