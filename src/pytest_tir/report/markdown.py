"""summary.md, for a pull request or a CI page."""

from __future__ import annotations

import re

from tabulate import tabulate

from pytest_tir.core.summary import Summary
from pytest_tir.core.text import one_line
from pytest_tir.report.content import facts, tables


def _text(value: str) -> str:
    """Text that could be read as markup, a link or a mention goes in a code span, where nothing is."""
    line = one_line(value)
    if not re.search(r"[\\`*\[\]<>&#@~$|]|://|www\.|:\w+:|(?<![^\W_])_|_(?![^\W_])", line):
        return line
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    return f"{fence} {line} {fence}"


def _sentence(value: str) -> str:
    """Word by word, so that the rest still reads as prose."""
    return " ".join(map(_text, one_line(value).split()))


def markdown_report(summary: Summary) -> str:
    blocks = [f"## TIR gate: {summary.headline}", "\n".join(f"- {_sentence(reason)}" for reason in summary.reasons)]
    for header, *rows in tables(summary):
        alignment = ["left" if name in ("subset", "verdict") else "right" for name in header]
        cells = [["**fail**" if cell == "fail" else _text(cell).replace("|", r"\|") for cell in row] for row in rows]
        blocks.append(tabulate(cells, header, "pipe", colalign=alignment, disable_numparse=True))
    blocks.append("\n".join(f"- **{name}:** {_sentence(value)}" for name, value in facts(summary).items()))
    blocks += [f"> {_sentence(note)}" for note in summary.notes]
    if summary.resume_command:
        blocks.append(f"To continue:\n\n    {one_line(summary.resume_command, 20_000)}")
    return "\n\n".join(blocks) + "\n"
