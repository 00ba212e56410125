"""Calibrated floors as a commented thresholds.yaml."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pytest_tir.core.summary import Summary
from pytest_tir.core.text import one_line
from pytest_tir.gate.calibration import FALSE_ALARM_RATE


def thresholds_yaml(floors: Mapping[str, tuple[float, float]], runs: Sequence[Summary]) -> str:
    def entry(name: str) -> str:
        accuracy, floor = floors[name]
        caveat = "" if floor else "; too low for a floor to tell a drop from noise"
        return f"{name}: {floor:.3f}  # measured {accuracy:.1%}{caveat}"

    data = runs[0].data
    lines = [f"# Floors from `tir calibrate`, on {data.describe()}:"]
    lines += [f"#   {one_line(run.model, 200)}, run of {one_line(run.started)}" for run in runs]
    lines += [
        f"# An equally good run passes them all {1 - FALSE_ALARM_RATE:.1%} of the time or more.",
        "# The margins allow for any noise between runs, so they catch large drops. --baseline catches small ones.",
        f'dataset: "{data.name if data.name == "tir-bench" else one_line(data.fingerprint)}"',
        "",
        entry("overall") if "overall" in floors else "# No overall floor: the runs held only a part of the data.",
        "subsets:",
        *(f"  {entry(name)}" for name in floors if name != "overall"),
    ]
    return "\n".join(lines) + "\n"
