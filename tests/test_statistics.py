"""The statistics, against SciPy, against brute force, and in seeded simulations."""

import itertools
import math
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from pytest_tir.gate import looks
from pytest_tir.gate.paired import Pair, Pairs
from pytest_tir.gate.statistics import (
    detectable_drop,
    drop_p_value,
    interval,
    lowest_change,
    lucky_chance,
    whole_bounds,
)

BUDGET = looks.Budget(first=0.03, later=0.01)


@given(st.integers(0, 60), st.integers(1, 60))
def test_the_interval_is_wilsons(right, wrong):
    n = right + wrong
    expected = stats.binomtest(right, n).proportion_ci(method="wilson")
    assert interval(right / n, n) == pytest.approx(tuple(expected), abs=1e-9)


@given(st.integers(1, 200), st.integers(0, 200))
def test_with_whole_scores_the_test_is_mcnemars(lost, gained):
    expected = stats.binomtest(gained, lost + gained, alternative="less").pvalue
    assert drop_p_value([-1] * lost + [1] * gained + [0] * 9) == pytest.approx(expected)


@given(st.lists(st.integers(-20, 20), min_size=1, max_size=10))
def test_with_partial_credit_it_counts_every_sign_flip(twentieths):
    sums = [sum(flipped) for flipped in itertools.product(*((value, -value) for value in twentieths))]
    assert drop_p_value([value / 20 for value in twentieths]) == pytest.approx(
        sum(s <= sum(twentieths) for s in sums) / len(sums)
    )


def test_many_small_drops_are_caught():
    assert drop_p_value([-0.05] * 60) < 1e-6 < 0.4 < drop_p_value([-0.05, 0.05] * 30)


def test_a_drop_within_the_tolerance_passes():
    changes = [-1] * 30 + [0] * 970
    assert drop_p_value(changes) < drop_p_value(changes, 0.01) < 0.001 < 0.5 < drop_p_value(changes, 0.03)


def test_the_detectable_drop_is_caught_about_four_times_in_five():
    rng, noise = random.Random(0), [1, -1] * 50 + [0] * 900
    drop = detectable_drop(noise, 0.03, 0)
    runs = ([rng.choice((1, -1)) for _ in range(100)] + [-1] * round(1000 * drop) + [0] * 860 for _ in range(400))
    assert 0.72 < sum(drop_p_value(changes) <= 0.03 for changes in runs) / 400 < 0.92


@pytest.mark.parametrize(
    ("right", "n", "size"), [(0, 1, 110), (1, 1, 50), (0, 50, 120), (42, 99, 100), (9, 20, 60), (300, 700, 1215)]
)
def test_the_bounds_of_a_part_are_the_hypergeometric_ones(right, n, size):
    whole = np.arange(size + 1)
    low = whole[stats.hypergeom.sf(right - 1, size, whole, n) > 0.05].min()
    high = whole[stats.hypergeom.cdf(right, size, whole, n) > 0.025].max()
    assert whole_bounds(right, n, size, 0.05, 0.025) == pytest.approx((low / size, high / size))


def test_partial_credit_lies_between_the_whole_scores_around_it():
    below, between, above = (whole_bounds(total, 20, 1000, 0.05, 0.05) for total in (8, 8.5, 9))
    assert all(below[end] < between[end] < above[end] for end in (0, 1))


@given(st.integers(0, 40), st.integers(0, 40), st.floats(0.01, 0.99))
def test_the_chance_of_lucky_guesses_is_binomial(right, wrong, rate):
    assert lucky_chance(right, right + wrong, rate) == pytest.approx(stats.binom.sf(right - 1, right + wrong, rate))


@pytest.mark.parametrize(("lost", "gained", "n"), [(200, 164, 1215), (4, 0, 10), (0, 0, 52), (3, 9, 100), (0, 5, 30)])
def test_with_whole_scores_the_lowest_change_is_tangos_bound(lost, gained, n):
    def excess(change):
        """Tango (1998), with the share of losses that is likeliest under this true change."""
        b = -gained - lost + (2 * n - gained + lost) * change
        losses = (math.sqrt(b**2 + 8 * n * lost * change * (1 - change)) - b) / (4 * n)
        score = (gained - lost - n * change - 0.5) / math.sqrt(n * (2 * losses + change * (1 - change)))
        return score - stats.norm.isf(0.05)

    expected = optimize.brentq(excess, -0.999, (gained - lost) / n - 1e-6)
    changes = [-1] * lost + [1] * gained + [0] * (n - lost - gained)
    assert lowest_change(changes, 0.05) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("n", "margin"), [(10, 0.2), (16, 0.2), (30, 0.2), (60, 0.05), (100, 0.05)])
@pytest.mark.parametrize("gains", [0, 0.02, 0.15])
def test_a_drop_of_the_margin_is_ruled_out_at_most_one_time_in_twenty(n, margin, gains):
    """Summed exactly over the outcomes, at the level that a run of one round has."""
    chance, level = 0, 0.04
    for gained in range(n // 3 + 1 if gains else 1):
        for lost in range(n - gained + 1):
            if lowest_change([-1] * lost + [1] * gained + [0] * (n - lost - gained), level) < -margin:
                break
            shares = [gains + margin, gains, 1 - 2 * gains - margin]
            chance += stats.multinomial.pmf([lost, gained, n - lost - gained], n, shares)
    assert chance <= 0.05


@pytest.mark.parametrize("limits", [[4], [1, 4], [2, 1, 3, 4]])
@pytest.mark.parametrize("averaging", [0.5, 1])
def test_all_looks_together_spend_their_rate(limits, averaging):
    rounds = np.arange(1, 5)
    variances = 1 - averaging + averaging / rounds
    correlations = np.minimum.outer(variances, variances) / np.sqrt(np.outer(variances, variances))
    bars = [stats.norm.isf(looks.level_at(look, limits, BUDGET, averaging)) for look in range(1, 5)]
    crossed = 1 - stats.multivariate_normal(cov=correlations, seed=0).cdf(bars)
    added = {1: 0, 2: 3 / 4, 4: 15 / 16}[len(limits)]
    assert crossed == pytest.approx(0.03 + 0.01 * added, rel=0.01)


def test_a_later_command_changes_no_earlier_look():
    assert looks.level_at(1, [1], BUDGET, 0.5) == looks.level_at(1, [1, 8], BUDGET, 0.5) == 0.03
    assert looks.level_at(3, [4], BUDGET, 0.5) == looks.level_at(3, [4, 1, 9], BUDGET, 0.5)


def p_value(before, now):
    return Pairs(list(map(Pair.of, before, now))).p_value(0)


@pytest.mark.parametrize("accuracy", [0.1, 0.9])
def test_one_round_against_many_repeats_raises_no_more_alarms(accuracy):
    rng = random.Random(0)

    def run(repeats):
        return [[float(rng.random() < accuracy) for _ in range(repeats)] for _ in range(20)]

    assert sum(p_value(run(8), run(1)) <= 0.03 for _ in range(600)) / 600 <= 0.04


def test_identical_repeats_are_no_further_evidence():
    once, often = (p_value([[1] * repeats] * 3, [[0] * repeats] * 3) for repeats in (1, 8))
    assert once == often == p_value([[1] * 8] * 3, [[0]] * 3) == pytest.approx(1 / 8)
