"""Says what a long run is doing, without flooding the log."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pytest_tir.core.result import Result
from pytest_tir.core.text import one_line

_NOTE_SECONDS = 5
_FIRST_LINE_SECONDS, _LINE_SECONDS = 8, 30


@dataclass(frozen=True)
class Standing:
    results: Sequence[Result]
    waiting: int | None  # trials still to start; None before the samples begin
    under_way: int
    level: int  # how many may be under way
    longest_wait: float  # of a trial under way
    silence: float  # the seconds since a server last sent tokens or a reply


class Progress:
    def __init__(self, write_line: Callable[[str], None]) -> None:
        self._write_line = write_line
        self._last_note = float("-inf")
        self._started, self._next_line = time.monotonic(), float(_FIRST_LINE_SECONDS)
        self._unsaid = 0

    def note(self, text: str) -> None:
        if time.monotonic() - self._last_note < _NOTE_SECONDS:
            self._unsaid += 1
            return
        more = f" (and {self._unsaid} more waits since the last note)" if self._unsaid else ""
        self._last_note, self._unsaid = time.monotonic(), 0
        self._write_line(f"tir: {one_line(text, 400)}{more}")

    def show(self, standing: Callable[[], Standing]) -> None:
        """Call it often. It writes a line when one is due."""
        elapsed = time.monotonic() - self._started
        if elapsed < self._next_line:
            return
        self._next_line = elapsed + _LINE_SECONDS
        now = standing()
        if now.waiting is None:
            self._write_line(
                f"tir: waiting for the reply to the first request, or for pytest's workers ({elapsed:.0f} s so far)"
            )
            return
        scores = [result.score for result in now.results if result.score is not None]
        so_far = f", {sum(scores) / len(scores):.1%} so far" if scores else ""
        total = len(scores) + now.under_way + now.waiting
        line = f"tir: {len(scores):,} of {total:,} scored in {elapsed:.0f} s{so_far}"
        if now.under_way:
            line += f"; waiting for {now.under_way} of the replies, the oldest for {now.longest_wait:.0f} s"
        if now.under_way and now.silence >= _FIRST_LINE_SECONDS / 2:
            line += f"; the server has sent nothing for {now.silence:.0f} s, and --request-timeout ends each wait"
        self._write_line(line)
