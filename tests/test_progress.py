"""The progress line."""

from functools import partial

import pytest

from pytest_tir.report.progress import Progress, Standing


def lines_at(*moments, length_ratio=1.0):
    """Each moment is the time, and the trials that wait then. 64 more are under way."""
    lines, now = [], 0
    progress = Progress(lines.append, lambda: now)
    for now, waiting in moments:  # noqa: B007
        progress.show(partial(Standing, [], waiting, 0 if waiting is None else 64, 64, 1, 0, length_ratio))
    return lines


@pytest.mark.parametrize(("waiting", "left"), [(136, "20 s"), (2936, "5 min"), (71936, "2.0 h")])
def test_the_line_shows_the_level_and_the_time_left(waiting, left):
    [line] = lines_at((0, None), (3, waiting + 50), (8, waiting))
    assert f", about {left} left; concurrency 64; waiting for 64 of the replies" in line


def test_there_is_no_estimate_before_the_first_reply():
    assert "left" not in lines_at((0, 1000), (8, 1000))[0]


def test_the_estimate_follows_the_latest_pace():
    assert "about 10 s left" in lines_at((0, 1000), (8, 999), (38, 936), (68, 186))[-1]


def test_the_estimate_allows_for_shorter_samples_to_come():
    assert "about 16 s left" in lines_at((0, 1080), (8, 1000), length_ratio=0.1)[0]


def test_a_new_round_starts_the_estimate_afresh():
    assert ["left" in line for line in lines_at((0, 100), (8, 0), (38, 900), (68, 600))] == [True, False, True]


def test_the_estimate_allows_for_a_level_that_has_risen():
    lines, now = [], 0
    progress = Progress(lines.append, lambda: now)
    progress.show(lambda: Standing([], 1128, 16, 16, 0, 0))
    now = 8
    progress.show(lambda: Standing([], 1000, 64, 64, 1, 0))
    assert "about 53 s left" in lines[0]
