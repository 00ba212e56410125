"""Gathers everything in a response that could be its answer, each with the evidence for and against it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from pytest_tir.scoring.cleaning import BOX_OPEN
from pytest_tir.scoring.passages import GIVES_UP, REJECTS_THE_OPTIONS, Response, Sentence, Statement, ends
from pytest_tir.scoring.scorers.base import UNDECIDED, Mention, Scorer, clause_around, follows, holding, is_denied

_CONCLUDES = re.compile(
    r"^\W*(?:so|finally|overall|altogether|ultimately|in (?:all|short|sum\w*|total)|to sum\w*|summary|result|verdict"
    r"|total|th(?:at|is) (?:makes|gives|leaves|means|puts|corresponds))\b"
    r"|\b(?:therefore|thus|hence|conclu(?:de|sion)|final (?:count|tally|total))\b|因此|所以|综上|故|结论",
    re.IGNORECASE,
)
_HEDGES = re.compile(
    r"\b(?:(?:could|might|may|can|would)(?: \w+)? (?:also|easily|look|seem|argue|think|suggest|mistake\w*|have)"
    r"|(?:might|may|could) (?:be|vary|differ)|also (?:be|seems?|looks?|poss\w+)|plausible|tempting|runner-up|distractor"
    r"|similar|conceivable|(?:is|a) close\b(?! to)|second[- ](?:best|closest)|next[- ](?:best|closest)|alternative\w*"
    r"|at first|initial\w*|first (?:glance|guess|impression|pass)|earlier|previously|typical\w*|usually|normally"
    r"|not(?:e|ing)|keep in mind|for (?:reference|comparison)|let me(?! know)|let's|need to|if|unless|whether|otherwise"
    r"|suppose|depending)\b|\?\W*$|如果|也可能|乍",
    re.IGNORECASE,
)
_ASIDE = re.compile(
    r"\((?![A-Z]\))[^()]*\)|\b(?:because|since|although|though|whereas|while|unlike|given|compared|despite|versus"
    r"|including|out of|among|with|of which|plus|when|followed by|as(?= [A-Z] | option| the| it))\b(?:[^,;:]|,(?=\d))*"
    r"|因为[^,]*|^.*(?=, but\b)|; the .*",
    re.IGNORECASE,
)
_ENDORSED_BEFORE = re.compile(
    r"(?:\b(?:I|we)(?:'d| would| will|'ll)? (?:say|think|believe|get|make it|lean towards?|favou?r|estimate|settle on)"
    r"|(?:guess|estimate|pick|choice|fit|match|bet) (?:is|would be)|clos(?:est|er) (?:to|is)|nearest (?:to|is)"
    r"|matches|matching|correspond(?:s|ing) to|leav(?:es|ing)|(?:go|going|goes) with|must be|so (?:it is|it's|that's)"
    r"|最接近的?是?|对应)(?: (?:it's|it is|about|around|only|option|choice))*[ *(\"]*(?:选项 ?)?$",
    re.IGNORECASE,
)
_ENDORSED_AFTER = re.compile(
    r"(?:[):.*][^—]{0,300}(?:—| - ))?(?:[ *):,-]|\([^()]{1,40}\))*(?:(?:is|are|seems|looks|appears|remains|would|must"
    r"|to|be|the|my|only|one|that|which|this|\w+ly)\b[ *]*)*(?:(?:correct|right(?! [a-z])|best|closest|nearest|answer"
    r"|valid|fits|matches|works|reaches|succeeds|solves|leads (?:out|to the (?:exit|goal|green))|(?:more"
    r"|most) (?:likely|probable|plausible|accurate))\b|选?项?是?(?:正确|符合|最接近))|[^✗❌]*[✓✔✅←]",
    re.IGNORECASE,
)
_FILLER = re.compile(
    r"(?:\W|\b(?:about|approx\w*|around|roughly|exactly|most|likely|probably|clearly|therefore|option|choice|letter"
    r"|still|indeed|actually)\b|选项|大?约)*",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Candidate:
    value: str  # an answer, or UNDECIDED where the passage declines or offers several
    start: int  # of its passage
    evidence: frozenset[str]  # names in extract.WEIGHTS


def gather(response: Response, scorer: Scorer) -> list[Candidate]:
    is_bare = len(response.lines) == 1 and not (response.statements or response.corrections or response.cut_off)
    if is_bare and (value := scorer.read_alone(response.text[:3000])):
        return [Candidate(value, 0, frozenset(["bare"]))]
    found: list[Candidate] = []
    for statement in response.statements:
        stated = _stated(statement, response, scorer)
        differs = (
            statement.is_alternative
            and found
            and stated
            and any(c.value != stated[0].value for c in found if c.start == found[-1].start)
        )
        found += [replace(stated[0], value=UNDECIDED)] if differs else stated
    if response.is_unfinished or not response.sentences:
        return found
    for name, value in (("listed", scorer.read_layout(response)), ("implied", scorer.read_implied(response))):
        found += [Candidate(value, response.sentences[-1].start, frozenset([name]))] if value else []
    denied: set[str] = set()
    for sentence in reversed(response.sentences):
        for value, evidence in _read(sentence.text, scorer, sentence.is_edge_line):
            evidence |= _around(sentence, scorer) | holding(denied=value in denied)
            is_an_answer = evidence & {"asked", "letter", "named", "emphasised", "alone", "declines"} or (
                "counted" in evidence and scorer.has_the_questions_words(sentence.text, share=0.3)
            )
            is_direct = sentence.is_first and is_an_answer and not evidence & {"part", "working", "hedged"}
            found.append(Candidate(value, sentence.start, frozenset(evidence | holding(direct=is_direct))))
        denied |= {mention.value for mention in scorer.find(sentence.text) if is_denied(sentence.text, mention)}
    return found


def _stated(statement: Statement, response: Response, scorer: Scorer) -> list[Candidate]:
    text, start = statement.text, statement.start
    following = Response(response.text[start:][:6000].partition(BOX_OPEN)[0])
    readings: list[tuple[str, set[str]]]
    if not statement.boxed and not response.cut_off and (value := scorer.read_announced(statement, following)):
        readings = [(value, {"leads"})]
    elif (
        not statement.boxed
        and len({scorer.read_alone(s.text) for s in following.sentences[:2] if s.is_item} - {None}) > 1
    ):
        readings = []  # the marker heads a list of possibilities
    elif value := scorer.read_alone(text):
        readings = [(value, {"leads"})]
    elif statement.boxed and len((inner := Response(text)).sentences) > 1:
        # Some models put their whole explanation in the answer tag.
        return [Candidate(c.value, start + c.start, c.evidence | {"stated"}) for c in gather(inner, scorer)]
    else:
        readings = list(_read(text, scorer, is_stated=True))
    if not readings and statement.boxed and re.search(r"\w", text) and text.lower() != "answer":
        readings = [(UNDECIDED, {"leads"})]
    return [Candidate(value, start, frozenset({"stated", *evidence})) for value, evidence in readings]


def _around(sentence: Sentence, scorer: Scorer) -> set[str]:
    """The evidence that a sentence gives to everything in it."""
    return holding(
        opening=sentence.is_first,
        closing=sentence.is_last,
        item=sentence.is_item,
        concluded=any(map(_CONCLUDES.search, (sentence.text, sentence.lead))),
        asked=scorer.has_the_questions_words(f"{sentence.lead} {sentence.text}"),
    )


def _read(
    text: str, scorer: Scorer, is_edge_line: bool = False, is_stated: bool = False
) -> Iterator[tuple[str, set[str]]]:
    """Each answer that a sentence holds, with the evidence of the words next to it."""
    if is_edge_line and (value := scorer.read_alone(text)):
        yield value, {"alone"} | holding(emphasised="**" in text)
        return
    mentions = ends(scorer.offered(text, is_stated), 6)
    if declined := REJECTS_THE_OPTIONS.search(text) or GIVES_UP.search(text):
        # A sentence may decline and then answer after all, or the other way round.
        turn = re.compile(r"[,;] (?:but|so|however|and|the|I|my)\b|, ?[但所]").search(text, declined.end())
        concedes = is_stated or re.search(r"\b(?:but|though|although)\b", text[: declined.start()])
        mentions = [m for m in mentions if (turn and m.start > turn.start()) or (concedes and m.end < declined.start())]
        if not mentions:
            yield scorer.read_refusal(text) or UNDECIDED, holding(leads=is_stated, declines=True)
    shared = [len(scorer.words_of_the_question(clause_around(text, mention))) for mention in mentions]
    for mention, count in zip(mentions, shared, strict=True):
        leads = is_stated and _FILLER.fullmatch(text, 0, mention.start)
        evidence = holding(leads=leads, further=max(shared) > max(1, count), restates=scorer.restates(text, mention))
        yield mention.value, evidence | _beside(text, mention) | scorer.evidence(text, mention)


def _beside(text: str, mention: Mention) -> set[str]:
    def is_inside(pattern: re.Pattern[str]) -> bool:
        return any(match.start() <= mention.start < match.end() for match in pattern.finditer(text))

    endorsed = follows(_ENDORSED_BEFORE, text, mention) or _ENDORSED_AFTER.match(text, mention.end)
    return holding(
        emphasised=text.count("**", 0, mention.start) % 2
        and not re.match(r"[^*]*:\*\*|[^*]*\*\*:", text[mention.start :]),
        endorsed=endorsed,
        aside=is_inside(_ASIDE) and not endorsed,
        hedged=_HEDGES.search(clause_around(text, mention)),
    )
