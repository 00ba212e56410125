"""The time to a verdict: pytest-tir, a bare client, EvalScope and Inspect AI, side by side on a loopback endpoint.

    python benchmarks/harness_cost.py [--only PART ...] [--other CHECKOUT] [--rounds N] [--file FILE] [--print]

It draws its data and installs each harness in an environment of its own, under .bench/ (9 GB). Each measurement is
appended to FILE, and only those that FILE lacks are made: delete it to start afresh. docs/speed.md has the method.
"""

import argparse
import json
import operator
import statistics
import sys
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from tabulate import tabulate

from cost_harnesses import HOME
from cost_measure import measure
from cost_parts import PARTS

RELATIONS = {"at least": operator.ge, "at most": operator.le, "above": operator.gt, "under": operator.lt}


def read(file):
    """The measurements by part and case."""
    runs = defaultdict(list)
    for line in file.read_text().splitlines():
        run = json.loads(line)
        runs[run.pop("part"), run.pop("case")].append(run)
    return runs


def measure_part(part, args):
    cases, runs, warmed = PARTS[part](args.other), read(args.file), set()
    # In turns, so that a machine whose speed drifts favours none.
    for round in range(args.rounds or 3):
        for case in cases:
            if not len(runs[part, case.name]) <= round < (args.rounds or case.rounds):
                continue
            if case.is_warmed and case.name not in warmed:
                measure(case.harness, case.data, asks=case.asks)
                warmed.add(case.name)
            figures = measure(case.harness, case.data, case.server, case.asks, case.is_cold)
            with args.file.open("a") as file:
                print(json.dumps({"part": part, "case": case.name} | figures), file=file)
            print(f"{part}, {case.name}: {figures['seconds']:.1f} s", file=sys.stderr, flush=True)


def targets(runs):
    """Each target's name, how to work out its figure, and its bound."""

    def median(part, case, key="seconds"):
        return statistics.median(run[key] for run in runs[part, case])

    def ratio(part, case, other):
        return lambda: median(part, case) / median(part, other)

    def to_ideal(part, case):
        return lambda: median(part, case) / median(part, case, "ideal")

    def gain_over(case):
        """Over the least time that its requests in flight allow, so that a busy machine can't flatter us."""
        return lambda: median("batching", case, "ideal") / median("batching", "default")

    def to_best_level(part):
        levels = [case for name, case in runs if name == part and case != "default"]
        return lambda: median(part, "default") / min(median(part, level) for level in levels)

    return [
        ("128 slots: times as fast as 16 in flight", gain_over("16 in flight"), "at least", 4),
        ("128 slots: times as fast as EvalScope", gain_over("EvalScope's default"), "at least", 8),
        ("128 slots: times as fast as Inspect AI", ratio("batching", "Inspect AI's default", "default"), "above", 1),
        ("4 slots: most in flight", lambda: max(run["in flight"] for run in runs["slots", "default"]), "at most", 48),
        ("4 slots: time against the best fixed level", to_best_level("slots"), "at most", 1.15),
        ("Rate limit: time against the best fixed level", to_best_level("limit"), "at most", 1.15),
        ("Slowdown: time against the best fixed level", to_best_level("slowdown"), "at most", 1.15),
        ("Long tail with a baseline: time against the ideal", to_ideal("tail", "with a baseline"), "at most", 1.15),
        ("Cold cache: time against the ideal", to_ideal("cold", "16 in flight"), "at most", 1.15),
        ("Cold cache: MB", lambda: median("cold", "16 in flight", "peak MB"), "under", 500),
        ("Instant replies: time against the bare client", ratio("instant", "default", "bare client"), "at most", 2.5),
        ("Instant replies: MB", lambda: median("instant", "default", "peak MB"), "under", 420),
        ("-n 16: time against the empty suite", ratio("instant", "-n 16", "empty suite"), "at most", 2.5),
        ("tir compare: seconds", lambda: median("saved", "tir compare"), "under", 4),
        ("0.4 s replies: time against the other version", ratio("versions", "this", "other"), "at most", 1.03),
    ]


def print_tables(runs):
    rows = []
    for (part, case), rounds in sorted(runs.items(), key=lambda item: list(PARTS).index(item[0][0])):
        each = " ".join(f"{run['seconds']:.1f}" for run in rounds)
        medians = {key: statistics.median(run[key] for run in rounds) for key in rounds[0]}
        rows.append({"part": part, "case": case, "rounds": each} | medians)
    print(tabulate(rows, "keys", "github", floatfmt=".1f"), end="\n\n")
    rows = []
    for name, figure, relation, bound in targets(runs):
        value, outcome = None, "not measured"
        with suppress(ValueError):  # the median of no runs
            value = figure()
            outcome = "met" if RELATIONS[relation](value, bound) else "MISSED"
        rows.append([name, f"{relation} {bound}", value, outcome])
    print(tabulate(rows, ["", "target", "measured", ""], "github", floatfmt=".2f"))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--other", type=Path, help="a checkout or wheel of another version, for the part `versions`")
    parser.add_argument("--rounds", type=int, help="for every case (default: 3, or 1 for those that mostly wait)")
    parser.add_argument("--file", type=Path, default=HOME / "measurements.jsonl")
    parser.add_argument("--print", action="store_true", help="measure nothing")
    args = parser.parse_args()
    HOME.mkdir(exist_ok=True)
    args.file.touch()
    for part in [] if args.print else args.only:
        measure_part(part, args)
    print_tables(read(args.file))


if __name__ == "__main__":
    main()
