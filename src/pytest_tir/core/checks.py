"""What the gate makes of a run: its rows, checks and findings."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

import msgspec

CheckVerdict = Literal["pass", "fail", "inconclusive"]
Verdict = Literal["pass", "measured", "fail", "inconclusive", "incomplete"]
EXIT_CODES: dict[Verdict, int] = {"pass": 0, "measured": 0, "fail": 1, "inconclusive": 2, "incomplete": 2}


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
    paired: int | None = None  # the samples that the baseline has too
    margin: float | None = None  # the drop that a pass must rule out; null where the row is not judged
    ruled_out: float | None = None  # a drop of this much or more is ruled out; null as for the margin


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
    disagreement: float | None = None  # how often two repeats of one sample differ in score
    mean_turns: float | None = None
    tool_calls: int | None = None
    used_tools: int | None = None


class Check(msgspec.Struct):
    name: str
    row: str
    passed: bool
    reason: str
    verdict: CheckVerdict = "fail"  # a check that can't be inconclusive need only say whether it passed
    required: bool = True  # whether the run can pass only if this check does. Any check can fail the run
    measurable: bool = True  # false for a limit on what the server did not report

    def __post_init__(self) -> None:
        if self.passed:
            self.verdict = "pass"

    @classmethod
    def of(cls, name: str, row: str, verdict: CheckVerdict, reason: str) -> Check:
        return cls(name, row, verdict == "pass", reason, verdict)


def exit_code_of(verdict: Verdict, checks: Iterable[Check]) -> int:
    """Where a check that can't be measured is what keeps a run from a verdict, that is a usage error."""
    is_misused = verdict == "inconclusive" and not all(check.measurable for check in checks)
    return 4 if is_misused else EXIT_CODES[verdict]


class Finding(msgspec.Struct, frozen=True):
    """A likely cause of a change, with its evidence and what to check."""

    kind: str
    text: str
