"""Makes loading the gate cheap, because sixteen workers each pay for it."""

from __future__ import annotations

import atexit
import gc
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder

import pytest


class QuickStart:
    def __init__(self, config: pytest.Config) -> None:
        self._was_collecting = gc.isenabled()
        self._thresholds = gc.get_threshold()
        self._is_worker = hasattr(config, "workerinput")
        gc.disable()
        # Once it has freed a block this large, glibc reuses the buffers that images pass through, and maps none anew.
        bytes(4_000_000)
        sys.meta_path.insert(0, self)
        config.add_cleanup(self._undo)

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        """pytest would parse our modules again to rewrite their asserts: at every start, if it can't cache them."""
        return PathFinder.find_spec(name, path) if name.startswith("pytest_tir.") else None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self) -> None:
        """What is loaded by now lives as long as the session, so the garbage collector may pass it by."""
        gc.freeze()
        gc.set_threshold(20 * self._thresholds[0])  # results and reports live on too
        self._collect_again()

    def _collect_again(self) -> None:
        if self._was_collecting:
            gc.enable()

    def _undo(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        gc.set_threshold(*self._thresholds)
        self._collect_again()
        # A worker's process ends with its session. Any other may be a program that goes on.
        if not self._is_worker:
            gc.unfreeze()
            atexit.register(gc.freeze)  # or Python would search all of it for garbage, several times, as it ends
