"""What the gate makes of a run: its rows, checks and findings."""

from __future__ import annotations

from typing import Literal

import msgspec

Verdict = Literal["pass", "measured", "fail", "incomplete"]
EXIT_CODES: dict[Verdict, int] = {"pass": 0, "measured": 0, "fail": 1, "incomplete": 2}


class Change(msgspec.Struct, frozen=True):
    """The paired comparison of one row with the baseline. Accuracies and drops are fractions."""

    baseline: float
    change: float
    low: float
    high: float
    lost: int
    gained: int
    p_value: float
    level: float | None  # null where the row is not judged
    detectable: float | None


class Row(msgspec.Struct, kw_only=True):
    n: int
    selected: int
    accuracy: float | None = None
    low: float | None = None
    high: float | None = None
    rules_accuracy: float | None = None
    floor: float | None = None
    verdict: Verdict = "measured"
    change: Change | None = None
    mean_turns: float | None = None
    tool_calls: int | None = None
    used_tools: int | None = None


class Check(msgspec.Struct, frozen=True):
    name: str
    row: str
    passed: bool
    reason: str


class Finding(msgspec.Struct, frozen=True):
    """A likely cause of a change, with its evidence and what to check."""

    kind: str
    text: str
