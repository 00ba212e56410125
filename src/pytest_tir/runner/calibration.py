"""`tir calibrate`: floors from stored runs."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from pytest_tir.core.errors import UsageError
from pytest_tir.core.result import by_sample
from pytest_tir.core.settings import Settings
from pytest_tir.core.summary import differences
from pytest_tir.gate.calibration import calibrate
from pytest_tir.gate.rules import rows_of
from pytest_tir.report.thresholds_file import thresholds_yaml
from pytest_tir.runner.baseline import refuse_other_images
from pytest_tir.runner.saved_runs import image_files, read_complete, todays_results


def calibrated_thresholds(folders: Sequence[Path], settings: Settings) -> str:
    runs = [read_complete(folder) for folder in folders]
    first = runs[0].summary
    for run in runs:
        found = differences(first, run.summary, same_model=False)
        if run.summary.selected != first.selected:
            found.append("they hold different samples")
        if found:
            raise UsageError(f"Can't calibrate on both {runs[0].folder} and {run.folder}: {'; '.join(found)}.")
        refuse_other_images(str(run.folder), runs[0].results.values(), image_files(run.results.values()))
    rows = rows_of(first.selected)
    if len(rows["overall"]) < sum(first.data.sizes.values()):
        # A part of the data weighs the subsets differently, so its overall says little about the whole's.
        del rows["overall"]
    samples = [by_sample(todays_results(run, settings)) for run in runs]
    scores = [{id: fmean(result.score or 0 for result in own) for id, own in run.items()} for run in samples]
    return thresholds_yaml(calibrate(rows, scores), [run.summary for run in runs])
