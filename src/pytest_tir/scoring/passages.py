"""Cuts a cleaned response into the passages that strategies read, and knows the words that signal an answer."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property

from pytest_tir.scoring.cleaning import BOX_CLOSE, BOX_OPEN

MAX_PASSAGE_LENGTH = 1500
MAX_PASSAGES = 40

_MARKER = re.compile(
    # The first letter of every alternative. Looking for these first makes the search four times as fast.
    rf"(?=[{BOX_OPEN}abcdfimr答正故应所因])(?:(?P<box>{BOX_OPEN})"
    r"|\b(?:(?:final_answer|answer|different_patches)[\"'] ?:|different_patches\** ?[:=]"
    r"|(?:answers?|(?:correct|right|best|closest|final|appropriate|most \w+) (?:\w+ )?"
    r"(?:options?|choices?|letter|value|result|count|reading|order|arrangement|sequence|list|match))"
    r"(?: (?:to|for|from|based on|among|in|that) [^.:\n]{1,80}?| \([^()\n]{1,60}\))?"
    r"\**,?(?: (?:here|then|therefore|thus),?)?"
    r"(?: (?:is|are|(?:would|should|must|will|seems to|appears to) be)\b\**:?| ?[:=]|(?=\n))"
    r"|I(?:'ll|'d| will| would)? (?:choose|select|pick|go with)\b:?)"
    r"|(?:答案|正确的?选项)\**(?:应该?)?(?:[是为选]:?|:|(?=\n))|(?:故|应|所以|因此)选择?:?)",
    re.IGNORECASE,
)
_HYPOTHETICAL = re.compile(
    r"(?:\b(?:if|whether|unless|suppose)\b[^.,:\n]*"
    r"|\b(?:initial|previous|earlier|wrong|incorrect|example|sample|your(?: final)?|no) \**)$",
    re.IGNORECASE,
)
_CONDITION = re.compile(r"\b(?:if|otherwise|had)\b[^.\n]*$", re.IGNORECASE)
_SENTENCE_END = re.compile(
    r"(?<=[.!?。])(?:(?<!。)(?<!^[A-Z]\.)(?<!\*[A-Z]\.)(?<!e\.g\.)(?<!i\.e\.)(?<!approx\.) (?![a-z\d])"
    r"|(?<=[a-z][.!?]) (?=\d)|(?<=。))"
)
_BULLET = re.compile(r"[-*•] |\**\d{1,2}[.)]\** |\|")
_OPTION_LINE = re.compile(r"[*#( ]*(?:Option )?([A-Z])\**[.):]")
_CAVEAT = re.compile(
    r"^\W*(?:(?:please |it is (?:important|worth) (?:to )?)?not(?:e|ing)\b|keep in mind|let me know|if you\b)"
    r"|\b(?:may|might|could) (?:be (?:higher|lower|more|different)|vary|differ)",
    re.IGNORECASE,
)
_DOUBTS = re.compile(
    r"\b(?:wait|hmm+|but|however|actually|let me(?! know)|let's|maybe|check|verify)\b|等等|但是|不过", re.I
)

CORRECTS = re.compile(
    r"\b(?:wait\b|actually,|correction\b|on second thought|I was wrong|my mistake|I miscounted"
    r"|let(?: me|'s) (?:re-?(?:check|count|exam|consider|evaluat|calc|do)|double))|等等|更正",
    re.IGNORECASE,
)
CONCLUDES = re.compile(
    r"\b(?:therefore|thus|hence|so|total|overall|altogether|conclu\w+|final(?:ly)?|correct|closest|answer|actually)\b"
    r"|因此|所以|综上|故|共",
    re.IGNORECASE,
)
REJECTS_THE_OPTIONS = re.compile(
    r"\b(?:none|neither) of (?:the|these|them)\b|^\W*none\W*$|\bno (?:valid|correct) (?:option|path|route|choice)"
    r"|\bnot (?:\w+ )?(?:among|listed|(?:in|one of) the (?:\w+ )?(?:options|choices))"
    r"|(?:mistake|error) in the (?:\w+ )?(?:question|problem|options)|都不(?:正确|对)",
    re.IGNORECASE,
)
GIVES_UP = re.compile(
    r"\bN/A\b|^\W*(?:unknown|unclear)\b|\bdon't know|please provide|无法(?:确定|判断|回答|计算|识别)"
    r"|(?:can(?:no|')t|could(?: no|n')t|unable to|not (?:be )?(?:possible|able) to|impossible to|no way to|too \w+ to)"
    r"(?: be)?(?: \w+ly)? (?:determin|tell|answer|count|see|say|provid|identif|read|find|locat|calculat|solv|view"
    r"|proceed|help|comput|give|assist|complete|reconstruct)"
    r"|\b(?:insufficient|(?:not|n't) (?:\w+ )?(?:enough|sufficient)"
    r"|need(?:s|ed)? (?:more|additional)|no(?: specific)?) "
    r"(?:information|context|data|details)",
    re.IGNORECASE,
)
_FUNCTION_WORDS = frozenset(
    "a an the is are was were be do does did can could will would has have of in on at to for from by "  # noqa: SIM905
    "with and or this that these those it its there what which how many much question following".split()
)


def content_words(text: str) -> list[str]:
    words = re.findall(r"[a-z\d]+|[\u4e00-\u9fff]", text.lower())
    return [word.rstrip("s") or word for word in words if word not in _FUNCTION_WORDS]


@dataclass(frozen=True)
class Statement:
    """What follows a marker of an answer: the box's content, or the rest of the sentence."""

    text: str
    start: int
    end: int
    boxed: bool
    announced: bool  # by a colon or a heading, so the answer may lie further down


@dataclass(frozen=True)
class Sentence:
    text: str
    is_item: bool


@dataclass(frozen=True)
class Response:
    text: str
    cut_off: bool = False

    @cached_property
    def lines(self) -> list[str]:
        return [line for line in self.text.split("\n") if re.search(r"\w", line)] or [""]

    @cached_property
    def sentences(self) -> list[Sentence]:
        lines = self.lines
        if len(lines) > 4 * MAX_PASSAGES:
            lines = lines[:MAX_PASSAGES] + lines[-3 * MAX_PASSAGES :]
        labels = ["", *(match[1] if (match := _OPTION_LINE.match(line)) else "" for line in lines), ""]
        found = []
        for index, line in enumerate(lines):
            bullet = _BULLET.match(line)
            # An option's line next to another's is a listing or a review of the options, not a choice.
            is_item = bool(bullet) or bool(labels[index + 1] and len(set(labels[index : index + 3]) - {""}) > 1)
            found += [
                Sentence(text[-MAX_PASSAGE_LENGTH:], is_item)
                for text in _SENTENCE_END.split(line[bullet.end() if bullet else 0 :])
                if text.strip()
            ]
        return found if len(found) <= 2 * MAX_PASSAGES else found[:MAX_PASSAGES] + found[-MAX_PASSAGES:]

    @cached_property
    def prose(self) -> list[str]:
        """Sentences outside lists, without caveats. A list's last item counts if it concludes."""
        kept = [sentence.text for sentence in self.sentences if not sentence.is_item]
        for last in self.sentences[-1:]:
            if last.is_item and (
                len(self.lines) == 1 or re.match(r"\W*(?:therefore|thus|so|hence|total)\b", last.text, re.I)
            ):
                kept.append(last.text)
        return kept[:1] + [text for text in kept[1:] if not _CAVEAT.search(text)]

    @cached_property
    def statements(self) -> list[Statement]:
        markers = list(_MARKER.finditer(self.text))[-MAX_PASSAGES:]
        found = [self._statement(marker) for marker in markers if not self._is_hypothetical(marker)]
        return [statement for statement in found if not self.cut_off or self._is_final(statement)]

    def _is_hypothetical(self, marker: re.Match[str]) -> bool:
        before = self.text[max(0, marker.start() - 150) : marker.start()]
        return not marker["box"] and bool(
            _HYPOTHETICAL.search(before) or ("would be" in marker[0] and _CONDITION.search(before))
        )

    def _statement(self, marker: re.Match[str]) -> Statement:
        start = marker.end()
        rest = self.text[start : start + MAX_PASSAGE_LENGTH]
        if marker["box"]:
            text = rest.partition(BOX_CLOSE)[0]
            return Statement(text.strip(), start, start + len(text), boxed=True, announced=False)
        body = re.sub(r"^(?:[\s:#]|\*+(?=\s))*(?:(?:json|text|plaintext)\n|- )?", "", rest)
        listed = re.match(r"\[(?=[^\]]*\n|[^\n]*\],\n)(?:[^\[\]]|\[[^\[\]]*\])*\]", body)
        text = " ".join(listed[0].split()) if listed else _SENTENCE_END.split(body.partition("\n")[0])[0]
        end = start + len(rest) - len(body) + len(listed[0] if listed else text)
        return Statement(text, start, end, boxed=False, announced=marker[0].endswith(":") or rest.startswith("\n"))

    def _is_final(self, statement: Statement) -> bool:
        """In a reply that was cut off: the cut came after it, and the model did not go on to doubt it."""
        is_whole = statement.end < len(self.text) or re.search(r"(?:[\]⟧*]|\D\.)$", statement.text)
        return bool(is_whole) and not _DOUBTS.search(self.text, statement.start)
