"""Time limits for many threads, kept by one. A timer thread for each request costs as much as sending it."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_TICK_SECONDS = 0.1


class Deadlines:
    def __init__(self) -> None:
        self._due: dict[Callable[[], None], float] = {}
        self._lock = threading.Lock()
        self._is_watching = False

    @contextmanager
    def after(self, seconds: float, expire: Callable[[], None]) -> Iterator[None]:
        """Calls `expire` if the block is still running by then, and never once it has ended."""
        with self._lock:
            self._due[expire] = time.monotonic() + seconds
            if not self._is_watching:
                threading.Thread(target=self._watch, daemon=True).start()
                self._is_watching = True
        try:
            yield
        finally:
            with self._lock:
                self._due.pop(expire, None)

    def _watch(self) -> None:
        while True:
            time.sleep(_TICK_SECONDS)
            with self._lock:
                now = time.monotonic()
                for expire in [expire for expire, due in self._due.items() if due <= now]:
                    del self._due[expire]
                    expire()
                if not self._due:
                    self._is_watching = False
                    return
