"""A session with no model: the suite is left out, and the summary says so."""

from __future__ import annotations

from pathlib import Path

import pytest

from pytest_tir.plugin.options import NO_MODEL, suite_folder


class Idle:
    def __init__(self, config: pytest.Config) -> None:
        self._suite = suite_folder(config)

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        return collection_path.is_relative_to(self._suite) or None

    @pytest.fixture
    def tir_result(self) -> None:
        pytest.fail(NO_MODEL, pytrace=False)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        terminalreporter.write_line("tir: no model was gated. For that, run: pytest --model NAME --api-url URL")
