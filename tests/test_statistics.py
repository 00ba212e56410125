"""The statistics, against SciPy, against brute force, and in seeded simulations."""

import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pytest_tir.gate.calibration import calibrate
from pytest_tir.gate.early_stop import EarlyStop, turn_of
from pytest_tir.gate.statistics import detectable_drop, drop_p_value, interval, lowest_passing
from pytest_tir.gate.verdict import Gate, evaluate_gate, rows_of

SELECTED = {"a": list(range(100)), "b": list(range(100, 200))}
SIZES = {"a": 100, "b": 100}


@given(st.integers(0, 60), st.integers(1, 60))
def test_the_interval_is_wilsons(right, wrong):
    n = right + wrong
    expected = stats.binomtest(right, n).proportion_ci(method="wilson")
    assert interval(right / n, n) == pytest.approx(tuple(expected), abs=1e-9)


@given(st.integers(0, 30), st.integers(1, 30), st.floats(0.01, 0.99))
def test_a_part_fails_when_its_upper_bound_is_below_the_floor(right, wrong, floor):
    n = right + wrong
    assert (right / n < lowest_passing(floor, n, is_whole=False)) == (interval(right / n, n)[1] < floor)


def test_a_score_at_the_floor_passes():
    scores = dict.fromkeys(range(200), 0.1 + 0.2) | dict.fromkeys(range(100), 0.7 - 0.4)
    assert all(
        check.passed for check in evaluate_gate(Gate(SIZES, {"a": 0.3, "overall": 0.3}), SELECTED, scores, {})[1]
    )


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


def test_the_levels_stay_within_the_budget():
    levels = Gate(SIZES, has_baseline=True).levels(SELECTED)
    assert 0.025 <= levels["overall"] < sum(levels.values()) < 0.05


def stops_after(gate, arrivals):
    watcher = EarlyStop(gate, SELECTED)
    return next((n for n, (id, before, now) in enumerate(arrivals, 1) if watcher.add(id, now, (before, now))), None)


@pytest.mark.parametrize(
    "gate", [Gate(SIZES, has_baseline=True), Gate(SIZES, {"overall": 0.3})], ids=["baseline", "floor"]
)
def test_early_stopping_ignores_that_bad_replies_come_first(gate):
    rng = random.Random(0)
    for _ in range(15):
        good = [(id, float(rng.random() < 0.5), float(rng.random() < 0.5)) for id in sorted(range(200), key=turn_of)]
        assert stops_after(gate, sorted(good, key=lambda sample: sample[2])) is None
    assert stops_after(gate, [(id, before, 0.0) for id, before, _ in good]) < 60


def test_one_slow_reply_does_not_hold_up_early_stopping():
    arrivals = [(id, 1.0, 0.0) for id in sorted(range(200), key=turn_of)]
    assert stops_after(Gate(SIZES, has_baseline=True), arrivals[1:]) < 25


@pytest.mark.parametrize("accuracy", [0.1, 0.5, 0.98])
def test_an_equally_good_run_passes_calibrated_floors(accuracy):
    rng, failures = random.Random(0), 0
    for _ in range(300):
        first, second = ({id: float(rng.random() < accuracy) for id in range(200)} for _ in range(2))
        floors = {name: floor for name, (_, floor) in calibrate(rows_of(SELECTED), [first]).items()}
        failures += not all(check.passed for check in evaluate_gate(Gate(SIZES, floors), SELECTED, second, {})[1])
    assert failures <= 4


def test_identical_repeats_do_not_tighten_the_floors():
    run, other = ({id: float((id + shift) % 2) for id in range(200)} for shift in (0, 1))
    once, repeated, varied = (
        calibrate(rows_of(SELECTED), runs)["overall"][1] for runs in ([run], [run, run], [run, other])
    )
    assert 0.3 < once == repeated < varied < 0.5
