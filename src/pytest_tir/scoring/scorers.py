"""The benchmark's rule for each kind of answer. Answers are text in one spelling: `AB`, `4.3`, `7, 11, 12`."""

from __future__ import annotations

import re
import unicodedata
from decimal import Decimal

from pytest_tir.core.sample import Sample
from pytest_tir.scoring.question import Kind, Question

# The official scorer replaces these two labels with lower case. We accept either spelling.
_EITHER_CASE = {(597, "MOBI"), (314, "AIRES")}


def score_answer(sample: Sample, kind: Kind, answer: str) -> float:
    match kind:
        case Kind.TEXT:
            either_case = (sample.id, sample.answer) in _EITHER_CASE
            # An accented letter may be stored as one character or as two.
            text, said = (unicodedata.normalize("NFC", each) for each in (sample.answer, answer))
            return float(text in said or (either_case and text.lower() in said))
        case Kind.CHOICE | Kind.MULTI_CHOICE:
            return float(_letters(answer) == _letters(sample.answer))
        case Kind.INTEGER | Kind.DECIMAL:
            return float(Decimal(answer) == Decimal(sample.answer))
        case Kind.PAIR:
            return float(_integers(answer) == _integers(sample.answer))
        case Kind.SET:
            given, wanted = set(_integers(answer)), set(_integers(sample.answer))
            return len(given & wanted) / len(given | wanted)
        case Kind.PERMUTATION:
            order, solution = _integers(answer), _integers(sample.answer)
            if len(order) != len(solution):
                return 0.0
            return sum(piece == right for piece, right in zip(order, solution, strict=True)) / len(solution)


def reference_problem(sample: Sample, question: Question) -> str | None:
    """Why no response could ever match this reference, which would count against the model."""
    offered = {letter for letter, _ in question.options}
    if question.kind is Kind.CHOICE and offered and not _letters(sample.answer) <= offered:
        return f"is not among its options {', '.join(sorted(offered))}"
    if question.kind is Kind.PERMUTATION:
        count = len(_integers(sample.answer))
        if count < 4 or count != (question.pieces or count):
            return "is not a list with one number for each piece"
    return None


def _letters(text: str) -> set[str]:
    return set(re.findall("[A-Z]", text.upper()))


def _integers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d{1,30}", text)]
