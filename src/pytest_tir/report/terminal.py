"""A summary as lines for a terminal or a CI log."""

from __future__ import annotations

from tabulate import tabulate

from pytest_tir.core.summary import Summary
from pytest_tir.core.text import one_line
from pytest_tir.report.content import Table, facts, tables
from pytest_tir.report.layout import alignment, command_purpose


def table_lines(table: Table) -> list[str]:
    header, *rows = ([one_line(cell) for cell in row] for row in table)
    return tabulate(rows, header, colalign=alignment(header), disable_numparse=True).splitlines()


def summary_lines(summary: Summary) -> list[str]:
    lines = [line for table in tables(summary) for line in (*table_lines(table), "")]
    lines += [f"{name + ':':<12}{one_line(value)}" for name, value in facts(summary).items()]
    return lines + [f"{'note:':<12}{one_line(note)}" for note in summary.notes]


def verdict_lines(summary: Summary) -> list[str]:
    lines = [f"- {one_line(reason)}" for reason in summary.reasons]
    lines += [f"finding ({one_line(finding.kind)}): {one_line(finding.text)}" for finding in summary.findings]
    if summary.resume_command:
        lines.append(f"{command_purpose(summary)}: {summary.resume_command}")
    return [f"verdict: {summary.headline}", *lines]
