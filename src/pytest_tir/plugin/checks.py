"""Reports the gate's checks to pytest as test cases, so that JUnit and the last lines of the log show them."""

from __future__ import annotations

from typing import Any

import pytest

from pytest_tir.core.summary import Summary
from pytest_tir.core.text import one_line
from pytest_tir.report.junit import cases_of

# The phase and the outcome of a pytest report, for each outcome in JUnit.
_REPORTS: dict[str | None, Any] = {
    None: ("call", "passed"),
    "failure": ("call", "failed"),
    "error": ("setup", "failed"),
    "skipped": ("setup", "skipped"),
}


class _WithoutProgress:
    """The checks were never collected, so they get no letter in the terminal's progress."""

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str]:
        return "failed" if report.when == "call" else "error", "", ""


def report_checks(config: pytest.Config, summary: Summary) -> None:
    plugins = config.pluginmanager
    # Nor do they belong in pytest's list of last failures, or count for --maxfail.
    unaware = list(filter(None, map(plugins.get_plugin, ("terminalreporter", "lfplugin", "session"))))
    log = plugins.subset_hook_caller("pytest_runtest_logreport", unaware)
    # The terminal shows an id as a path from the working folder, and `tir run` has its root elsewhere.
    here = "" if config.invocation_params.dir == config.rootpath else f"{config.invocation_params.dir.as_posix()}/"
    plugins.register(quiet := _WithoutProgress())
    for name, problem, reason in cases_of(summary):
        (when, outcome), location = _REPORTS[problem], ("gate", None, name)
        text: Any = {"failed": one_line(reason), "skipped": ("gate", 0, one_line(reason))}.get(outcome)
        log(report=pytest.TestReport(f"gate::{name}", location, {}, outcome, text, when))
        log(report=pytest.TestReport(f"gate::{name}", location, {}, "passed", None, "teardown"))
        if outcome == "failed" and (terminal := plugins.get_plugin("terminalreporter")):
            shown = pytest.TestReport(f"{here}gate::{name}", location, {}, outcome, text, when)
            terminal.pytest_runtest_logreport(shown)
    plugins.unregister(quiet)
