"""Says what a long run is doing, without flooding the log."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping

from pytest_tir.core.result import Result
from pytest_tir.core.text import one_line

_NOTE_SECONDS = 5
_TALLY_SECONDS = 30


class Progress:
    def __init__(self, write_line: Callable[[str], None]) -> None:
        self._write_line = write_line
        self._last_note = float("-inf")
        self._last_tally = self._started = time.monotonic()
        self._unsaid = 0

    def note(self, text: str) -> None:
        if time.monotonic() - self._last_note < _NOTE_SECONDS:
            self._unsaid += 1
            return
        more = f" (and {self._unsaid} more waits since the last note)" if self._unsaid else ""
        self._last_note, self._unsaid = time.monotonic(), 0
        self._write_line(f"tir: {one_line(text, 400)}{more}")

    def show(self, results: Mapping[int, Result], total: int) -> None:
        if time.monotonic() - self._last_tally < _TALLY_SECONDS:
            return
        self._last_tally = time.monotonic()
        scores = [result.score for result in list(results.values()) if result.score is not None]
        so_far = f", {sum(scores) / len(scores):.1%} so far" if scores else ""
        self._write_line(
            f"tir: {len(scores):,} of {total:,} scored in {self._last_tally - self._started:.0f} s{so_far}"
        )
