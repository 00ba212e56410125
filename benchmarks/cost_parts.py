"""What harness_cost.py measures, part by part."""

import shutil
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from cost_data import draw_mixed, draw_photos, draw_small
from cost_harnesses import HOME, OUTPUT, bare_client, compare, empty_suite, evalscope, inspect, ours, resume
from cost_measure import measure


class Case(NamedTuple):
    name: str
    harness: Callable
    data: Path
    server: tuple = ()
    rounds: int = 3  # 1 where the time is nearly all waiting, or a peer is several times slower
    asks: bool = True
    is_cold: bool = False
    is_warmed: bool = False  # by an untimed run first


def small(count=1215):
    return draw_small(HOME / f"small-{count}", count)


def photos():
    return draw_photos(HOME / "photos")


def mixed():
    return draw_mixed(HOME / "mixed", photos())


def fixed(level, *args, **options):
    return ours(f"--concurrency={level}", *args, **options)


def after_a_run(harness_for, data, server):
    """A harness that needs the folder of an earlier run."""
    return lambda *args: harness_for(_saved_run(data, server))(*args)


@cache
def _saved_run(data, server):
    measure(fixed(256 if server[0] else 16), data, server)
    shutil.rmtree(saved := HOME / "saved" / data.name, ignore_errors=True)
    return shutil.move(OUTPUT, saved)


def batching(other):
    server = (2, "--slots=128")
    return [
        Case("default", ours(), small(), server),
        Case("Inspect AI's default", inspect(), small(), server, rounds=1),
        Case("16 in flight", fixed(16), small(), server, rounds=1),
        Case("EvalScope's default", evalscope(), small(), server, rounds=1),
    ]


def _against_fixed_levels(server, *levels):
    return lambda other: [
        Case("default", ours(), small(), server),
        *(Case(f"{level} in flight", fixed(level), small(), server, rounds=1) for level in levels),
    ]


def tail(other):
    server = (1.5, 1)
    with_baseline = after_a_run(lambda saved: fixed(64, f"--baseline={saved}"), small(), server)
    return [Case("with a baseline", with_baseline, small(), server)]


def cold(other):
    return [Case("16 in flight", fixed(16), mixed(), (0.4, 0.8), is_cold=True)]


def instant(other):
    return [
        Case("default", ours(), mixed(), is_warmed=True),
        Case("bare client", bare_client, mixed()),
        Case("-n 16", ours("-n16"), mixed()),
        Case("empty suite", empty_suite, mixed(), asks=False, is_warmed=True),
    ]


def saved(other):
    data, server = small(12150), (0, "--sentences=120", "--maths")
    return [
        Case("tir compare", after_a_run(compare, data, server), data, asks=False),
        Case("resume", after_a_run(resume, data, server), data, asks=False, rounds=1),
    ]


def versions(other):
    return [
        Case(name, fixed(16, other=version), photos(), (0.4, 0.8), is_warmed=True)
        for name, version in ({"this": None, "other": other} if other else {}).items()
    ]


def peers(other):
    return [
        Case("EvalScope, 16 in flight", evalscope("--eval-batch-size=16"), mixed(), rounds=1),
        Case("Inspect AI's default", inspect(), mixed(), rounds=1),
    ]


def scale(other):
    return [
        Case("1,215 small images", ours(), small(), is_warmed=True),
        Case("12,150 small images", ours(), small(12150), rounds=1, is_warmed=True),
        Case("128 slots, mixed files, cold", ours(), mixed(), (2, "--slots=128"), rounds=1, is_cold=True),
        Case("10 s replies, 50 tokens a second each", ours(), small(), (10, "--token-rate=50"), rounds=1),
    ]


PARTS = {
    "batching": batching,
    "slots": _against_fixed_levels((0.06, "--slots=4"), 16),
    "limit": _against_fixed_levels((0.4, 0.3, "--rate-limit=60"), 24, 32),
    "slowdown": _against_fixed_levels((0.3, 0.3, "--slots=48", "--slow-after=600"), 64, 128),
    "tail": tail,
    "cold": cold,
    "instant": instant,
    "saved": saved,
    "versions": versions,
    "peers": peers,
    "scale": scale,
}
