"""The process that the user started. It alone writes the run folder and computes the verdict."""

from __future__ import annotations

import pickle
import threading
from collections import deque
from collections.abc import Generator, Iterable
from functools import cached_property
from typing import Any

import msgspec
import pytest
from msgspec.structs import replace

from pytest_tir import __version__
from pytest_tir.core.control import Control
from pytest_tir.core.result import Result
from pytest_tir.core.sample import Sample
from pytest_tir.core.settings import Settings
from pytest_tir.core.summary import Selection, Shard, Summary, selection_of
from pytest_tir.core.text import one_line
from pytest_tir.data.dataset import open_dataset
from pytest_tir.plugin.checks import report_checks
from pytest_tir.plugin.crew import Crew, tune_xdist
from pytest_tir.plugin.options import as_usage_error, project_folder
from pytest_tir.plugin.suite import Suite, sample_of
from pytest_tir.report.progress import Progress
from pytest_tir.report.terminal import summary_lines, verdict_lines
from pytest_tir.runner import preflight
from pytest_tir.runner.commands import resume_command, terminating_as_interrupt
from pytest_tir.runner.criteria import load_criteria
from pytest_tir.runner.evaluate import Evaluator, Outcome, Plan
from pytest_tir.runner.pool import Pool
from pytest_tir.runner.rescore import refuse_unscorable
from pytest_tir.runner.session import Session, new_setup

_COLOURS = {"pass": "green", "measured": "green", "fail": "red", "incomplete": "yellow"}


class Controller(Suite):
    def __init__(self, config: pytest.Config, given: dict[str, Any]) -> None:
        super().__init__(config, Settings.parse(given))
        self._given = given
        self._typed = list(map(str, config.invocation_params.args))
        self._is_distributed = bool(getattr(config.option, "tx", None)) and not config.option.collectonly
        if self._is_distributed:
            tune_xdist(config)
        self._lines: deque[str] = deque()
        self._progress = Progress(self._say)
        self._control = Control(self._progress.note)
        self._crew = Crew(self._receive)
        self._pool: Pool | None = None
        self._cases: dict[str, int] = {}
        self._stale: dict[int, Result] = {}
        self._errors = 0
        self._has_begun = False
        self.summary: Summary | None = None
        config.add_cleanup(terminating_as_interrupt())
        request = None if self.is_dry else preflight.request_of(self.settings)
        self.dataset = open_dataset(self.settings.dataset)
        refuse_unscorable(self.dataset.select(self.settings.subsets, self.settings.limit))
        if not self.is_dry:
            setup = new_setup(self.settings, self.settings.model, self.dataset.identity, request)
            criteria = load_criteria(self.settings, setup, project_folder(config))
            self._session = Session(self.settings, setup, criteria, self._stop_work)
            config.add_cleanup(self._session.close)

    def pytest_report_header(self) -> str:
        return f"tir: {one_line(self.settings.model)} on {self.dataset.identity.describe()}"

    def pytest_sessionstart(self) -> None:
        if terminal := self.config.pluginmanager.get_plugin("terminalreporter"):
            terminal.showfspath = False
        # Workers take seconds to start, and a wrong URL should not wait for them. A baseline must be checked
        # against the selection before any request, though.
        if self._is_distributed and not self.is_dry and not self.settings.baseline and not self.settings.resume:
            _ = self._plan

    @cached_property
    def _plan(self) -> Plan:
        setup = self._session.setup
        try:
            with as_usage_error():
                model = preflight.connect_model(self.settings, self.dataset, setup, self._control)
                return Plan(self.settings, model, preflight.connect_judge(self.settings, setup, self._control))
        except KeyboardInterrupt:
            # Without the frames of the request, which --full-trace would print with their headers.
            raise KeyboardInterrupt from None

    def _begin(self, samples: list[Sample]) -> None:
        session = self._session
        if shard := self.settings.shard:
            session.setup.shard = Shard(*shard, self.before_sharding)
        with as_usage_error():
            sizes = (
                preflight.image_bytes(self.dataset, samples) if self.settings.baseline or self.settings.resume else {}
            )
            session.select(selection_of((sample.task, sample.id) for sample in samples), sizes)
            plan = self._plan
            session.begin()
        self._has_begun = True
        finished = {id: result for id, result in session.results.items() if result.score is not None}
        plan.replies.update(
            {id: r for id, r in session.results.items() if id not in finished and r.response is not None}
        )
        if self._is_distributed:
            briefs = {id: replace(result, thinking="", trajectory=[]) for id, result in finished.items()}
            self._crew.order("plan", pickle.dumps((plan, briefs)))
        else:
            waiting = [sample for sample in samples if sample.id not in finished]
            # An old error must not be shown for a sample that this attempt never reached.
            self._stale = {id: result for id, result in session.results.items() if id not in finished}
            self._pool = Pool(
                waiting, Evaluator(plan, self.dataset, self._control), self._record, self.settings.concurrency
            )

    def result_of(self, sample: Sample) -> Result | None:
        assert self._pool
        while True:
            is_done = self._pool.wait_for(sample.id, 0.2)
            self._progress.show(self._session.results, sum(map(len, self._session.setup.selected.values())))
            self._flush()
            if is_done or self._control.aborted:
                result = self._session.results.get(sample.id)
                return None if result is self._stale.get(sample.id) else result

    def _record(self, outcome: Outcome) -> None:
        self._session.record(outcome)
        self._errors += outcome.result.score is None
        if self._errors >= (self.config.option.maxfail or float("inf")):
            # Without this the pool would run on while pytest still waits for an earlier, slower sample.
            self._session.stop("stopped by -x or --maxfail", abort=False)

    def _stop_work(self, abort: bool) -> None:
        self._control.stop(abort)
        self._crew.order("stop", abort)

    def _say(self, line: str) -> None:
        self._lines.append(line)
        # While a test runs here, pytest would capture the line.
        if self._pool is None or threading.current_thread() is threading.main_thread():
            self._flush()

    def _flush(self) -> None:
        terminal = self.config.pluginmanager.get_plugin("terminalreporter")
        while self._lines and terminal:
            start = "\n" if self.config.get_terminal_writer().width_of_current_line else ""
            terminal.write(f"{start}{self._lines.popleft()}\n", flush=True)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        briefing = {"options": self._given, "version": __version__, "fingerprint": self.dataset.identity.fingerprint}
        self._crew.enlist(node, briefing)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodeready(self, node: Any) -> None:
        self._crew.welcome(node)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self) -> None:
        if self._cases and not self._has_begun and not self.is_dry:
            ids = set(self._cases.values())
            self._begin([sample for sample in self.dataset.samples if sample.id in ids])

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str, report: pytest.TestReport) -> None:
        """A worker that died after it had delivered its result says nothing against the model."""
        result = self._session.results.get(self._cases[crashitem]) if crashitem in self._cases else None
        if result and result.score is not None:
            report.outcome, report.longrepr, report.when = "passed", None, "teardown"

    def _receive(self, message: tuple[str, Any]) -> None:
        """Runs on a worker's receiver thread, so an outcome is saved however busy the main thread is."""
        match message:
            case "selection", content if not self._cases:
                cases, self.before_sharding = msgspec.json.decode(content, type=tuple[dict[str, int], Selection])
                self._cases = cases
            case "outcome", content:
                self._record(msgspec.msgpack.decode(content, type=Outcome))
                self._progress.show(self._session.results, len(self._cases))
            case "note", text:
                self._progress.note(text)
            case "life", server:
                self._crew.tell("life", server)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        samples = [sample for item in session.items if (sample := sample_of(item))]
        is_blocked = session.testsfailed and not self.config.option.continue_on_collection_errors
        in_a_hurry = False
        try:
            if samples and not self.is_dry and not is_blocked:
                self._begin(samples)
            return (yield)
        except KeyboardInterrupt as interruption:
            # pytest and xdist end a stopped loop with subclasses. Our own stop is explained by the verdict.
            if self._has_begun and self._session.stop_reason and type(interruption) is not KeyboardInterrupt:
                return True
            if self._has_begun:
                self._session.stop(f"interrupted {one_line(str(interruption))}".strip(), abort=True)
            in_a_hurry = True
            raise
        finally:
            if self._has_begun:
                self._finish(in_a_hurry)

    def _finish(self, in_a_hurry: bool) -> None:
        self._stop_work(abort=True)
        if self._pool:
            self._pool.close(0.5)
        self._flush()
        args = self._typed
        command = ["tir", "run", *args[args.index("--tir-run") + 1 :]] if "--tir-run" in args else ["pytest", *args]
        self.summary = self._session.finish(resume_command(command, self._session.folder, self.settings), in_a_hurry)
        report_checks(self.config, self.summary)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.summary:
            terminalreporter.write_sep("=", "TIR gate")
            terminalreporter.write_line("\n".join(summary_lines(self.summary)))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        if self.summary and self.summary.exit_code and session.exitstatus != pytest.ExitCode.INTERNAL_ERROR:
            session.exitstatus = pytest.ExitCode(self.summary.exit_code)
        elif not self.summary and not self.is_dry and session.exitstatus == pytest.ExitCode.OK:
            # Other tests passed, but green would claim that the model did.
            session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED
        yield
        if not self.is_dry and (terminal := self.config.pluginmanager.get_plugin("terminalreporter")):
            for line, colour in self._last_lines(int(session.exitstatus)):
                terminal.write_line(line, **{colour: True})

    def _last_lines(self, exit_code: int) -> Iterable[tuple[str, str]]:
        if self.summary is None:
            reason = ": no sample was selected" if exit_code == pytest.ExitCode.NO_TESTS_COLLECTED else ""
            return [(f"tir: no model was gated{reason}", "yellow")]
        lines = [(line, _COLOURS[self.summary.verdict]) for line in verdict_lines(self.summary)]
        if exit_code != self.summary.exit_code:
            lines.append((f"The session failed outside the gate, so the exit code is {exit_code}.", "red"))
        return lines
