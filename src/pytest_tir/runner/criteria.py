"""Finds the floors and the baseline that a run is held against, and holds its results against them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from pytest_tir.core.errors import UsageError
from pytest_tir.core.files import packaged_project
from pytest_tir.core.message import Reply
from pytest_tir.core.project import THRESHOLDS_NAMES
from pytest_tir.core.result import Result, TrialKey, by_sample
from pytest_tir.core.sample import Sample, SampleId
from pytest_tir.core.settings import Settings
from pytest_tir.core.summary import RememberedGate, Setup
from pytest_tir.gate import thresholds as thresholds_module
from pytest_tir.gate.decision import Decision, decide, has_checks
from pytest_tir.gate.rules import Gate, Trials
from pytest_tir.gate.sight import Sight
from pytest_tir.gate.thresholds import Floors, Thresholds, read_thresholds
from pytest_tir.runner.baseline import Baseline, ImageFiles, settings_left_to_the_server
from pytest_tir.runner.grading import Grader
from pytest_tir.runner.guessing import guess_rates
from pytest_tir.runner.remembered_gate import stored_path


class Criteria:
    def __init__(
        self, settings: Settings, setup: Setup, project: Path, grader: Grader, use_floors: bool = True
    ) -> None:
        """`project` is the folder whose thresholds.yaml is the default. Raises UsageError."""
        self._settings = settings
        self.baseline = Baseline(Path(settings.baseline), setup, grader) if settings.baseline else None
        if self.baseline and not settings.allow_different_settings:
            undecided = settings_left_to_the_server(settings, self.baseline.summary.request)
            self.baseline.refuse_other_settings(setup, ignoring=undecided)
        starter, demo = map(read_thresholds, _packaged_paths())
        self.thresholds = _choose(settings, setup, project, starter, demo) if settings.gated else Thresholds()
        glob, self.floors = self.thresholds.for_model(setup.model) if use_floors else (None, Floors())
        entry = f"entry {glob!r}" if glob else "no models entry matched" if use_floors else "its baseline section only"
        self.source = f"{self.thresholds.path} ({entry})" if self.thresholds.path else None
        self.has_starter_floors = self.floors in (starter.floors, demo.floors)
        own = settings.thresholds or (None if self.thresholds.path in _packaged_paths() else self.thresholds.path)
        self.remembered = RememberedGate(
            is_gated=settings.gated,
            thresholds=stored_path(own) if own else None,
            thresholds_were_named=bool(settings.thresholds),
            baseline=stored_path(settings.baseline) if settings.baseline else None,
            baseline_started=self.baseline.summary.started if self.baseline else None,
            allow_different_settings=settings.allow_different_settings,
        )

    def select(self, setup: Setup, samples: Sequence[Sample], images: Mapping[SampleId, ImageFiles]) -> None:
        """Before any request: refuses a selection that these criteria can't judge."""
        if self.baseline:
            self.baseline.pair_with(setup, samples, images)
        if self._settings.gated and not has_checks(self.gate(setup), setup.selected):
            raise UsageError(
                f"No check applies to the selected subsets ({', '.join(setup.selected)}) in {self.source}. "
                "`overall` is judged only where every subset runs. "
                "Add a floor or --baseline, or measure with --no-gate."
            )

    def confirm(self, setup: Setup, samples: Sequence[Sample], first_reply: Reply | None) -> None:
        """After the first requests, with the settings that took effect. `samples` are the data set's, if known."""
        if self.baseline and not self._settings.allow_different_settings:
            self.baseline.refuse_other_settings(setup)
        if setup.missed_probe_word:
            setup.guess_rates = guess_rates(samples) | setup.guess_rates

    def gate(self, setup: Setup) -> Gate:
        return Gate(
            setup.data.sizes,
            self.floors,
            self.baseline.scores(setup) if self.baseline else None,
            self.thresholds.comparison,
            Sight(not setup.missed_probe_word, setup.guess_rates) if setup.request else None,
            setup.repeat_limits,
            setup.stop_early,
            setup.pass_early,
            self._settings.gated,
        )

    def compared_score(self, result: Result, setup: Setup) -> float | None:
        return self.baseline.compared_score(result, setup) if self.baseline else result.score

    def decide(self, setup: Setup, results: Mapping[TrialKey, Result]) -> Decision:
        scored = by_sample(result for result in results.values() if result.score is not None)
        scores = _trials(scored.values(), lambda result: result.score)
        compared = _trials(scored.values(), lambda result: self.compared_score(result, setup))
        return decide(self.gate(setup), setup.selected, scores, compared)


def _trials(samples: Iterable[list[Result]], score_of: Callable[[Result], float | None]) -> Trials:
    """Each sample's scores up to its first gap."""
    return {
        results[0].id: [score_of(result) or 0.0 for place, result in enumerate(results) if result.repeat == place]
        for results in samples
    }


def _packaged_paths() -> list[Path]:
    return [
        packaged_project() / THRESHOLDS_NAMES[0],
        Path(thresholds_module.__file__).with_name("demo_thresholds.yaml"),
    ]


def _choose(settings: Settings, setup: Setup, project: Path, starter: Thresholds, demo: Thresholds) -> Thresholds:
    own, misnamed = (project / name for name in THRESHOLDS_NAMES)
    if settings.thresholds:
        chosen = read_thresholds(Path(settings.thresholds))
    else:
        if not own.exists() and misnamed.exists():
            raise UsageError(f"Rename {misnamed} to {own.name}, or give it to --thresholds.")
        chosen = read_thresholds(own) if own.exists() or own.is_symlink() else starter
        if not chosen.suits(setup.data):
            if demo.suits(setup.data):
                chosen = demo
            elif settings.baseline and chosen.floors == starter.floors and not chosen.models:
                # Nobody chose the starter floors for this data, and the baseline is a gate by itself.
                chosen = Thresholds(comparison=chosen.comparison, limits=chosen.limits)
    chosen.check_against(setup.data)
    return chosen
