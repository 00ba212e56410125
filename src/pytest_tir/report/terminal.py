"""A summary as lines for a terminal or a CI log."""

from __future__ import annotations

from tabulate import tabulate

from pytest_tir.core.summary import Summary
from pytest_tir.core.text import one_line
from pytest_tir.report.content import facts, tables


def summary_lines(summary: Summary) -> list[str]:
    lines = []
    for header, *rows in tables(summary):
        alignment = ["left" if name in ("subset", "verdict") else "right" for name in header]
        cells = [[one_line(cell) for cell in row] for row in rows]
        lines += [*tabulate(cells, header, colalign=alignment, disable_numparse=True).splitlines(), ""]
    lines += [f"{name + ':':<12}{one_line(value)}" for name, value in facts(summary).items()]
    return lines + [f"{'note:':<12}{one_line(note)}" for note in summary.notes]


def verdict_lines(summary: Summary) -> list[str]:
    lines = [f"- {one_line(reason)}" for reason in summary.reasons]
    if summary.resume_command:
        lines.append(f"To continue: {summary.resume_command}")
    return [f"verdict: {summary.headline}", *lines]
