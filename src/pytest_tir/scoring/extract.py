"""Finds the final answer in a response, by the first of STRATEGIES that reads one.

A strategy returns an answer, None to pass to the next one, or UNDECIDED to end the search with no answer.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pytest_tir.core.thinking import split_thinking
from pytest_tir.scoring.cleaning import BOX_OPEN, clean
from pytest_tir.scoring.passages import CONCLUDES, CORRECTS, GIVES_UP, REJECTS_THE_OPTIONS, Response, Statement
from pytest_tir.scoring.scorers.base import UNDECIDED, Scorer, in_bold

Strategy = Callable[[Response, Scorer], str | None]


@dataclass(frozen=True)
class Extraction:
    answer: str | None
    strategy: str | None = None
    sure: bool = False


def bare(response: Response, reader: Scorer) -> str | None:
    """The response is one line: an answer and next to nothing else."""
    is_short = len(response.lines) == 1 and len(response.text) < 3000
    if not is_short or response.statements or CORRECTS.search(response.text):
        return None
    return reader.read_alone(response.text)


def stated(response: Response, reader: Scorer) -> str | None:
    """The last box, answer tag, JSON field or "the answer is", unless the response takes it back."""
    for statement in reversed(response.statements):
        if (value := _read_statement(statement, response, reader)) is None:
            continue
        if correction := CORRECTS.search(response.text, statement.end if statement.boxed else statement.start):
            return _first(Response(response.text[correction.start() :]), reader, (listed, concluded)).answer or value
        return value
    return None


def opening(response: Response, reader: Scorer) -> str | None:
    """The first line is an answer, and what follows explains it."""
    if not reader.fits_one_line or response.sentences[0].is_item or CORRECTS.search(response.text):
        return None
    first = response.lines[0][:1000]
    value = reader.read_alone(first) or reader.read_alone(response.sentences[0].text)
    reviews_options = len(first) > 8 and {reader.read_alone(line[:1000]) for line in response.lines[1:60]} - {
        None,
        value,
    }
    return None if reviews_options else value


def unfinished(response: Response, reader: Scorer) -> str | None:
    """A long response that breaks off mid-sentence has no answer, even where nothing says that it was cut off."""
    if len(response.text) < 400:
        return None
    if re.search(r"[,{(=+\\]$", response.text):
        return UNDECIDED
    last = response.sentences[-1]
    breaks_off = re.search(r"\b(?:the|a|of|to|is|and|in|that|with|we|I)$", response.text[-10:])
    return UNDECIDED if breaks_off and not last.is_item else None


def listed(response: Response, reader: Scorer) -> str | None:
    """An answer that spans lines, such as a grid of pieces."""
    return reader.read_layout(response)


def absent(response: Response, reader: Scorer) -> str | None:
    """The response sees none of the things to count, and gives no number anywhere."""
    return reader.read_absence(response)


def concluded(response: Response, reader: Scorer) -> str | None:
    """The last sentence that draws a conclusion or answers in the question's words."""
    later = None
    for sentence in reversed(response.prose[-6:]):
        if not later and (value := reader.read_alone(sentence)):
            return value
        value = _read_clause(sentence, reader)
        if value and (CONCLUDES.search(sentence) or reader.relevance(sentence) > 0.6):
            return later or value if value == UNDECIDED else value
        if not later and REJECTS_THE_OPTIONS.search(sentence):
            return value
        later = later or value
    return None


def emphasised(response: Response, reader: Scorer) -> str | None:
    """Just one answer stands in bold, headings aside."""
    prose = (
        text for text in response.prose if "**" in text and not re.fullmatch(r"[# ]*\*\*[^*]*:?\*\*:|.*:\*\*", text)
    )
    values = {mention.value for text in prose for mention in in_bold(text, reader.mentions(text))}
    return values.pop() if len(values) == 1 and reader.name != "set" else None


def mentioned(response: Response, reader: Scorer) -> str | None:
    """The sentence closest to the question's words, or the last of those, that holds an answer or gives up."""
    readings = [
        (reader.relevance(text), index, value)
        for index, text in enumerate(response.prose)
        if (value := _read_clause(text, reader))
    ]
    if readings and readings[-1][2] == UNDECIDED and GIVES_UP.search(response.prose[readings[-1][1]]):
        # A caveat after a direct answer leaves the answer standing. After mere working, it is the last word.
        readings = [reading for reading in readings if reading[1] == 0 and reading[0] > 0.3] or readings[-1:]
    return max(readings)[2] if readings else None


def implied(response: Response, reader: Scorer) -> str | None:
    """The answer is given without being named, as when a yes-or-no question is restated."""
    return reader.read_implied(response)


STRATEGIES: tuple[Strategy, ...] = (
    bare,
    stated,
    opening,
    unfinished,
    listed,
    absent,
    concluded,
    emphasised,
    mentioned,
    implied,
)


def extract(scorer: Scorer, response: str, cut_off: bool = False) -> Extraction:
    """A reply that was cut off has an answer only where it had already stated its final one."""
    text = split_thinking(response)[1]
    if scorer.judge_form is None:
        if cut_off:
            text = "\n".join(statement.text for statement in Response(clean(text, ""), cut_off).statements)
        return Extraction(text.strip(), "verbatim", True) if text.strip() else Extraction(None)
    cleaned = Response(clean(text, scorer.question.prompt), cut_off)
    if not cleaned.sentences and cleaned.text != "[]":
        return Extraction(None)
    return _first(
        cleaned,
        scorer,
        (stated,) if cut_off else STRATEGIES[: None if cleaned.sentences else 1],
    )


def _first(response: Response, reader: Scorer, strategies: Sequence[Strategy]) -> Extraction:
    for strategy in strategies:
        if value := strategy(response, reader):
            return (
                Extraction(None)
                if value == UNDECIDED
                else Extraction(value, strategy.__name__, strategy in (bare, stated))
            )
    return Extraction(None)


def _read_statement(statement: Statement, response: Response, reader: Scorer) -> str | None:
    if statement.boxed:
        inner = Response(statement.text)
        if len(inner.prose) > 1 and not reader.read_alone(statement.text):
            # Some models put their whole explanation in the answer tag.
            return _first(inner, reader, STRATEGIES[2:]).answer
    following = Response(response.text[statement.start :][:6000].partition(BOX_OPEN)[0])
    if not statement.boxed and not response.cut_off and (value := reader.read_announced(statement, following)):
        return value
    if value := reader.read_alone(statement.text):
        return value
    declined = REJECTS_THE_OPTIONS.search(statement.text) or GIVES_UP.search(statement.text)
    if declined and not reader.find(statement.text[: declined.start()]):
        return _read_clause(statement.text, reader)
    value = reader.read_stated(statement.text)
    if value is None and statement.announced and not response.cut_off and len(following.sentences) <= 6:
        return _first(following, reader, (concluded, mentioned)).answer
    return value or (
        UNDECIDED if statement.boxed and re.search(r"\w", statement.text) and statement.text != "answer" else None
    )


def _read_clause(sentence: str, reader: Scorer) -> str | None:
    """Reads a sentence that may decline to answer, or decline and then answer after all."""
    declined = REJECTS_THE_OPTIONS.search(sentence) or GIVES_UP.search(sentence)
    if not declined:
        return reader.read_sentence(sentence)
    turn = re.search(r"[,;] (?:but|so|however|and|the|I|my)\b|, ?[但所]", sentence[declined.end() :])
    after = reader.read_sentence(sentence[declined.end() + turn.start() :]) if turn else None
    return after or reader.read_refusal(sentence) or UNDECIDED
