"""A number as users write it: with separators, a currency or a unit."""

from __future__ import annotations

import re
from decimal import Decimal
from functools import cached_property

from pytest_tir.core.sample import Sample
from pytest_tir.scoring.cleaning import plain
from pytest_tir.scoring.scorers.base import Mention
from pytest_tir.scoring.scorers.number import Number, is_close
from pytest_tir.scoring.units import split_unit, unit_at

# With a leading zero it is a code, and with a capitalised word after it a name.
_REFERENCE = re.compile(
    r"([-+]?)(?:[£€¥] ?)?((?:[1-9]\d{0,2}(?:,\d{3}){1,6}|[1-9]\d{0,23}|0)(?:\.\d{1,20})?|\.\d{1,20})"
    r"(?: ?[£€¥]| [a-z]+[²³]?| [A-Z]{3})?\.?"
)


class Quantity(Number):
    def accepts(self, reference: str) -> bool:
        is_list = reference.count(",") > 1 and re.search(r"\b(?:b?box|coordinates|list)\b", self.question.prompt, re.I)
        return not is_list and bool(_REFERENCE.fullmatch(plain(reference))) and not split_unit(plain(reference))[1]

    @cached_property
    def _asked_unit(self) -> str:
        """The one in "how many kilograms"."""
        asks = re.search("how many ", self.question.asking, re.IGNORECASE)
        return (asks and unit_at(self.question.asking, asks.end())) or ""

    def find(self, text: str) -> list[Mention]:
        return _with_units(super().find(text), text) if self._asked_unit else super().find(text)

    def score(self, answer: str, reference: str, sample: Sample) -> float:
        (number, unit), (wanted, wanted_unit) = split_unit(answer), split_unit(plain(reference))
        wanted_unit = wanted_unit or self._asked_unit
        is_same_unit = (
            unit.startswith(wanted_unit) or wanted_unit.startswith(unit) if "°" in unit else unit == wanted_unit
        )
        digits = re.sub(r"[^-\d.]", "", wanted).rstrip(".")
        return float(
            (is_same_unit or not unit or not wanted_unit) and is_close(Decimal(number), Decimal(digits), sample)
        )


class Measure(Quantity):
    """The reference has a unit that we know. A response may leave it out, but not give another."""

    judge_form = "the number that the response ends up with, in digits, and its unit"

    def accepts(self, reference: str) -> bool:
        return super().accepts(split_unit(plain(reference))[0])

    def find(self, text: str) -> list[Mention]:
        return _with_units(Number.find(self, text), text)


def _with_units(numbers: list[Mention], text: str) -> list[Mention]:
    return [Mention(f"{m.value} {unit_at(text, m.end) or ''}".strip(), m.start, m.end) for m in numbers]
