"""What all readers share: a mention, and the choice of one value among several."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from pytest_tir.core.sample import Sample
from pytest_tir.scoring.passages import Response, Statement, content_words
from pytest_tir.scoring.question import Question

# A passage that says there is no single answer. Unlike None, it ends the search.
UNDECIDED = "?"

_DENIED_BEFORE = re.compile(
    r"(?:\bnot|n't|\bnever|\bneither|\bnor|\bthan|instead of|unlike|eliminat\w+|rul\w+ out|exclud\w+"
    r"|不是|并非|不选|而非|排除)"
    r"(?: (?:be|the|an?|option|choice|answer|exactly|in|at))*[ *(\"']*$",
    re.IGNORECASE,
)
_DENIED_AFTER = re.compile(
    r"[)*\"'°% ]*(?:(?:is|are|was|would be|seems?) (?:also |clearly )?"
    r"(?:incorrect|wrong|invalid|impossible|too |ruled out|eliminated"
    r"|not (?:correct|right|valid|enough|possible|it|the (?:right|correct|answer)))"
    r"|(?:does|do|did|would|can) ?n[o']t (?:work|fit|match|reach|lead|be)|fails|hits"
    r"|选?项?(?:错误|不正确|不对|不符合))",
    re.IGNORECASE,
)
_EXAMPLE_BEFORE = re.compile(
    r"(?:example|for instance|e\.g\.|such as|(?:integer|number|format|list) like|format(?: of| is)?|例如)[ ,:(*]*$",
    re.IGNORECASE,
)
_ALTERNATIVE = re.compile(
    r"[^.;\n]{0,12}?(?:\bor\b|或者?|还是)(?: (?:maybe|possibly|perhaps|option|about))*[ *(]*", re.I
)


@dataclass(frozen=True)
class Mention:
    value: str
    start: int
    end: int


class Scorer(ABC):
    """Each `read_` method returns an answer, None, or UNDECIDED."""

    name: str
    judge_form: str | None = None  # what a judge is told to write; None if no judge is asked
    fits_one_line = True

    def __init__(self, question: Question) -> None:
        self.question = question

    @cached_property
    def asked(self) -> list[str]:
        """The content words of the sentence that asks."""
        sentences = re.split(r"(?<=[.:?？。]) |\n|(?<=[?？])", self.question.prompt)
        return content_words(next((s for s in reversed(sentences) if s.endswith(("?", "？"))), self.question.prompt))

    def relevance(self, sentence: str) -> float:
        return len(set(self.asked) & set(content_words(sentence))) / max(1, len(set(self.asked)))

    @abstractmethod
    def accepts(self, reference: str) -> bool:
        """Whether the reference has this kind's form."""

    def problem(self, reference: str) -> str | None:
        """Why no response could match the reference, as the rest of a sentence about it."""
        return None if self.accepts(reference) else f"does not have the form that the scorer {self.name!r} takes"

    @abstractmethod
    def score(self, answer: str, reference: str, sample: Sample) -> float:
        """The rule: from 0 to 1, for an answer that this scorer read."""

    @abstractmethod
    def find(self, text: str) -> list[Mention]:
        """Everything in the text that has this kind's form, in order."""

    def mentions(self, text: str) -> list[Mention]:
        """Those that the text neither rejects nor gives as an example."""
        kept: list[Mention] = []
        example_end = -9
        for mention in self.find(text):
            before = text[max(0, mention.start - 40) : mention.start]
            if _EXAMPLE_BEFORE.search(before) or text[example_end : mention.start][:6] in (",", ", ", ", or "):
                example_end = mention.end
            elif not _DENIED_BEFORE.search(before) and not _DENIED_AFTER.match(text, mention.end):
                kept.append(mention)
        return kept

    def read_stated(self, text: str) -> str | None:
        """Reads what follows words such as "the answer is"."""
        found = self.mentions(text)
        return None if not found else UNDECIDED if offers_alternatives(text, found[:2]) else found[0].value

    def read_sentence(self, text: str) -> str | None:
        return single(self.mentions(text))

    def read_alone(self, text: str) -> str | None:
        """Reads a line that holds an answer and next to nothing else."""
        found = self.find(text)
        if len(found) == 1 and not re.search(r"\w", text[: found[0].start] + text[found[0].end :]):
            return found[0].value
        return None

    def read_announced(self, statement: Statement, following: Response) -> str | None:
        """Reads a stated answer that runs on past its first line."""
        return None

    def read_layout(self, response: Response) -> str | None:
        """Reads an answer that is laid out over several lines."""
        return None

    def read_refusal(self, text: str) -> str | None:
        """Reads a sentence that declines to answer, where that is itself an answer."""
        return None

    def read_absence(self, response: Response) -> str | None:
        """Reads a response that finds nothing to count."""
        return None

    def read_implied(self, response: Response) -> str | None:
        return None


def single(mentions: Sequence[Mention]) -> str | None:
    values = {mention.value for mention in mentions}
    return None if not values else values.pop() if len(values) == 1 else UNDECIDED


def offers_alternatives(text: str, pair: Sequence[Mention]) -> bool:
    if len(pair) < 2 or pair[0].value == pair[1].value:
        return False
    return bool(_ALTERNATIVE.fullmatch(text, pair[0].end, pair[1].start))


def in_bold(text: str, mentions: Sequence[Mention]) -> list[Mention]:
    spans = [match.span() for match in re.finditer(r"\*\*[^*\n]{1,120}\*\*", text)]
    return [mention for mention in mentions if any(start <= mention.start < end for start, end in spans)]
