"""Threads that work through the samples ahead of whoever reports them."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable

from pytest_tir.core.sample import Sample
from pytest_tir.runner.evaluate import Evaluator, Outcome

_PAUSE_SECONDS = 0.1
_BUSY_SHARE = 0.8


class Pool:
    """Each thread saves its own outcome and takes the next sample, so a slow reply holds back nothing."""

    def __init__(
        self, samples: Iterable[Sample], evaluator: Evaluator, record: Callable[[Outcome], None], size: int
    ) -> None:
        self._waiting = deque({sample.id: sample for sample in samples}.values())
        self._open = {sample.id for sample in self._waiting}
        self._evaluator, self._record = evaluator, record
        self._changed = threading.Condition()
        self._all_begun = threading.Event()
        self._last_look = _clocks()
        # Daemons, so that one which is stuck in a name lookup can't keep the process alive after Ctrl-C.
        self._threads = [threading.Thread(target=self._work, daemon=True) for _ in range(min(size, len(self._waiting)))]
        for thread in self._threads:
            thread.start()

    def wait_for(self, id: int, seconds: float) -> bool:
        self._give_way()
        with self._changed:
            return self._changed.wait_for(lambda: id not in self._open, seconds)

    def close(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
        self._evaluator.close()

    def _give_way(self) -> None:
        """Python runs one thread at a time. While ours keep it busy, reporting would only delay the requests."""
        wall, work = _clocks()
        elapsed, worked = wall - self._last_look[0], work - self._last_look[1]
        if elapsed >= _PAUSE_SECONDS:
            self._last_look = wall, work
            if worked > _BUSY_SHARE * elapsed:
                self._all_begun.wait(_PAUSE_SECONDS)

    def _work(self) -> None:
        while sample := self._next():
            try:
                if outcome := self._evaluator.evaluate(sample):
                    self._record(outcome)
            finally:
                with self._changed:
                    self._open.remove(sample.id)
                    self._changed.notify()

    def _next(self) -> Sample | None:
        with self._changed:
            if self._waiting:
                return self._waiting.popleft()
        self._all_begun.set()
        return None


def _clocks() -> tuple[float, float]:
    """The time, and the processor time of all threads but this one."""
    return time.monotonic(), time.process_time() - time.thread_time()
