"""Text, which is searched for and not read."""

from __future__ import annotations

import unicodedata

from pytest_tir.core.sample import Sample
from pytest_tir.scoring.scorers.base import Mention, Scorer

# The official scorer replaces these two labels with lower case. We accept either spelling.
_EITHER_CASE = {(597, "MOBI"), (314, "AIRES")}


class Contains(Scorer):
    name = "contains"

    def accepts(self, reference: str) -> bool:
        return True

    def find(self, text: str) -> list[Mention]:
        return []

    def score(self, answer: str, reference: str, sample: Sample) -> float:
        # An accented letter may be stored as one character or as two.
        text, said = (unicodedata.normalize("NFC", each) for each in (reference, answer))
        return float(text in said or ((sample.id, reference) in _EITHER_CASE and text.lower() in said))
