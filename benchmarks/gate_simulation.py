"""False alarms and power of our gate, and of two others, on simulated runs with TIR-Bench's subset sizes.

python benchmarks/gate_simulation.py [--runs 2000]
"""

import argparse
import math
import random
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import count, islice, product
from statistics import NormalDist, fmean

from tabulate import tabulate

from cost_data import SIZES
from pytest_tir.gate.calibration import calibrate
from pytest_tir.gate.early_stop import EarlyStop, turn_of
from pytest_tir.gate.verdict import Gate, evaluate_gate, rows_of

ACCURACY, IN_FLIGHT = 0.40, 16
_ids = count(1)
SELECTED = {name: list(islice(_ids, size)) for name, size in SIZES.items()}
ROWS = rows_of(SELECTED)
ORDER = sorted(ROWS["overall"], key=turn_of)
# The drop in each subset, and the subsets that give partial credit.
CASES = {
    "none": ({}, ()),
    "none, with partial credit": ({}, ("jigsaw", "spot_difference")),
    "3 points overall": (dict.fromkeys(SIZES, 0.03), ()),
    "20 points in maze": ({"maze": 0.20}, ()),
}


def draw_pairs(rng, changing, drops, with_partial_credit):
    """Noise loses as many samples as it gains. A drop loses more on top of that."""
    pairs = {}
    for name, ids in SELECTED.items():
        lost = changing / 2 + drops.get(name, 0)
        weights = [lost, changing / 2, ACCURACY - lost, 1 - ACCURACY - changing / 2]
        for id, pair in zip(ids, rng.choices([(1, 0), (0, 1), (1, 1), (0, 0)], weights, k=len(ids)), strict=True):
            worth = rng.randint(1, 16) / 16 if name in with_partial_credit else 1
            pairs[id] = worth * pair[0], worth * pair[1]
    return pairs


def fails_at_the_end(gate, pairs):
    checks = evaluate_gate(gate, SELECTED, {id: now for id, (_, now) in pairs.items()}, pairs)[1]
    return not all(check.passed for check in checks)


def requests_until_stopped(gate, pairs):
    """Among the requests in flight, the worst replies come first. None if the run goes to its end."""
    watcher = EarlyStop(gate, SELECTED)
    for start in range(0, len(ORDER), IN_FLIGHT):
        for id in sorted(ORDER[start : start + IN_FLIGHT], key=lambda id: pairs[id][1] - pairs[id][0]):
            if watcher.add(id, pairs[id][1], pairs[id]):
                return start + 2 * IN_FLIGHT
    return None


def fails_z_test(before, now, n):
    pooled = (before + now) / 2
    return before - now > NormalDist().inv_cdf(0.95) * math.sqrt(2 * pooled * (1 - pooled) / n)


def verdicts(pairs):
    calibrated = calibrate(ROWS, [{id: before for id, (before, _) in pairs.items()}])
    everything = Gate(SIZES, {name: floor for name, (_, floor) in calibrated.items()}, has_baseline=True)
    means = {name: [fmean(pairs[id][run] for id in ids) for run in (0, 1)] for name, ids in ROWS.items()}
    return {
        "--baseline": fails_at_the_end(Gate(SIZES, has_baseline=True), pairs),
        "with floors and --stop-early": fails_at_the_end(everything, pairs)
        or bool(requests_until_stopped(everything, pairs)),
        "unpaired z-test": any(fails_z_test(*means[name], len(ids)) for name, ids in ROWS.items()),
        "8-point tolerance": any(before - now > 0.08 for before, now in means.values()),
    }


def simulate(case, changing, runs):
    rng, failures = random.Random(f"{case} {changing}"), Counter()
    for _ in range(runs):
        failures.update(
            {name: int(failed) for name, failed in verdicts(draw_pairs(rng, changing, *CASES[case])).items()}
        )
    return {"drop": case, "changing": f"{changing:.0%}"} | {name: total / runs for name, total in failures.items()}


def garbage(runs):
    rng = random.Random(0)
    baselines = ({id: (float(rng.random() < ACCURACY), 0.0) for id in ORDER} for _ in range(runs))
    return sorted(requests_until_stopped(Gate(SIZES, has_baseline=True), pairs) for pairs in baselines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    runs = parser.parse_args().runs
    with ProcessPoolExecutor() as pool:
        rows = [pool.submit(simulate, *scenario, runs) for scenario in product(CASES, (0.02, 0.10, 0.30))]
        print(f"Runs that fail, of {runs:,} in each row\n")
        print(tabulate([row.result() for row in rows], "keys", "github", floatfmt=".1%"))
    sent = garbage(runs)
    print(f"\nRequests before --stop-early rejects garbage: median {sent[runs // 2]}, most {sent[-1]}")


if __name__ == "__main__":
    main()
