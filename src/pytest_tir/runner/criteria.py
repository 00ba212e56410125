"""Finds the floors and the baseline that a run is held against."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pytest_tir.core.errors import UsageError
from pytest_tir.core.files import packaged_project
from pytest_tir.core.settings import Settings
from pytest_tir.core.summary import Selection, Setup
from pytest_tir.gate import thresholds as thresholds_module
from pytest_tir.gate.thresholds import Floors, Thresholds, read_thresholds
from pytest_tir.gate.verdict import Gate
from pytest_tir.runner.baseline import Baseline

THRESHOLDS_NAME = "thresholds.yaml"


@dataclass(frozen=True)
class Criteria:
    gate: Gate
    judging: bool
    baseline: Baseline | None = None
    source: str | None = None  # which file and entry the floors come from
    starter_floors: bool = False

    def refuse_if_unfit(self, selected: Selection, image_bytes: Mapping[int, list[int]]) -> None:
        if self.baseline:
            self.baseline.refuse_if_lacking(selected, image_bytes)
        if self.judging and not self.gate.applies_to(selected):
            raise UsageError(
                f"No check applies to the selected subsets ({', '.join(selected)}) in {self.source}. "
                "`overall` is judged only where every subset runs. "
                "Add a floor or --baseline, or measure with --no-gate."
            )


def load_criteria(settings: Settings, setup: Setup, project: Path, use_floors: bool = True) -> Criteria:
    baseline = (
        Baseline(Path(settings.baseline), setup, settings.allow_different_settings) if settings.baseline else None
    )
    if not settings.gated:
        return Criteria(Gate(setup.data.sizes, has_baseline=bool(baseline)), False, baseline)
    packaged = [read_thresholds(path) for path in _packaged_paths()]
    thresholds = _choose(settings, setup, project, packaged)
    glob, floors = thresholds.for_model(setup.model) if use_floors else (None, Floors())
    entry = f"entry {glob!r}" if glob else "no models entry matched" if use_floors else "its baseline section only"
    gate = Gate(setup.data.sizes, floors, bool(baseline), thresholds.false_alarm_rate, thresholds.tolerance)
    source = f"{thresholds.path} ({entry})" if thresholds.path else None
    return Criteria(gate, True, baseline, source, any(floors == shipped.floors for shipped in packaged))


def _packaged_paths() -> list[Path]:
    return [packaged_project() / THRESHOLDS_NAME, Path(thresholds_module.__file__).with_name("demo_thresholds.yaml")]


def _choose(settings: Settings, setup: Setup, project: Path, packaged: list[Thresholds]) -> Thresholds:
    starter, demo = packaged
    own, misnamed = project / THRESHOLDS_NAME, project / "thresholds.yml"
    if settings.thresholds:
        chosen = read_thresholds(Path(settings.thresholds))
    else:
        if not own.exists() and misnamed.exists():
            raise UsageError(f"Rename {misnamed} to {THRESHOLDS_NAME}, or give it to --thresholds.")
        chosen = read_thresholds(own) if own.exists() or own.is_symlink() else starter
        if not chosen.suits(setup.data):
            if demo.suits(setup.data):
                chosen = demo
            elif settings.baseline and chosen.floors == starter.floors and not chosen.models:
                # Nobody chose the starter floors for this data, and the baseline is a gate by itself.
                chosen = Thresholds(false_alarm_rate=chosen.false_alarm_rate, tolerance=chosen.tolerance)
    chosen.check_against(setup.data)
    return chosen
