"""Every scorer, and which one a sample gets."""

from __future__ import annotations

import re
from collections.abc import Collection

from pytest_tir.core.sample import Sample
from pytest_tir.core.text import suggest
from pytest_tir.scoring.question import question_of
from pytest_tir.scoring.scorers.base import Scorer
from pytest_tir.scoring.scorers.choice import Choice, Choices
from pytest_tir.scoring.scorers.jigsaw import Jigsaw
from pytest_tir.scoring.scorers.number import Number
from pytest_tir.scoring.scorers.pair import Pair
from pytest_tir.scoring.scorers.patches import Patches
from pytest_tir.scoring.scorers.text import Contains

SCORERS: tuple[type[Scorer], ...] = (Choice, Choices, Number, Pair, Patches, Jigsaw, Contains)
NAMES = {scorer.name for scorer in SCORERS}


def scorer_for(sample: Sample) -> Scorer:
    """The first of the sample's scorers whose form its reference has."""
    question = question_of(sample)
    scorers = [scorer(question) for scorer in _eligible(sample)]
    return next((scorer for scorer in scorers if scorer.accepts(sample.answer)), scorers[-1])


def _eligible(sample: Sample) -> list[type[Scorer]]:
    if sample.scorer:
        return [scorer for scorer in SCORERS if scorer.name == sample.scorer]
    if sample.task == "ocr":
        return [Contains]
    if sample.task == "jigsaw":
        return [Jigsaw]
    if sample.task == "spot_difference" and re.search(r"different_patches|\blist\b|which patch", sample.prompt, re.I):
        return [Patches, Choice, Choices, Contains]
    return [Number, *([] if sample.task == "spot_difference" else [Pair]), Patches, Choice, Choices, Contains]


def reference_problem(sample: Sample, user_scorers: Collection[str]) -> str | None:
    """Why no response could ever match this reference, which would count against the model."""
    if sample.scorer in user_scorers:
        return None
    if sample.scorer and sample.scorer not in NAMES:
        return f"names the unknown scorer {sample.scorer!r}. {suggest(sample.scorer, [*NAMES, *user_scorers])}"
    return scorer_for(sample).problem(sample.answer)
