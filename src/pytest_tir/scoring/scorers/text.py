"""Text, which is searched for in the response: as whole words, as any part of it, or as all of it."""

from __future__ import annotations

import re
import unicodedata

from pytest_tir.core.sample import Sample
from pytest_tir.scoring.cleaning import CALL, clean, plain, without_calls
from pytest_tir.scoring.passages import GIVES_UP, Response, content_words, cue
from pytest_tir.scoring.scorers.base import DENIED, Mention, Scorer, around

# The official scorer replaces these two labels with lower case. We accept either spelling.
_EITHER_CASE = {(597, "MOBI"), (314, "AIRES")}
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")  # scripts with no spaces between words
_LEFT_OPEN = cue(
    r"\b(?:no|without|whether|\w+,? or)(?: (?:an?|the|any|maybe|possibly|perhaps))*[ \"']*@",
    r"@[\"']?(?:, an? \w+){0,4},? or\b(?! (?:more \w+ly|rather|to be))",
)
_COMPARED = cue(
    r"(?:\bsize of|\bmistaken for|\bconfused with|\b(?:similar|compared|related) to"
    r"|(?:\bnot|n't) (?:\w+ ){1,2}(?:like|to be)|, (?:al)?though\b[^,.;]*\b(?:like|resembles))(?: an?| the)? @"
)
# Words of one group exclude each other as answers.
_RIVALS = [
    set(group.split())
    for group in ("red orange yellow green blue purple pink brown black white grey gray", "left right")
]


class Text(Scorer):
    name = "text"
    judge_form: str | None = "the words in which the response gives its final answer, copied exactly"

    def accepts(self, reference: str) -> bool:
        return bool(fold(reference))

    def find(self, text: str) -> list[Mention]:
        return []

    def read_whole(self, response: str, cut_off: bool) -> tuple[str, bool]:
        """The last stated answer, or else the whole response."""
        cleaned = Response(clean(response, self.question.prompt), cut_off)
        stated = [each.text for each in cleaned.statements if not re.match(r"based|because|clear|$", each.text)]
        text = stated[-1] if stated else "" if cleaned.is_unfinished else cleaned.text
        if GIVES_UP.search(text) and len(text.split()) > 4:
            text = " ".join(each.text for each in Response(text).sentences if not _only_declines(each.text))
        return text.strip(), len(text.split()) <= 6

    def score(self, answer: str, reference: str, sample: Sample) -> float:
        return float(has_words(answer, reference) and not self._prefers_a_rival(answer, fold(reference)))

    def _prefers_a_rival(self, answer: str, word: str) -> bool:
        """In "The car is blue, with red lights" another colour comes first, and with more of the question's words."""
        group = next((group for group in _RIVALS if word in group), set())
        clauses = re.split(r"[.,;\n]|\b(?:with|while|but)\b", answer[:5000].lower()) if group else []
        named = [(clause, {each for each in group if each in clause and has_words(clause, each)}) for clause in clauses]
        asked = self.question.words - set(content_words(" ".join(group)))
        ranks = [(len(asked.intersection(content_words(clause))), word in words) for clause, words in named if words]
        return bool(ranks) and not ranks[0][1] and not max(ranks)[1]


class Exact(Text):
    name = "exact"
    judge_form = None

    def read_whole(self, response: str, cut_off: bool) -> tuple[str, bool]:
        return super().read_whole(response, cut_off)[0], True

    def score(self, answer: str, reference: str, sample: Sample) -> float:
        return float(_bare(answer) == _bare(plain(reference)))


class Contains(Exact):
    name = "contains"

    def accepts(self, reference: str) -> bool:
        return True

    def read_whole(self, response: str, cut_off: bool) -> tuple[str, bool]:
        if cut_off:
            return "\n".join(each.text for each in Response(clean(response, ""), cut_off).statements).strip(), True
        return without_calls(response).replace(CALL, "").strip(), True

    def score(self, answer: str, reference: str, sample: Sample) -> float:
        # An accented letter may be stored as one character or as two.
        text, said = (unicodedata.normalize("NFC", each) for each in (reference, answer))
        return float(text in said or ((sample.id, reference) in _EITHER_CASE and text.lower() in said))


def has_words(text: str, words: str) -> bool:
    """Whether the text holds these whole words, and neither denies them nor offers them beside others."""
    said, wanted = fold(text), fold(words)
    start = "" if _UNSPACED.match(wanted) else r"(?<![^\W\u3040-\u9fff])(?<!\w-)(?<!\d[.,:/](?=\d))"
    end = (
        ""
        if _UNSPACED.match(wanted[-1:])
        else r"(?:(?<=:\d\d)[ap]m)?(?![^\W\u3040-\u9fff]|-\w|'t|[+#]|(?<=\d)[.,:/]\d)"
    )
    found = (Mention(wanted, *match.span()) for match in re.finditer(start + re.escape(wanted) + end, said))
    contexts = (around(said, mention, 50) for mention in found)
    return any(not any(each.search(context) for each in (DENIED, _LEFT_OPEN, _COMPARED)) for context in contexts)


def fold(text: str) -> str:
    """One spelling for texts that differ in letter case, spacing or markup."""
    return " ".join(_bare(plain(text)).casefold().split()).removeprefix("[").removesuffix("]")


def _bare(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("**", "").strip(" \n*\"'").removesuffix(".").strip("*\"'")


def _only_declines(sentence: str) -> bool:
    declined = GIVES_UP.search(sentence)
    return bool(declined) and not re.search(r"\b(?:but|though)\b", sentence)
