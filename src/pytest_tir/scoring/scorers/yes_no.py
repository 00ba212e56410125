"""Yes or no, said in a word or by restating the question."""

from __future__ import annotations

import re

from pytest_tir.core.sample import Sample
from pytest_tir.scoring.passages import GIVES_UP, Response, content_words
from pytest_tir.scoring.question import Question
from pytest_tir.scoring.scorers.base import Mention, Scorer, holding

_YES, _NO = "yes|yeah|yep|true|是的?|对", "no|nope|false|not true|否|不是|不对"
# As a word in a sentence ("no cars", "true colours") it is not the answer.
_WORD = re.compile(
    rf"(?<![\w-])(?:(?P<yes>{_YES})|{_NO})(?![\w'])(?!-\w|\. \d|\** (?!(?:it|there|this|that|the|I|or|and|because"
    rf"|since)\b)\w|,? I can (?:help|assist))",
    re.IGNORECASE,
)
_ABSENT = re.compile(r"(?:not|n't) (?:visible|present|shown|there|in the)|\babsent")
_NEGATION = re.compile(r"\b(?:not|no(?! doubt| problem)|nobody|never|cannot|without|rather than|instead of)\b|n't")
_OPEN = re.compile(r"\b(?:whether|if|or|may|might|could|unsure|(?<!no )doubt|not (?:sure|certain|clear))\b|\?")
_PRONOUN = re.compile(r"^\W*(?:it|they|he|she)\b(?! ha[sv])|\b(?:nobody|no one|anyone)\b")


class YesNo(Scorer):
    name = "yes_no"
    judge_form = "yes or no, whichever the response answered"

    def accepts(self, reference: str) -> bool:
        return self._meant(reference) is not None

    def score(self, answer: str, reference: str, sample: Sample) -> float:
        return float(answer == self._meant(reference))

    def _meant(self, reference: str) -> str | None:
        is_asked = re.match(r"is|are|do|can|ha[sv]|was|were", self.question.asking, re.IGNORECASE)
        return self.read_alone({"Y": "yes", "N": "no"}.get(reference.upper(), reference) if is_asked else reference)

    def find(self, text: str) -> list[Mention]:
        return [Mention("yes" if word["yes"] else "no", *word.span()) for word in _WORD.finditer(text)]

    def are_alternatives(self, text: str, first: Mention, second: Mention) -> bool:
        return bool(re.fullmatch(r"\W*(?:or|and|/|,)\W*", text[first.end : second.start]))

    def evidence(self, text: str, mention: Mention) -> set[str]:
        return holding(endorsed=not re.search(r"\w", text[: mention.start]))

    def read_implied(self, response: Response) -> str | None:
        return restated(self.question, response)


def restated(question: Question, response: Response) -> str | None:
    """A yes-or-no question that comes back as a statement, with or without a "not"."""
    asked = [word for word in content_words(question.asking) if word not in ("any", "you", "see", "visible")]
    is_about_this = re.match(r"(?i)(?:is|are|does|do) (?:this|it|that|these|they)\b", question.asking)
    for sentence in reversed(response.sentences if asked else []):
        for clause in re.split(r";|\b(?:because|since|as it|but)\b", sentence.text.lower()):
            words = iter(content_words(clause))
            is_open = _OPEN.search(clause) or GIVES_UP.search(clause)
            # "A stop sign is red" does not say that this is one.
            is_general = is_about_this and re.match(r"an? ", clause)
            # A pronoun stands for the question's subject.
            needed = asked[1:] if asked[1:] and _PRONOUN.search(clause) and not is_about_this else asked
            if not is_general and all(word in words for word in needed) and not is_open and not sentence.is_item:
                up_to_the_last_word = clause[: clause.rfind(asked[-1])]
                return "no" if _NEGATION.search(up_to_the_last_word) or _ABSENT.search(clause) else "yes"
    return None
