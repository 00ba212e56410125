"""What extraction may know of a sample: its prompt, its options and the kind of answer. Never the reference."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from pytest_tir.core.sample import Sample

NUMBER = re.compile(r"[-+]?(?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30})")
_LIST = re.compile(r"[\[(]?\s*\d{1,9}(?:(?:\s*,\s*|\s+)\d{1,9})*\s*[\])]?")
_OPTION_STYLES = (
    re.compile(r"^[ \t]*(?:[-*] )?[(（]?([A-Z])(?:[.):：．、）]|[ \t])[ \t]*", re.MULTILINE),
    re.compile(r"[(（]([A-Z])[)）]"),
    re.compile(r"(?<![^\s:,;?])([A-Z])[.):．、]"),
)


class Kind(StrEnum):
    CHOICE = "choice"
    MULTI_CHOICE = "multi_choice"
    INTEGER = "integer"
    DECIMAL = "decimal"
    PAIR = "pair"
    SET = "set"
    PERMUTATION = "permutation"
    TEXT = "text"


@dataclass(frozen=True)
class Question:
    prompt: str
    kind: Kind
    pieces: int | None = None

    @cached_property
    def options(self) -> list[tuple[str, str]]:
        return parse_options(self.prompt)


def parse_options(prompt: str) -> list[tuple[str, str]]:
    """Letters with their texts. A list, because real prompts repeat and skip letters."""
    for style in _OPTION_STYLES:
        labels = list(style.finditer(prompt))
        # The question itself may start with "A ", so the options start at the last A that B follows.
        starts = [i for i in range(len(labels) - 1) if (labels[i][1], labels[i + 1][1]) == ("A", "B")]
        if not starts:
            continue
        kept = [labels[starts[-1]]]
        for label in labels[starts[-1] + 1 : starts[-1] + 52]:
            if abs(ord(label[1]) - ord(kept[-1][1]) - 1) <= 2:
                kept.append(label)
        ends = [label.start() for label in kept[1:]] + [len(prompt)]
        texts = [prompt[label.end() : end].strip().split("\n")[0] for label, end in zip(kept, ends, strict=True)]
        return [(label[1], text.strip(" \t\r,;")) for label, text in zip(kept, texts, strict=True)]
    return []


def question_of(sample: Sample) -> Question:
    side = sample.meta_data.get("difficulty") if sample.task == "jigsaw" else None
    return Question(sample.prompt, _kind_of(sample), side * side if isinstance(side, int) else None)


def _kind_of(sample: Sample) -> Kind:
    answer, prompt = sample.answer, sample.prompt
    if sample.task == "ocr":
        return Kind.TEXT
    if sample.task == "jigsaw":
        return Kind.PERMUTATION
    if NUMBER.fullmatch(answer):
        if sample.task == "spot_difference" and re.search(r"different_patches|\blist\b|which patch", prompt, re.I):
            return Kind.SET
        return Kind.DECIMAL if "." in answer else Kind.INTEGER
    if _LIST.fullmatch(answer):
        numbers = [int(number) for number in re.findall(r"\d+", answer)]
        if sample.task == "spot_difference":
            return Kind.SET
        if len(numbers) == 2 and (sample.task == "word_search" or re.search(r"column|列", prompt, re.I)):
            return Kind.PAIR
        is_order = sorted(numbers) == list(range(1, math.isqrt(len(numbers)) ** 2 + 1)) != numbers
        return Kind.PERMUTATION if is_order else Kind.SET
    letters = re.sub(r"[\s,.()\[\]]", "", answer)
    offered = {letter for letter, _ in parse_options(prompt)}
    if re.fullmatch("[A-Z]" if not offered else "[A-Za-z]", letters):
        return Kind.CHOICE
    if letters and len(set(letters)) == len(letters) and set(letters.upper()) <= offered:
        return Kind.MULTI_CHOICE
    return Kind.TEXT
