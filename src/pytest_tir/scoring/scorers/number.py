"""Reads an integer or a decimal. The two are read alike, so 4.5 is a wrong count and not a missing one."""

from __future__ import annotations

import re
from decimal import Decimal
from functools import cached_property

from pytest_tir.core.sample import Sample
from pytest_tir.scoring.cleaning import plain
from pytest_tir.scoring.numerals import CARDINAL, CHINESE, INDEX, ORDINAL, find_numbers, spelled_value
from pytest_tir.scoring.passages import Response
from pytest_tir.scoring.scorers.base import Mention, Scorer, clause_around, follows, holding
from pytest_tir.scoring.units import unit_at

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
_NOTHING = (
    r"(?:\bno|(?:\bnot|n't|\bcannot|\bwithout)(?: [a-z]+){{0,4}} (?:any|a single|a)) (?!other|more|add|further"
    r"|extra)(?:[\w-]+ ){{0,2}}?{}|\bnone\b(?! of (?:the )?(?:op|ch|ab))|\bno(?:body| one)\b|n't any\W*$"
    r"|\b(?:do(?:es)? ?n[o']t|never) (?:appear|occur|intersect|meet|crosse?)s?\b(?! to)|图[中片里]{{1,2}}没有"
)
_RESULT_BEFORE = re.compile(
    r"(?:\b(?:is|are|was|were|be|equals?|equal to|reads?|shows?|gives?|gets?|us|of about|counte?d?|see|found|find"
    r"|spotted|has|contains?|appears?|occurs?|takes?|indicat\w+|measures?|at|(?:points?|pointing|rises) to|is on the"
    r"|reaches|reading of)|'s|[=≈→为是有:])(?: (?:about|approximately|around|roughly|exactly|only|just|therefore"
    r"|actually|thus|then|closest to|a total of))*[ *~£€¥]*$",
    re.IGNORECASE,
)
_TOTAL_BEFORE = re.compile(
    r"(?:total(?: of|ing| is| to|:| =)?|(?:(?:al)?together|in all|in total),?(?: there are| I count| that is| that's)?"
    r"|(?:that|this|which) makes|共有?|总计)[ *]*$",
    re.I,
)
_TOTAL_AFTER = re.compile(r"[*]*(?: [a-z]+){0,2}[*]* (?:in total|in all|altogether|total|overall)\b", re.IGNORECASE)
_PART = re.compile(
    r"\b(?:left|right|top|bottom|upper|lower|middle|cent(?:er|re)|corner|front|back|foreground|background|half"
    r"|(?<!at )row|column|axis|each|per|every|other|another|more|additional|remaining|also)\b|[左右每另其]",
    re.IGNORECASE,
)
_WORKING = re.compile(
    r"\b(?:(?:tick|division|interval|increment|graduation|pixel|step|range)s?|marks|each|every|per|apart|maximum"
    r"|minimum|scale(?! (?:read|show)))\b|每|量程",
    re.IGNORECASE,
)
_NAME_BEFORE = re.compile(r"(?:(?<=[a-z] )[A-Z][a-z]+|\berror|\bfrom|\bsince) $")
_BOUND_BEFORE = re.compile(r"\b(?:between|above|below|past|beyond|under|over|after|before)(?: the)? $")
_NO_COUNT_AFTER = re.compile(r"s\b| ?[%°]|x\b| (?:pixel|px|percent|degree|minute|second|hour|met(?:er|re))")
# "Two of them" and "two are red", but not "two are visible".
_PART_AFTER = re.compile(r"\** of (?:the|them|these|those|which)\b")
_SUBJECT_OF_A_DETAIL = re.compile(
    r"\**(?: [a-z]+){0,4}?\** (?:is|are|has|have|looks?|appears?|seems?) (?!\w* ?(?:visible|present|shown|seen|there"
    r"|in the (?:image|pic|photo)))"
)
_IN_A_CALCULATION = re.compile(
    r"[ %)*]*(?:[^\s,;:]{1,12} )?(?:[=≈]|(?:[-+*/÷^]|x [\d(]|plus|minus|times [\d(])[^,;:]*[=≈])"
)


class Number(Scorer):
    name = "number"
    judge_form = "the number that the response ends up with, in digits"
    has_tolerance = True

    def accepts(self, reference: str) -> bool:
        return bool(re.fullmatch(r"[-+]?(?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30})", reference))

    def score(self, answer: str, reference: str, sample: Sample) -> float:
        return float(is_close(Decimal(answer), Decimal(reference), sample))

    @cached_property
    def _in_question(self) -> list[set[str]]:
        """The numbers of the prompt, and those of the clause that asks."""
        return [{m.value for m in self.mentions(plain(text))} for text in (self.question.prompt, self.question.asking)]

    @cached_property
    def _counted(self) -> str | None:
        """The stem of the noun in "how many red cars are there"."""
        phrase = re.search(
            r"(?:how many|number of) (?:[a-z-]+ ){0,2}?([a-z]+?)(?:ies|es|s|(?<=people)|(?<=men)|(?<=children)"
            r"|(?= (?:is|are|can|do)))\b",
            self.question.asking.lower(),
        )
        return phrase[1] if phrase else None

    @cached_property
    def _is_a_count(self) -> bool:
        return bool(re.search("how many|number of|多少[个只]|几", self.question.asking, re.IGNORECASE))

    @cached_property
    def _units(self) -> set[str | None]:
        """Those that the question asks for."""
        asks = re.finditer(r"\b(?:in|how many) |(?=[摄华℃℉]|°[CF])", self.question.prompt, re.IGNORECASE)
        units = {unit_at(self.question.prompt, ask.end()) for ask in asks} - {None, "°"}
        return units | {"s", "min", "h"} if "how long" in self.question.asking.lower() else units

    @cached_property
    def _numbered(self) -> str | None:
        """The noun in "on which floor", or the one that the prompt numbers where it asks "when"."""
        asking, prompt = self.question.asking.lower(), self.question.prompt.lower()
        named = re.search(r"\b(?:which|what) (floor|level|storey|row|column|shelf|lane|place|day)\b|第(几)", asking)
        dated = re.match(r"when|what time", asking) and re.search(r"\b(day|week|month|year) \d", prompt)
        return (named[1] or named[2]) if named else dated[1] if dated else None

    def find(self, text: str) -> list[Mention]:
        """An ordinal is a label, unless the question asks for one."""
        found = self._plain_numbers(text)
        if self._numbered:
            ordinal = rf"(?:{INDEX}(?:st|nd|rd|th)|{ORDINAL})"
            ranks = rf"{ordinal}(?=\** {self._numbered})|^{ordinal}(?=[*.]*$)|(?<=第)(?:{INDEX}|{CHINESE})"
            found += [Mention(str(spelled_value(m[0])), *m.span()) for m in re.finditer(ranks, text, re.IGNORECASE)]
        return sorted(found, key=lambda mention: mention.start)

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

    def offered(self, text: str, is_stated: bool = False) -> list[Mention]:
        """In "3 + 4 = 7" only the last term is offered. "No goats" is a count of 0."""
        kept = [
            m
            for m in super().offered(text)
            if self._has_asked_unit(text, m) or not _IN_A_CALCULATION.match(text, m.end)
        ]
        if self._is_a_count and not re.search(r"\btoo \w+ to|clearly", text):
            nothing = re.finditer(_NOTHING.format(rf"{self._counted}\w*"), text, re.IGNORECASE)
            kept += [Mention("0", *match.span()) for match in nothing]
        return sorted(kept, key=lambda mention: mention.start)

    def are_alternatives(self, text: str, first: Mention, second: Mention) -> bool:
        between = text[first.end : second.start]
        is_range = between.endswith(" and ") and text[: first.start].rstrip("*").endswith(" between ")
        is_listing = between in (", ", " and ", ", and ") and not re.search(r"[^\W\d]", text.replace("and", ""))
        offers = re.fullmatch(r"\**(?:-| to |~|到|至|,? \(?(?:or|maybe|possibly|perhaps) \w* ?|或者?)\**", between)
        return is_range or is_listing or bool(offers)

    def _has_asked_unit(self, text: str, mention: Mention) -> bool:
        around = text[max(0, mention.start - 10) : mention.end + 10].lower()
        return unit_at(text, mention.end) in self._units or bool(self._numbered and self._numbered in around)

    def evidence(self, text: str, mention: Mention) -> set[str]:
        before, after, clause = text[: mention.start], text[mention.end :][:80], clause_around(text, mention)
        noun = rf"[ *]*(?:[\w'-]+ ){{0,3}}{self._counted}"
        is_counted = self._counted and (
            re.match(noun, after, re.I) or self._counted in text[mention.start : mention.end]
        )
        is_sum = self._is_a_count and re.search(r"(?:\bmaking(?: it)?|, so(?: there are)?)[ *]*$", before)
        is_total = is_sum or follows(_TOTAL_BEFORE, text, mention) or _TOTAL_AFTER.match(after)
        is_summed = re.search(r"(?:, so|making(?: it)?|total of|makes) \**\d+\**(?: \w+)?\.?$", after)
        is_breakdown = self._counted and re.search(
            rf"(?:\d|{CARDINAL})[^:]* {self._counted}[^:]*:[^=]*$", before[-300:]
        )

        def has(cue: re.Pattern[str]) -> bool:
            return any(word.lower() not in self.question.asking.lower() for word in cue.findall(clause))

        is_part = (
            is_breakdown
            or has(_PART)
            or _PART_AFTER.match(after)
            or (not before.strip("* ") and _SUBJECT_OF_A_DETAIL.match(after))
        )
        is_no_count = self._is_a_count and not is_counted and _NO_COUNT_AFTER.match(after)
        name = _NAME_BEFORE.search(before[-30:])
        is_other = self._counted and not is_counted and re.match(r"\** (?:[a-z]+ )?[a-z]{2,}[^s\W]s\b", after)
        is_other_unit = self._units and unit_at(text, mention.end) not in {None, "°", *self._units}
        return holding(
            result=follows(_RESULT_BEFORE, text, mention),
            total=is_total,
            counted=is_counted,
            unit=not is_counted and self._has_asked_unit(text, mention),
            part=self._is_a_count and (is_summed or (is_part and not (is_total or self.restates(text, mention)))),
            working=not self._is_a_count and has(_WORKING),
            other_thing=is_other or is_other_unit or follows(_BOUND_BEFORE, text, mention),
            label=is_no_count or (name and not is_counted and name[0].lower() not in self.question.prompt.lower()),
            given=mention.value in self._in_question[0],
            asked_about=mention.value in self._in_question[1],
        )

    def read_refusal(self, text: str) -> str | None:
        return "0" if self._is_a_count and re.match(r"\W*none\b", text, re.IGNORECASE) else None

    def read_implied(self, response: Response) -> str | None:
        """The things to count are announced and listed, with a number each, and no total follows."""
        heading, *lines = response.lines
        numbers = [int(item[1]) for line in lines if (item := re.match(r"\**(\d{1,2})[.)]", line))]
        names = "|".join(filter(None, (self._counted, "difference" if "differ" in self.question.prompt else None)))
        is_announced = self._counted and re.search(rf"\b(?:{names})s\b[^.]*:\**$", heading[-200:], re.IGNORECASE)
        is_method = re.search(r"\b(?:steps?|to (?:count|find|determine|identify)|some|a few)\b", heading[:400], re.I)
        is_whole = numbers and numbers == list(range(1, len(numbers) + 1))
        return str(len(numbers)) if is_announced and is_whole and not is_method else None


def is_close(given: Decimal, wanted: Decimal, sample: Sample) -> bool:
    """Within the sample's tolerance: an amount, or a percentage of the reference."""
    tolerance = (sample.tolerance or "0").strip()
    allowed = Decimal(tolerance.removesuffix("%")) * (abs(wanted) / 100 if tolerance.endswith("%") else 1)
    return abs(given - wanted) <= allowed


def _is_pronoun(text: str, mention: Mention) -> bool:
    around = _PRONOUN_ONE.finditer(text, max(0, mention.start - 15), mention.end + 10)
    return any(match.start() <= mention.start < match.end() for match in around)
