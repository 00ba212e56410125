"""An xdist worker. It talks to the controller over a channel of our own, so it needs no shared disk.

From the controller: plan, stop, life. To the controller: selection, outcome, note, life.
"""

from __future__ import annotations

import pickle
from pathlib import Path
from typing import Any

import msgspec
import pytest

from pytest_tir import __version__
from pytest_tir.core.control import Control
from pytest_tir.core.errors import UsageError
from pytest_tir.core.result import Result
from pytest_tir.core.sample import Sample
from pytest_tir.core.settings import Settings
from pytest_tir.data.dataset import open_dataset
from pytest_tir.plugin.options import as_usage_error
from pytest_tir.plugin.suite import Suite, sample_of
from pytest_tir.runner.evaluate import Evaluator


class Worker(Suite):
    def __init__(self, config: pytest.Config, sent: dict[str, Any]) -> None:
        super().__init__(config, Settings.parse(sent["options"]))
        self._sent = sent
        self._control = Control(lambda text: self._send("note", text), lambda server: self._send("life", server))
        self._plan: bytes | None = None
        self._evaluator: Evaluator | None = None
        self._finished: dict[int, Result] = {}
        # A closed channel means that the controller is gone, and nobody would save a reply.
        sent["channel"].setcallback(self._receive, endmarker=("stop", True))

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        with as_usage_error():
            if self._sent["version"] != __version__:
                raise UsageError(f"A worker has pytest-tir {__version__}, and the controller {self._sent['version']}.")
            try:
                self.dataset = open_dataset(self.settings.dataset)
            except UsageError as error:
                raise UsageError(f"On a worker, in {Path.cwd()}: {error}") from None
            if self.dataset.identity.fingerprint != self._sent["fingerprint"]:
                raise UsageError(f"A worker has other data than the controller: {self.dataset.identity.describe()}.")

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        cases = {item.nodeid: sample.id for item in session.items if (sample := sample_of(item))}
        self._send("selection", msgspec.json.encode((cases, self.before_sharding)))

    def result_of(self, sample: Sample) -> Result | None:
        if self._evaluator is None:
            # Messages keep their order, and the plan is sent before the first test is.
            assert self._plan
            plan, self._finished = pickle.loads(self._plan)
            self._evaluator = Evaluator(plan, self.dataset, self._control)
        if sample.id not in self._finished:
            if (outcome := self._evaluator.evaluate(sample)) is None:
                return None
            self._send("outcome", msgspec.msgpack.encode(outcome))
            self._finished[sample.id] = outcome.result
        return self._finished[sample.id]

    def pytest_unconfigure(self) -> None:
        if self._evaluator:
            self._evaluator.close()

    def _receive(self, message: tuple[str, Any]) -> None:
        match message:
            case "plan", plan:
                self._plan = plan
            case "stop", abort:
                self._control.stop(abort)
            case "life", server:
                self._control.saw_life(server, elsewhere=True)

    def _send(self, kind: str, content: object) -> None:
        try:
            self._sent["channel"].send((kind, content))
        except OSError:
            self._control.stop(abort=True)
