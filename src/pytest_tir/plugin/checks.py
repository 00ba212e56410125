"""Reports the gate's checks to pytest as test cases, so that JUnit and the last line of the log show them."""

from __future__ import annotations

from typing import Literal

import pytest

from pytest_tir.core.summary import Summary
from pytest_tir.core.text import one_line


def report_checks(config: pytest.Config, summary: Summary) -> None:
    for check in summary.checks:
        _report(config, check.name, "call", None if check.passed else one_line(check.reason))
    if summary.verdict == "incomplete":
        _report(config, "complete", "setup", one_line("; ".join(summary.reasons)))


def _report(config: pytest.Config, name: str, when: Literal["setup", "call"], problem: str | None) -> None:
    # They were never collected, so they stay out of the terminal's progress and pytest's list of last failures.
    terminal = config.pluginmanager.get_plugin("terminalreporter")
    unaware = [
        plugin
        for name in ("terminalreporter", "lfplugin", "session")
        if (plugin := config.pluginmanager.get_plugin(name))
    ]
    log = config.pluginmanager.subset_hook_caller("pytest_runtest_logreport", unaware)
    nodeid, location = f"gate::{name}", ("gate", None, name)
    report = pytest.TestReport(nodeid, location, {}, "failed" if problem else "passed", problem, when)
    log(report=report)
    log(report=pytest.TestReport(nodeid, location, {}, "passed", None, "teardown"))
    if problem and terminal:
        # The terminal shows an id as a path from the working folder, and `tir run` has its root elsewhere.
        here = config.invocation_params.dir
        shown = nodeid if here == config.rootpath else f"{here.as_posix()}/{nodeid}"
        failure = pytest.TestReport(shown, location, {}, "failed", problem, when)
        terminal.stats.setdefault("failed" if when == "call" else "error", []).append(failure)
