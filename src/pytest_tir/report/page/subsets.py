"""The order and the scale of the table of subsets."""

from __future__ import annotations

from pytest_tir.core.checks import Row
from pytest_tir.core.summary import Summary
from pytest_tir.report.layout import Axis


def worst_first(summary: Summary) -> list[tuple[str, Row]]:
    """By the change against the baseline. Without one, failures come first, then the lowest accuracy."""

    def rank(row: Row) -> tuple[bool, float, bool, float]:
        return row.change is None, row.change.change if row.change else 0, row.verdict != "fail", row.accuracy or 0

    return sorted(summary.subsets.items(), key=lambda item: rank(item[1]))


def chart_axis(summary: Summary) -> Axis:
    """For the changes where there are any, and else for the accuracies."""
    rows = summary.rows.values()
    if changes := [row.change for row in rows if row.change]:
        return Axis.spanning(
            value for change in changes for value in (0, change.low, change.high, -(change.margin or 0))
        )
    return Axis.spanning([0, *(value for row in rows for value in (row.high, row.floor) if value is not None)])
