"""How the run steers the requests of one process: stop, abort, progress notes, and signs of life."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pytest_tir.core.errors import Stopped

_LIFE_REPORT_SECONDS = 5


class Control:
    def __init__(
        self, say: Callable[[str], None] = lambda _: None, share_life: Callable[[str], None] = lambda _: None
    ) -> None:
        self.say = say
        self.stopping = threading.Event()
        self.aborted = False
        self._share_life = share_life
        self._last_life: dict[str, float] = {}
        self._last_shared: dict[str, float] = {}
        self._cancels: set[Callable[[], None]] = set()
        self._lock = threading.Lock()

    def stop(self, abort: bool) -> None:
        """Starts nothing new. Work under way finishes, unless `abort` cuts it off."""
        self.stopping.set()
        if abort:
            with self._lock:
                self.aborted = True
                cancels = list(self._cancels)
            for cancel in cancels:
                cancel()

    def sleep(self, seconds: float) -> None:
        if self.stopping.wait(seconds):
            raise Stopped("The run stopped.")

    def check(self) -> None:
        if self.aborted:
            raise Stopped("The run stopped.")

    @contextmanager
    def cancelled_by_abort(self, cancel: Callable[[], None]) -> Iterator[None]:
        with self._lock:
            self.check()
            self._cancels.add(cancel)
        try:
            yield
        finally:
            with self._lock:
                self._cancels.discard(cancel)

    def saw_life(self, server: str, elsewhere: bool = False) -> None:
        """Tokens or a reply came from this server. One unlucky worker must not declare it gone."""
        now = self._last_life[server] = time.monotonic()
        if not elsewhere and now - self._last_shared.get(server, -_LIFE_REPORT_SECONDS) >= _LIFE_REPORT_SECONDS:
            self._last_shared[server] = now
            self._share_life(server)

    def silence(self, server: str, since: float) -> float:
        return time.monotonic() - max(since, self._last_life.get(server, since))
