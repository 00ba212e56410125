"""An earlier run to compare with, scored as the present one is."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from pytest_tir.core.errors import UsageError
from pytest_tir.core.result import Result, by_sample
from pytest_tir.core.sample import Sample, SampleId
from pytest_tir.core.settings import Settings
from pytest_tir.core.summary import Request, Setup, members, request_differences
from pytest_tir.core.text import counted
from pytest_tir.runner.grading import Grader, graded_together
from pytest_tir.store.folder import read_run


class ImageFiles(NamedTuple):
    """What tells a sample's images from others. Format 1 stored no hashes, and a file of responses has neither."""

    byte_counts: list[int]
    hashes: list[str]

    @classmethod
    def of(cls, result: Result) -> ImageFiles:
        return cls(result.image_bytes, result.image_hashes)

    def differ_from(self, other: ImageFiles) -> bool:
        return any(ours and theirs and ours != theirs for ours, theirs in zip(self, other, strict=True))


class Baseline:
    def __init__(self, folder: Path, setup: Setup, grader: Grader) -> None:
        run = read_run(folder)
        self.summary, self._subject = run.summary, f"The baseline {folder}"
        if run.summary.data.fingerprint != setup.data.fingerprint:
            raise UsageError(
                f"{self._subject} is on other data: {run.summary.data.describe()}, not {setup.data.describe()}."
            )
        if run.unscored:
            raise UsageError(f"{self._subject} is incomplete: it has no score for {counted(run.unscored, 'sample')}.")
        regraded = grader.with_judge_of(run.summary).regraded(run.results.values(), run.summary)
        # By the id of the present sample that each is paired with.
        self.results = by_sample(graded_together(regraded, run.summary))

    def refuse_other_settings(self, setup: Setup, ignoring: tuple[str, ...] = ()) -> None:
        if found := request_differences(self.summary.request, setup.request, ignoring):
            raise UsageError(
                f"{self._subject} has other settings: {'; '.join(found)}. "
                "To compare anyway, add --allow-different-settings."
            )

    def pair_with(self, setup: Setup, samples: Sequence[Sample], images: Mapping[SampleId, ImageFiles]) -> None:
        """Raises UsageError if the baseline does not fit the selection."""
        missing = [
            f"{task}-{id}"
            for task, id in members(setup.selected)
            if id not in self.results or any(result.rule_score is None for result in self.results[id])
        ]
        if missing:
            raise UsageError(f"{self._subject} lacks {len(missing):,} of the selected samples, such as {missing[0]}.")
        self.results = {id: self.results[id] for _, id in members(setup.selected)}
        refuse_other_images(self._subject, (results[0] for results in self.results.values()), images)

    def shares_judge(self, setup: Setup) -> bool:
        return self.summary.judge == setup.judge

    def compared_score(self, result: Result, setup: Setup) -> float | None:
        """The score of a result of either run, as the two are compared: by rules alone, unless one judge read both."""
        is_judged_alike = self.shares_judge(setup) and all(r.score is not None for r in self.results.get(result.id, ()))
        return result.score if is_judged_alike else result.rule_score

    def scores(self, setup: Setup) -> dict[SampleId, list[float]]:
        return {id: self._scores_of(id, results, setup) for id, results in self.results.items()}

    def pairs(self, results: Mapping[SampleId, Sequence[Result]], setup: Setup) -> dict[SampleId, tuple[float, float]]:
        """Each paired sample's mean score, in the baseline and now."""
        now = {id: self._scores_of(id, results[id], setup) for id in results.keys() & self.results.keys()}
        return {id: (fmean(self._scores_of(id, self.results[id], setup)), fmean(now[id])) for id in now if now[id]}

    def _scores_of(self, id: SampleId, results: Sequence[Result], setup: Setup) -> list[float]:
        is_judged_alike = self.shares_judge(setup) and all(r.score is not None for r in self.results[id])
        scores = (result.score if is_judged_alike else result.rule_score for result in results)
        return [score for score in scores if score is not None]

    def notes(self, setup: Setup) -> list[str]:
        notes = []
        if not self.shares_judge(setup):
            notes.append("The runs had different judges, so they are compared by rules alone.")
        if changed := request_differences(self.summary.request, setup.request):
            notes.append(f"The change includes the effect of other settings: {'; '.join(changed)}.")
        if None in (self.summary.request, setup.request):
            notes.append("One run's responses came from a file, so the request settings could not be compared.")
        return notes


def settings_left_to_the_server(settings: Settings, other: Request | None) -> tuple[str, ...]:
    """Those of our defaults that the first request may yet turn into what `other` has, so it is too soon to compare."""
    limit = ("max_tokens",) if settings.max_tokens is None else ()
    return limit + (("temperature",) if settings.temperature is None and other and other.temperature is None else ())


def refuse_other_images(subject: str, earlier: Iterable[Result], images: Mapping[SampleId, ImageFiles]) -> None:
    """The fingerprint covers only the index, and not the images under it."""
    for result in earlier:
        if result.id in images and images[result.id].differ_from(ImageFiles.of(result)):
            raise UsageError(f"{subject} is on other data: the image of {result.name} has changed.")
