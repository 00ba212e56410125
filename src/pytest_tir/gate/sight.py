"""Whether the model sees images at all. Guessing alone can clear a low floor, and match a weak baseline."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pytest_tir.core.checks import Check
from pytest_tir.gate import statistics

BLIND_PASS_RATE = 0.01
# A lead over fixed guesses that is neither proven nor larger than this is no better than guessing.
_NO_BETTER = 0.05


@dataclass(frozen=True)
class Sight:
    read_word: bool
    guess_rates: Mapping[str, float] = field(default_factory=dict)  # of each subset's best fixed guess, if it read none


def sight_check(sight: Sight, scores: Mapping[str, Sequence[float]]) -> Check:
    """Takes each subset's scores. A model that read no word can still prove its sight on them."""
    if sight.read_word:
        return Check.of("sight", "overall", "pass", "sight: the model read a large word in a picture")
    subsets = [(sum(own), len(own), sight.guess_rates[name]) for name, own in scores.items()]
    total, n = sum(total for total, _, _ in subsets), sum(n for _, n, _ in subsets)
    guessed = sum(n * rate for _, n, rate in subsets) / n
    # A weak model may show its sight in one subset alone.
    level = BLIND_PASS_RATE / 2
    is_better = statistics.lucky_chance(total, n, guessed) <= level or any(
        statistics.lucky_chance(*subset) <= level / len(subsets) for subset in subsets
    )
    measured = f"sight: the model read no large word that we showed it, and its {total / n:.1%}"
    guesses = f"the {guessed:.1%} of fixed guesses"
    if is_better:
        return Check.of("sight", "overall", "pass", f"{measured} still shows more than {guesses} could")
    if total / n <= guessed + _NO_BETTER and not math.isclose(total, n):
        reason = f"{measured} is no better than {guesses}. Does the server pass images to it?"
        return Check.of("sight", "overall", "fail", reason)
    return Check.of("sight", "overall", "inconclusive", f"{measured} is on too few samples to tell from {guesses}")
