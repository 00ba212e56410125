"""An earlier run to compare with, scored as the present one is."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from pytest_tir.core.errors import UsageError
from pytest_tir.core.result import Result
from pytest_tir.core.summary import Selection, Setup, members, request_differences
from pytest_tir.core.text import counted
from pytest_tir.gate.verdict import Pair
from pytest_tir.runner.rescore import rescored
from pytest_tir.store.folder import read_run

# A team may change these from release to release on purpose, and a drop that they cause is a real one.
_FREE_SETTINGS = ("temperature", "extra_body")


class Baseline:
    def __init__(self, folder: Path, setup: Setup, allow_different_settings: bool) -> None:
        run = read_run(folder)
        self.summary, self._subject = run.summary, f"The baseline {folder}"
        if run.summary.data.fingerprint != setup.data.fingerprint:
            raise UsageError(
                f"{self._subject} is on other data: {run.summary.data.describe()}, not {setup.data.describe()}."
            )
        if run.unscored:
            raise UsageError(f"{self._subject} is incomplete: it has no score for {counted(run.unscored, 'sample')}.")
        blocking = request_differences(run.summary.request, setup.request, ignoring=_FREE_SETTINGS)
        if blocking and not allow_different_settings:
            raise UsageError(
                f"{self._subject} has other settings: {'; '.join(blocking)}. "
                "To compare anyway, add --allow-different-settings."
            )
        strategy = run.summary.judge.strategy if run.summary.judge else None
        self.results = {id: rescored(result, strategy) for id, result in run.results.items()}

    def refuse_if_lacking(self, selected: Selection, image_bytes: Mapping[int, list[int]]) -> None:
        missing = [
            f"{task}-{id}"
            for task, id in members(selected)
            if id not in self.results or self.results[id].rule_score is None
        ]
        if missing:
            raise UsageError(f"{self._subject} lacks {len(missing):,} of the selected samples, such as {missing[0]}.")
        refuse_other_images(self._subject, self.results, image_bytes)

    def shares_judge(self, setup: Setup) -> bool:
        return self.summary.judge == setup.judge

    def pair(self, result: Result, setup: Setup) -> Pair | None:
        before = self.results.get(result.id)
        if before is None or before.rule_score is None or result.rule_score is None:
            return None
        if self.shares_judge(setup) and before.score is not None and result.score is not None:
            return before.score, result.score
        return before.rule_score, result.rule_score

    def notes(self, setup: Setup) -> list[str]:
        notes = []
        if not self.shares_judge(setup):
            notes.append("The runs had different judges, so they are compared by rules alone.")
        if changed := request_differences(self.summary.request, setup.request):
            notes.append(f"The change includes the effect of other settings: {'; '.join(changed)}.")
        if None in (self.summary.request, setup.request):
            notes.append("One run's responses came from a file, so the request settings could not be compared.")
        return notes


def refuse_other_images(subject: str, earlier: Mapping[int, Result], image_bytes: Mapping[int, list[int]]) -> None:
    """The fingerprint covers the index. The files' sizes tell if the images under it were replaced."""
    for id, sizes in image_bytes.items():
        if id in earlier and sizes and earlier[id].image_bytes not in ([], sizes):
            raise UsageError(f"{subject} is on other data: the image of {earlier[id].name} has changed.")
