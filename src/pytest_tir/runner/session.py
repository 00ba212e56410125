"""A run under way: it saves each outcome, stops the run when it should, and ends in a verdict and reports."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from pathlib import Path

from pytest_tir import __version__
from pytest_tir.core.checks import Check
from pytest_tir.core.errors import UsageError
from pytest_tir.core.files import write_atomically
from pytest_tir.core.result import Result
from pytest_tir.core.settings import Settings
from pytest_tir.core.summary import (
    DataIdentity,
    Judge,
    Request,
    Selection,
    Setup,
    Summary,
    differences,
    members,
    selection_of,
)
from pytest_tir.gate.early_stop import EarlyStop
from pytest_tir.runner.baseline import refuse_other_images
from pytest_tir.runner.conclude import conclude
from pytest_tir.runner.criteria import Criteria
from pytest_tir.runner.evaluate import Outcome
from pytest_tir.runner.rescore import rescored
from pytest_tir.scoring.grade import SCORER_VERSION
from pytest_tir.store.folder import MARKDOWN, REPORT, RunWriter, new_run_path, read_summary, refuse_used

MOST_FAILURES_IN_A_ROW = 25


def new_setup(settings: Settings, model: str, data: DataIdentity, request: Request | None) -> Setup:
    return Setup(
        model=model,
        request=request,
        judge=Judge(settings.judge_model or "", settings.judge_mode) if settings.judge_mode else None,
        data=data,
        scorer_version=SCORER_VERSION,
        package_version=__version__,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
    )


class Session:
    """Call `select`, `begin`, `record` (from any thread) and `finish`, in that order, and always `close`."""

    def __init__(self, settings: Settings, setup: Setup, criteria: Criteria, stop_work: Callable[[bool], None]) -> None:
        self.setup, self.criteria = setup, criteria
        self.folder = Path(settings.resume or settings.run_dir or new_run_path(setup.model))
        self.stop_reason: str | None = None
        self._settings, self._stop_work = settings, stop_work
        self._started = time.monotonic()
        self._lock = threading.RLock()
        self._writer: RunWriter | None = None
        self._earlier: Summary | None = None
        self._timer: threading.Timer | None = None
        self._early_stop: EarlyStop | None = None
        self._early_failure: Check | None = None
        self._tokens = self._failures_in_a_row = 0
        self._is_finished = False
        if settings.resume:
            self._earlier = read_summary(self.folder)
            self._refuse_another_run()
            self._writer = RunWriter(self.folder, resume=True)
        else:
            refuse_used(self.folder)

    @property
    def results(self) -> dict[int, Result]:
        return self._writer.results if self._writer else {}

    def select(self, selected: Selection, image_bytes: Mapping[int, list[int]]) -> None:
        if self._earlier:
            # A resume that selects less must not turn the unfinished run into a smaller one that passes.
            selected = selection_of(members(selected) + members(self._earlier.selected))
            refuse_other_images(f"The run in {self.folder}", self.results, image_bytes)
            if self._earlier.shard != self.setup.shard:
                raise UsageError(f"Can't resume {self.folder}: --shard, or the selection under it, has changed.")
        self.setup.selected = selected
        self.criteria.refuse_if_unfit(selected, image_bytes)

    def begin(self) -> None:
        self._refuse_another_run()
        self._writer = self._writer or RunWriter(self.folder)
        if self._earlier:
            self.setup.started = self._earlier.started
            self.setup.served_model = self.setup.served_model or self._earlier.served_model
            self.setup.served_root = self.setup.served_root or self._earlier.served_root
        try:
            # Until the end says otherwise the run is incomplete, so a kill leaves no stale verdict behind.
            self._writer.write_summary(Summary.of(self.setup))
            self._writer.remove((REPORT, MARKDOWN))
        except OSError as error:
            raise UsageError(f"Can't write to {self.folder}: {error.strerror}.") from None
        if self._settings.stop_early:
            self._early_stop = EarlyStop(self.criteria.gate, self.setup.selected)
        for result in list(self.results.values()):
            if (current := rescored(result, self._settings.judge_mode)) != result:
                self.record(Outcome(current))
            else:
                self._watch(result)
        if limit := self._settings.max_time:
            left = limit - (time.monotonic() - self._started)
            self._timer = threading.Timer(left, self.stop, (f"--max-time ({limit:g} s) was reached", True))
            self._timer.daemon = True
            self._timer.start()

    def record(self, outcome: Outcome) -> None:
        assert self._writer
        with self._lock:
            if self._is_finished:
                return
            try:
                self._writer.append(outcome.result, outcome.images)
            except OSError as error:
                self.stop(f"can't write to {self.folder}: {error.strerror}", abort=True)
                return
            self._watch(outcome.result)
            self._tokens += outcome.tokens
            self._failures_in_a_row = (
                0 if outcome.result.score is not None else self._failures_in_a_row + outcome.request_failed
            )
            if outcome.stop_reason:
                self.stop(outcome.stop_reason, abort=False)
            elif self._failures_in_a_row >= MOST_FAILURES_IN_A_ROW:
                self.stop(f"{MOST_FAILURES_IN_A_ROW} requests in a row failed", abort=False)
            elif (budget := self._settings.token_budget) and self._tokens >= budget:
                self.stop(f"--token-budget ({budget:,}) was reached", abort=False)

    def stop(self, reason: str, abort: bool) -> None:
        """Without `abort`, replies that are on their way are waited for and saved."""
        self.stop_reason = self.stop_reason or reason
        self._stop_work(abort)

    def finish(self, resume_command: str | None, in_a_hurry: bool = False) -> Summary:
        from pytest_tir.report.html import html_report
        from pytest_tir.report.markdown import markdown_report

        assert self._writer
        with self._lock:
            self._is_finished = True
        summary = conclude(self.setup, self.results, self.criteria, self.stop_reason, self._early_failure)
        summary.run_dir = str(self.folder)
        summary.resume_command = resume_command if summary.verdict == "incomplete" else None
        baseline = self.criteria.baseline
        pairs = {
            id: pair for id, result in self.results.items() if baseline and (pair := baseline.pair(result, self.setup))
        }
        try:
            page = html_report(summary, self.results, baseline.results if baseline else {}, pairs, in_a_hurry)
            write_atomically(self.folder / REPORT, page)
            write_atomically(self.folder / MARKDOWN, markdown_report(summary))
            self._writer.write_summary(summary)
        except OSError as error:
            # run.json still says incomplete, and every output must say the same.
            self._writer.remove((REPORT, MARKDOWN))
            summary.reasons = [f"can't write to {self.folder}: {error.strerror}"]
            summary.verdict, summary.checks, summary.resume_command = "incomplete", [], resume_command
        add_to_step_summary(summary)
        return summary

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        with self._lock:
            self._is_finished = True
            if self._writer:
                self._writer.close()

    def _watch(self, result: Result) -> None:
        if self._early_stop and not self._early_failure and result.score is not None:
            pair = self.criteria.baseline.pair(result, self.setup) if self.criteria.baseline else None
            if failure := self._early_stop.add(result.id, result.score, pair):
                self._early_failure = failure
                self.stop(failure.reason, abort=True)

    def _refuse_another_run(self) -> None:
        if self._earlier and (found := differences(self._earlier, self.setup)):
            raise UsageError(f"Can't resume {self.folder}: {'; '.join(found)}.")


def add_to_step_summary(summary: Summary) -> None:
    from pytest_tir.report.markdown import markdown_report

    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(path, "a", encoding="utf-8", errors="replace") as file:
                file.write(f"{markdown_report(summary)}\n")
        except OSError as error:
            summary.notes.append(f"Can't add to GITHUB_STEP_SUMMARY: {error.strerror}.")
