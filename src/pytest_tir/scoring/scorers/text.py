"""Text, which is searched for in the response: as whole words, as any part of it, or as all of it."""

from __future__ import annotations

import re
import unicodedata

from pytest_tir.core.sample import Sample
from pytest_tir.scoring.cleaning import CALL, clean, plain, without_calls
from pytest_tir.scoring.passages import GIVES_UP, Response, cue
from pytest_tir.scoring.scorers.base import DENIED, Mention, Scorer, around

# The official scorer replaces these two labels with lower case. We accept either spelling.
_EITHER_CASE = {(597, "MOBI"), (314, "AIRES")}
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")  # scripts with no spaces between words
_LEFT_OPEN = cue(
    r"\b(?:no|without|whether|\w+,? or)(?: (?:an?|the|any|maybe|possibly|perhaps))*[ \"']*@|@[\"']?,? or\b"
)


class Text(Scorer):
    name = "text"
    judge_form: str | None = "the words in which the response gives its final answer, copied exactly"

    def accepts(self, reference: str) -> bool:
        return bool(fold(reference))

    def problem(self, reference: str) -> str | None:
        if type(self) is Text and re.fullmatch(r"\[.*,.*\]", reference):
            return "is a list of texts. If each is right, put them in 'answers'; if all are needed, name a 'scorer'"
        return super().problem(reference)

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
        return float(has_words(answer, reference))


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
    end = "" if _UNSPACED.match(wanted[-1:]) else r"(?![^\W\u3040-\u9fff]|-\w|'t|[+#]|(?<=\d)[.,:/]\d)"
    found = (Mention(wanted, *match.span()) for match in re.finditer(start + re.escape(wanted) + end, said))
    return any(not (DENIED.search(words) or _LEFT_OPEN.search(words)) for words in (around(said, m, 50) for m in found))


def fold(text: str) -> str:
    """One spelling for texts that differ in letter case, spacing or markup."""
    return " ".join(_bare(plain(text)).casefold().split()).removeprefix("[").removesuffix("]")


def _bare(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("**", "").strip(" \n*\"'").removesuffix(".").strip("*\"'")


def _only_declines(sentence: str) -> bool:
    declined = GIVES_UP.search(sentence)
    return bool(declined) and not re.search(r"\b(?:but|though)\b", sentence)
