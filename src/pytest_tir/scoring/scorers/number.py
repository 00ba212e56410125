"""Reads an integer or a decimal. The two are read alike, so 4.5 is a wrong count and not a missing one."""

from __future__ import annotations

import re
from decimal import Decimal
from functools import cached_property

from pytest_tir.core.sample import Sample
from pytest_tir.scoring.cleaning import plain
from pytest_tir.scoring.numerals import CHINESE, INDEX, ORDINAL, find_numbers, spelled_value
from pytest_tir.scoring.passages import Response
from pytest_tir.scoring.scorers.base import UNDECIDED, Mention, Scorer, in_bold, offers_alternatives, single

_LABEL_BEFORE = re.compile(
    r"(?:\b(?:step|figure|fig\.|image|picture|table|row|column|col|line|patch|option|case|no\.|nearest) |#|第)$", re.I
)
_LABEL_AFTER = re.compile(r"(?:st|nd|rd|th|-?d)\b|[- ](?:decimal|significant|digit)|位小数|年", re.IGNORECASE)
_PRONOUN_ONE = re.compile(
    r"(?:the|this|that|each|which|no|any|other|another|\w+(?:est|er)) one"
    r"|one (?:of|by|can|might|must|would|could|another)\b",
    re.I,
)
_THE_PICTURES = re.compile(r"(?:the|ese) (?:two|2) (?:images|pictures|photos)\b", re.IGNORECASE)
_NOTHING = re.compile(
    r"\b(?:there (?:are|is|were)|I (?:can )?(?:see|count|found|find)|shows?|contains?|has) (?:\*\*)?(?:no|none)\b"
    r"(?! (?:\w+ )?(?:information|way|image|picture|photo|data|answer|option|context|indication"
    r"|other|more|additional|need|further))"
    r"|\b(?:does not|doesn't) appear (?:in|any)|^no \w+ (?:are|is|can be) (?:visible|seen|present)|图[中片里]{1,2}没有",
    re.IGNORECASE,
)
_RESULT_BEFORE = re.compile(
    r"(?:\b(?:is|are|was|were|be|equals?|equal to|reads?|shows?|gives?|gets?|us|of about)|[=≈→为是有])"
    r"(?: (?:about|approximately|around|roughly|exactly|only|just|therefore"
    r"|thus|then|closest to|a total of))*[ *~£€¥]*$",
    re.IGNORECASE,
)
_PLACE_BEFORE = re.compile(r"\b(?:is|points?|rests?|stands?) (?:at|to|on the)(?: about)?[ *]*$", re.IGNORECASE)
_TOTAL_BEFORE = re.compile(r"(?:total(?: of|ing| is|:)?|altogether,?|makes?|making|共有?|总计)[ *]*$", re.IGNORECASE)
_TOTAL_AFTER = re.compile(r"[*]*(?: [a-z]+){0,2}[*]* (?:in total|in all|altogether|total)\b", re.IGNORECASE)
# A count that is broken down or set against its whole, and so is no part of a sum.
_WHOLE_COUNT = re.compile(r" ([a-z]+)(?::| among| out of|(?<=times)\.?$)")
_OPERATOR = re.compile(r"[ %)]*(?:[-+*/x÷^]|plus|minus|times)[ (]*")
_TEMPERATURE = re.compile(r"[* ]*(?:(?:°|degrees?) ?([CF])|([℃℉])|(摄|华)氏)")
_SCALE_NAMES = {"C℃摄": r"celsius|centigrade|° ?C|℃|摄氏", "F℉华": r"fahrenheit|° ?F|℉|华氏"}


class Number(Scorer):
    name = "number"
    judge_form = "the number that the response ends up with, in digits"

    def accepts(self, reference: str) -> bool:
        return bool(re.fullmatch(r"[-+]?(?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30})", reference))

    def score(self, answer: str, reference: str, sample: Sample) -> float:
        return float(Decimal(answer) == Decimal(reference))

    @cached_property
    def _in_question(self) -> set[str]:
        return {mention.value for mention in super().mentions(plain(self.question.prompt))}

    @cached_property
    def _counted(self) -> str | None:
        """The noun in "how many red cars are there"."""
        phrase = re.search(
            r"how many ((?:[a-z-]+ ){0,2}?[a-z]+(?:s|people|men|children))\b", self.question.prompt.lower()
        )
        return phrase[1].split()[-1].rstrip("s") if phrase else None

    @cached_property
    def _ranked(self) -> re.Pattern[str] | None:
        """An ordinal is a label, unless the question asks for one: "on which floor"."""
        if asked := re.search(
            r"\b(?:which|what) (floor|level|storey|row|column|shelf|lane|place)\b", self.question.prompt, re.I
        ):
            ordinal = rf"(?:{INDEX}(?:st|nd|rd|th)|{ORDINAL})"
            return re.compile(rf"{ordinal}(?=\** {asked[1]})|^{ordinal}(?=[*.]*$)", re.IGNORECASE)
        return re.compile(rf"(?<=第)({INDEX}|{CHINESE})") if "第几" in self.question.prompt else None

    @cached_property
    def _other_scale(self) -> str:
        """How the temperature scale is written that the question does not ask for."""
        unasked = [signs for signs, name in _SCALE_NAMES.items() if not re.search(name, self.question.prompt, re.I)]
        return unasked[0] if len(unasked) == 1 else ""

    def find(self, text: str) -> list[Mention]:
        found = self._plain_numbers(text)
        if self._ranked:
            ranks = (Mention(str(spelled_value(match[0])), *match.span()) for match in self._ranked.finditer(text))
            found = sorted([*found, *ranks], key=lambda mention: mention.start)
        return [mention for mention in found if not self._is_in_other_scale(text, mention)] or found

    def _is_in_other_scale(self, text: str, mention: Mention) -> bool:
        unit = _TEMPERATURE.match(text, mention.end)
        return bool(unit and "".join(unit.groups("")) in self._other_scale)

    def _plain_numbers(self, text: str) -> list[Mention]:
        return [
            mention
            for mention in find_numbers(text)
            if not _LABEL_BEFORE.search(text, max(0, mention.start - 10), mention.start)
            and not _LABEL_AFTER.match(text, mention.end)
            and not _THE_PICTURES.match(text, max(0, mention.start - 4))
            and not (mention.value == "1" and _is_pronoun(text, mention))
        ]

    def read_alone(self, text: str) -> str | None:
        found = self.find(text)
        if len(found) == 1 and re.fullmatch(r"\W*", text[: found[0].start]):
            unit = re.fullmatch(r"\**(?: ?[^\s\d.):][^\s:]{0,11})?[.!。* ]*", text[found[0].end :])
            return found[0].value if unit else None
        return None

    def read_stated(self, text: str) -> str | None:
        found = self.mentions(text)
        if not found:
            return self._read_nothing(text)
        if re.search(r"[^\W\d]{2,}\W+[^\W\d]{2,}\W+[^\W\d]{2,}", text[: found[0].start]):
            return self.read_sentence(text)
        if len(found) > 1 and re.fullmatch(r"%?(?:,| and) ", text[found[0].end : found[1].start]):
            return single(found) if not re.search("[a-z]", text[found[1].end :]) else found[0].value
        return _settle(text, found, _follow_calculation(text, found, 0))

    def read_sentence(self, text: str) -> str | None:
        found = self.mentions(text)
        if not found:
            return self._read_nothing(text)
        asides = [match.span() for match in re.finditer(r"\([^()]*\)", text)]
        main = [m for m in found if not any(start < m.start < end for start, end in asides)] or found
        new = [m for m in main if m.value not in self._in_question]
        totals = [m for m in main if _follows(_TOTAL_BEFORE, text, m) or _TOTAL_AFTER.match(text, m.end)]
        results = [m for m in main if _follows(_RESULT_BEFORE, text, m)]
        labelled = [m for m in main if text[: m.start].rstrip(" *").endswith(":")]
        new_results = [m for m in results if m in new]
        places = [m for m in main if _follows(_PLACE_BEFORE, text, m)]
        counts = [m for m in new if (noun := _WHOLE_COUNT.match(text, m.end)) and noun[1].rstrip("s") == self._counted]
        ranked = (in_bold(text, main), totals, new_results[-1:], results[-1:], places, counts, labelled[-1:], new, main)
        for group in ranked:
            if single(group) not in (None, UNDECIDED):
                return _settle(text, found, _follow_calculation(text, found, found.index(group[0])))
        return UNDECIDED

    def read_absence(self, response: Response) -> str | None:
        unseen = re.match(r"I (?:do|can) ?n?[o']t (?:see|find) any ([a-z]+)", response.text)
        if not unseen or unseen[1].rstrip("s") != self._counted or re.search(r"clearly|\btoo ", response.text):
            return None
        return None if self.find(response.text) else "0"

    def read_implied(self, response: Response) -> str | None:
        """The things to count are announced and listed, with a number each, and no total follows."""
        heading, *lines = response.lines
        numbers = [int(item[1]) for line in lines if (item := re.match(r"\**(\d{1,2})[.)]", line))]
        names = "|".join(filter(None, (self._counted, "difference" if "differ" in self.question.prompt else None)))
        is_announced = self._counted and re.search(rf"\b(?:{names})s\b[^.]*:\**$", heading[-200:], re.IGNORECASE)
        is_method = re.search(r"\b(?:steps?|to (?:count|find|determine|identify)|some|a few)\b", heading[:400], re.I)
        is_whole = numbers and numbers == list(range(1, len(numbers) + 1))
        return str(len(numbers)) if is_announced and is_whole and not is_method else None

    def _read_nothing(self, text: str) -> str | None:
        counts = re.search(r"how many|number of|count|多少|几", self.question.prompt, re.IGNORECASE)
        return "0" if counts and _NOTHING.search(text) else None


def _follows(cue: re.Pattern[str], text: str, mention: Mention) -> bool:
    return bool(cue.search(text, max(0, mention.start - 40), mention.start))


def _is_pronoun(text: str, mention: Mention) -> bool:
    around = _PRONOUN_ONE.finditer(text, max(0, mention.start - 15), mention.end + 10)
    return any(match.start() <= mention.start < match.end() for match in around)


def _follow_calculation(text: str, found: list[Mention], index: int) -> int:
    """In "3 + 4 = 7" the value is the last term's."""
    result = index
    for position in range(index, len(found) - 1):
        between = text[found[position].end : found[position + 1].start]
        if re.fullmatch(r"[ %)*]*[=≈][ *(]*", between):
            result = position + 1
        elif not _OPERATOR.fullmatch(between):
            break
    return result


def _settle(text: str, found: list[Mention], index: int) -> str:
    """The value, unless it is one end of a range or one of two guesses."""
    for pair in (found[max(0, index - 1) : index + 1], found[index : index + 2]):
        if len(pair) == 2 and pair[0].value != pair[1].value:
            between = text[pair[0].end : pair[1].start]
            is_range = re.fullmatch(r"-| to |~|到|至", between) or (
                between.endswith(" and ") and text[: pair[0].start].endswith("between ")
            )
            if is_range or (re.fullmatch(r",? or \w* ?|或者?", between) and offers_alternatives(text, pair)):
                return UNDECIDED
    return found[index].value
