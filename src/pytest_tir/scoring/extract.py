"""Ranks the candidates of a response by their evidence. The heaviest one is its answer."""

from __future__ import annotations

from dataclasses import dataclass

from pytest_tir.core.thinking import split_thinking
from pytest_tir.scoring.candidates import DOUBTFUL, Candidate, gather
from pytest_tir.scoring.cleaning import clean
from pytest_tir.scoring.passages import Response
from pytest_tir.scoring.scorers.base import UNDECIDED, Scorer

WEIGHTS = {
    # How it is marked
    "bare": 30,  # the response says nothing else
    "stated": 18,  # in a box, an answer tag or a JSON field, or after "the answer is"
    "leads": 6,  # directly after such a marker
    "listed": 16,  # laid out over several lines, as a grid of pieces is
    "alone": 9,  # by itself on the first or the last line
    "endorsed": 7,  # "B fits best", "I would say 5"
    "concluded": 5,  # "therefore", "in conclusion"
    "emphasised": 4,
    # Where it stands
    "opening": 2,
    "direct": 4,  # the response opens with it as an answer, and not as a step on the way
    "closing": 3,
    "item": -5,  # one of a list's items
    "aside": -4,  # in brackets, or in a clause that gives a reason or a contrast
    # What it speaks of
    "total": 7,
    "restates": 4,  # its clause has the question's words and no others
    "asked": 3,  # its sentence has the question's words
    "counted": 3,  # followed by the things that were to be counted
    "unit": 3,  # in the unit or the form that was asked for
    "letter": 3,  # an option's letter, and not just its text
    "named": 1,  # an option's text, if that is more than a number
    "calculated": 3,  # the result of a calculation
    "result": 2,  # after "is", "shows" or "="
    "declines": 2,  # it says that there is no answer
    "implied": 1,  # given without being named, as when a yes-or-no question comes back as a statement
    "given": -2,  # the prompt holds it
    "asked_about": -5,  # so does the very clause that asks
    "further": -3,  # another clause of its sentence has more of the question's words
    "other_thing": -3,  # it counts or measures something else
    "part": -6,  # "two of them", "on the left"
    "working": -8,  # "each tick is 2", "the scale ends at 100"
    "label": -9,  # "Gate 7", or a year or a percentage where a count was asked for
    # How firmly it is said
    "hedged": -6,  # "could also be", "if", "at first glance"
    "remark": -3,  # "D has an E": an option is discussed, not chosen
    "overtaken": -6,  # a later sentence calculates or concludes
    "denied": -8,  # a later sentence rejects it
}
# An answer needs this weight.
LEAST = -1
# A candidate of this weight replaces all before it. After a correction such as "wait", the lower weight is enough.
FINAL, FINAL_AFTER_CORRECTION = 20, 5
# A reading is sure with this weight, and this lead over every other answer.
SURE, SURE_LEAD = 10, 6
_SETS_APART = {"stated", "emphasised", "endorsed", "total", "concluded", "calculated"}
_STRATEGIES = ("bare", "stated", "listed", "implied", "concluded", "emphasised", "opening")


@dataclass(frozen=True)
class Extraction:
    answer: str | None
    strategy: str | None = None  # the chief evidence
    sure: bool = False


def extract(scorer: Scorer, response: str, cut_off: bool = False) -> Extraction:
    """A reply that was cut off has an answer only where it had already stated its final one."""
    text = split_thinking(response)[1]
    if whole := scorer.read_whole(text, cut_off):
        return Extraction(whole[0] or None, "verbatim" if whole[0] else None, whole[1])
    cleaned = Response(clean(text, scorer.question.prompt), cut_off)
    candidates = gather(cleaned, scorer)
    start = max((_replaces_up_to(candidate, cleaned) for candidate in candidates), default=0)
    # Of two that weigh the same, the later one wins.
    ranked = sorted((c for c in candidates if c.start >= start), key=lambda c: (weight(c), c.start))[::-1]
    if not ranked or weight(best := ranked[0]) < LEAST or best.value == UNDECIDED:
        return Extraction(None)
    rivals = [candidate for candidate in ranked if candidate.value != best.value]
    if any(_is_level_with(rival, best) for rival in rivals):
        return Extraction(None)
    # Only a marker can surely overrule what came before it, and not even a marker a firm answer after it.
    others = [c for c in candidates if c.value != best.value and (c.start >= start or "stated" not in best.evidence)]
    is_close = any(weight(best) - weight(c) < SURE_LEAD or (c.start > best.start and weight(c) >= SURE) for c in others)
    is_sure = weight(best) >= SURE and not is_close and not best.evidence & DOUBTFUL
    return Extraction(best.value, next((name for name in _STRATEGIES if name in best.evidence), "mentioned"), is_sure)


def weight(candidate: Candidate) -> int:
    return sum(WEIGHTS[name] for name in candidate.evidence)


def _replaces_up_to(candidate: Candidate, response: Response) -> int:
    """The place in the response before which this candidate leaves nothing standing."""
    if "stated" in candidate.evidence and weight(candidate) >= FINAL:
        return candidate.start
    if weight(candidate) < FINAL_AFTER_CORRECTION or candidate.evidence & (DOUBTFUL | {"item"}):
        return 0
    return max((start for start in response.corrections if start <= candidate.start), default=0)


def _is_level_with(rival: Candidate, best: Candidate) -> bool:
    """Two answers on the same footing are no answer: in one breath, in one list, or as parts of a sum."""
    shared, gap = rival.evidence & best.evidence, weight(best) - weight(rival)
    is_alike = not (best.evidence - rival.evidence) & _SETS_APART and not (rival.evidence - best.evidence) & DOUBTFUL
    if "item" in shared or ("hedged" in shared and rival.start != best.start):
        return is_alike and not (best.evidence - rival.evidence) & {"asked", "counted", "unit"}
    if "part" in shared and not best.evidence & _SETS_APART:
        return is_alike and rival.value != UNDECIDED and (rival.start == best.start or gap < WEIGHTS["restates"])
    return not gap and rival.start == best.start and "result" not in shared
