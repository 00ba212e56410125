"""Several runs at once: declines, samples that stayed broken, and runs that are not comparable."""

import random

from made_runs import made_result, made_summary
from pytest_tir.gate.history import Pairing, PastRun, history_of
from pytest_tir.report.history import conclusion, history_lines, history_markdown, notes, tables


def history(*runs, apart=(), names=None):
    """Each run is a list of scores. The runs at the places in `apart` are comparable with no other."""
    past = []
    for place, scores in enumerate(runs):
        results = {id: [made_result(id, score, task=("maze", "ocr")[id % 2])] for id, score in enumerate(scores)}
        name = names[place] if names else f"v{place + 1}"
        past.append(PastRun(name, made_summary(results, name), dict(enumerate(scores))))

    def pairing(earlier, later):
        if earlier in apart or later in apart:
            return Pairing({}, ["It has other settings."])
        return Pairing(dict(enumerate(zip(runs[earlier], runs[later], strict=False))))

    return history_of(past, pairing)


def test_five_drops_of_a_point_add_up_to_a_decline():
    # Each time 12 of 1,200 break, while 40 others lose and 40 gain, as with a model that samples.
    runs = [[0] * (12 * n) + [1] * (400 - 12 * n) + [n % 2] * 40 + [1 - n % 2] * 40 + [0] * 720 for n in range(6)]
    found = history(*runs)
    assert tables(found)["Change against the run before"][-1] == ["overall", *["-1.0"] * 5]
    assert tables(found)["Change against the first run, v1"][-1][-2:] == ["decline -4.0", "decline -5.0"]
    assert conclusion(found).startswith(
        "From v1 to v6, overall changed by -5.0 points (95% interval -6.9 to -3.1): a decl"
    )


def test_equal_models_are_seldom_called_a_decline():
    generator, declines = random.Random(0), 0
    for _ in range(200):
        found = history(*([int(generator.random() < 0.4) for _ in range(100)] for _ in range(2)))
        declines += any(change.is_decline for change in found.points[1].against_first.changes.values())
    assert declines <= 10


def test_only_samples_that_never_recovered_are_broken_since_the_run_that_broke_them():
    by_sample = [
        (1, 0, 0, 0),
        (1, 0, 1, 1),
        (0, 1, 0, 0),
        (1, 0, 1, 0),
        (0, 0, 0, 0),
        (1, 0.9, 0.8, 0.8),
        (1, 0.4, 0.2, 0),
    ]
    assert history(*zip(*by_sample, strict=True)).broken == {1: ["maze-0", "maze-6"], 2: ["maze-2"], 3: ["ocr-3"]}


def test_a_run_that_is_not_comparable_is_marked_and_stepped_over():
    found = history([1, 1, 1], [0, 0, 0], [1, 0, 1], [0, 0, 0], apart=(1, 3))
    assert tables(found)["Change against the run before"][-1] == [
        "overall",
        "not comparable",
        "-33.3",
        "not comparable",
    ]
    assert list(notes(found))[:2] == [
        "v2 is not comparable with v1: It has other settings.",
        "The run before v3 is v1: the nearest that is comparable.",
    ]
    assert found.broken == {2: ["ocr-1"]}
    assert conclusion(history([1], [0], apart=(0,))) == "No run can be compared with v1."


def test_a_runs_name_stays_text():
    found = history([1], [0], [0], names=["<b>|x", "\x1b[2J\n::a", "@team"])
    assert not any(sign in "\n".join(history_lines(found)) for sign in ("\x1b", "\n::"))
    assert not any(sign in "".join(history_markdown(found).split("`")[::2]) for sign in "<@\x1b")
