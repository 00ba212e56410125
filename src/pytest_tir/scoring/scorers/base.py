"""What all scorers share. A scorer finds answers of its kind in a passage, and holds the rule that scores one."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass

from pytest_tir.core.sample import Sample
from pytest_tir.scoring.passages import Response, Statement, content_words
from pytest_tir.scoring.question import Question

# A passage that says there is no single answer. It is ranked like any answer.
UNDECIDED = "?"

_DENIED_BEFORE = re.compile(
    r"(?:\bnot|n't|\bnever|\bneither|\bnor|(?<!less likely)(?<!less probable) than|instead of|unlike|eliminat\w+"
    r"|rul\w+ out|exclud\w+|不是|并非|不选|而非|排除)"
    r"(?: (?:be|the|an?|option|choice|answer|exactly|in|at))*[ *(\"']*$",
    re.IGNORECASE,
)
_DENIED_AFTER = re.compile(
    r"[)*\"'°% ]*(?:(?:is|are|was|would be|seems?) (?:also |clearly )?"
    r"(?:incorrect|wrong|invalid|impossible|too |less (?:likely|probable)|ruled out|eliminated"
    r"|not (?:correct|right|valid|enough|possible|it|the (?:right|correct|answer)))"
    r"|(?:does|do|did|would|can) ?n[o']t (?:work|fit|match|reach|lead|be)|fails|hits|(?:would )?overshoots?"
    r"|选?项?(?:错误|不正确|不对|不符合))",
    re.IGNORECASE,
)
_EXAMPLE_BEFORE = re.compile(
    r"(?:example|for instance|e\.g\.|such as|(?:integer|number|format|list) like|format(?: of| is)?|例如)[ ,:(*]*$",
    re.IGNORECASE,
)
_CLAUSE_END = re.compile(r"[;:(]|,(?!\d)| - |—|\b(?:and|but|while|whereas|though|although|because|since|with|so)\b")
# A clause that opens a sentence with one of these sets the scene for the rest of it.
_SCENE = re.compile(
    r"\W*(?:if|unless|at first|initially|otherwise|alternatively|note|(?:on|in|at|for|of)(?![^,:]*\d))\b[^,:]*[,:]",
    re.IGNORECASE,
)
# Words that narrow no question.
_NEUTRAL = set(
    content_words(
        "i we you they them see seen count find found spot show appear contain visible present clearly distinct exactly "
        "only total all about so therefore thus here no none nobody s"
    )
)


@dataclass(frozen=True)
class Mention:
    value: str
    start: int
    end: int


class Scorer(ABC):
    """Reading sees the question alone. Only `accepts`, `problem` and `score` see the reference."""

    name: str
    judge_form: str | None = None  # what a judge is told to write; None if no judge is asked
    has_tolerance = False
    # What stands between two mentions that are offered side by side.
    alternative = re.compile(
        r"[^.;\n]{0,12}?(?:\bor\b|或者?|还是|, (?=maybe|possibly|perhaps))(?: ?(?:maybe|possibly|perhaps|option"
        r"|about))*[ *(]*",
        re.I,
    )

    def __init__(self, question: Question) -> None:
        self.question = question

    def words_of_the_question(self, text: str) -> set[str]:
        return self.question.words.intersection(content_words(text))

    def restates(self, text: str, mention: Mention) -> bool:
        """Whether the mention's clause speaks of what was asked, and of nothing narrower."""
        clause = clause_around(text, mention).replace(text[mention.start : mention.end], " ")
        words, subject = set(content_words(clause)), self.question.subject
        is_whole = subject in words if subject else self.has_the_questions_words(clause)
        return is_whole and words <= self.question.words | _NEUTRAL

    def has_the_questions_words(self, text: str, share: float = 0.6) -> bool:
        return len(self.words_of_the_question(text)) > share * len(self.question.words)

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
            elif not is_denied(text, mention):
                kept.append(mention)
        return kept

    def offered(self, text: str, is_stated: bool = False) -> list[Mention]:
        """The answers that a sentence puts forward. "B or C" is one mention of UNDECIDED."""
        kept: list[Mention] = []
        for mention in self.mentions(text):
            if kept and kept[-1].value != mention.value and self.are_alternatives(text, kept[-1], mention):
                kept[-1] = Mention(UNDECIDED, kept[-1].start, mention.end)
            else:
                kept.append(mention)
        return kept

    def are_alternatives(self, text: str, first: Mention, second: Mention) -> bool:
        return bool(self.alternative.fullmatch(text, first.end, second.start))

    def evidence(self, text: str, mention: Mention) -> set[str]:
        """The evidence that only this kind of answer has, by its names in extract.WEIGHTS."""
        return set()

    def read_whole(self, response: str, cut_off: bool) -> tuple[str, bool] | None:
        """For a rule that searches text and needs no candidates: that text, and whether it is surely the answer."""
        return None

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

    def read_implied(self, response: Response) -> str | None:
        """Reads an answer that is given without being named."""
        return None


def is_denied(text: str, mention: Mention) -> bool:
    return bool(follows(_DENIED_BEFORE, text, mention) or _DENIED_AFTER.match(text, mention.end))


def follows(cue: re.Pattern[str], text: str, mention: Mention) -> bool:
    return bool(cue.search(text, max(0, mention.start - 50), mention.start))


def clause_around(text: str, mention: Mention) -> str:
    before = _CLAUSE_END.split(text[max(0, mention.start - 200) : mention.start])[-1]
    after = _CLAUSE_END.split(text[mention.end : mention.end + 200])[0]
    scene = _SCENE.match(text, 0, mention.start)
    return f"{scene[0] if scene else ''} {before}{text[mention.start : mention.end]}{after}"


def holding(**evidence: object) -> set[str]:
    return {name for name, holds in evidence.items() if holds}
