"""How often the rules read the same answer from real responses as their source's extractor did.

    python benchmarks/extraction.py RESPONSES.jsonl [--check] [--show development]

Rows have `kind`, `prompt`, `response` and `label`. Even rows (from 0) are the development half.
"""

import argparse
import hashlib
import json
import sys
from collections import Counter
from decimal import Decimal, InvalidOperation
from pathlib import Path

from tabulate import tabulate

from pytest_tir.scoring.extract import extract
from pytest_tir.scoring.question import Question
from pytest_tir.scoring.scorers.choice import Choice, Choices
from pytest_tir.scoring.scorers.number import Number
from pytest_tir.scoring.scorers.pair import Pair

SCORERS = {"choice": Choice, "multi_choice": Choices, "integer": Number, "decimal": Number, "pair": Pair}
WRONG_LABELS = Path(__file__).with_name("wrong_labels.tsv")


def row_key(row):
    return hashlib.sha256((row["prompt"] + row["response"]).encode(errors="replace")).hexdigest()[:12]


def same(answer, label):
    try:
        return Decimal(answer) == Decimal(label)
    except InvalidOperation:
        return sorted(answer) == sorted(label.replace(",", "").replace(" ", "")) or answer == label


def outcome(row, answer):
    if row["label"] is None:
        return "abstained" if answer is None else "invented"
    return "missed" if answer is None else "agreed" if same(answer, row["label"]) else "differed"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("responses", type=Path)
    parser.add_argument("--show", choices=["development", "held-out"], help="print that half's disagreements")
    parser.add_argument("--check", action="store_true", help="fail if either half misses a target")
    args = parser.parse_args()
    wrong = {line.split("\t")[0] for line in WRONG_LABELS.read_text().splitlines() if not line.startswith("#")}
    counts = {half: Counter() for half in ("development", "held-out", "all")}
    with args.responses.open(encoding="utf-8") as lines:
        for number, row in enumerate(map(json.loads, lines)):
            half = "held-out" if number % 2 else "development"
            found = extract(SCORERS[row["kind"]](Question(row["prompt"])), row["response"])
            result = outcome(row, found.answer)
            listed = row_key(row) in wrong
            for tally in (counts[half], counts["all"]):
                tally.update([result, *([f"listed {result}"] if listed else [])])
            if half == args.show and result not in ("agreed", "abstained") and not listed:
                print(f"{row_key(row)} row {number} {row['kind']} {result}: label {row['label']}, read {found}")
                print(f"    {row['response'][-300:]!r}")
    table = [{"half": half} | figures(tally) for half, tally in counts.items()]
    print(tabulate(table, headers="keys", tablefmt="github", floatfmt=".1%"))
    if args.check and not all(map(meets_targets, table)):
        sys.exit("The targets are: 96% agreed, at most 2% different without listed labels, and 90% no answer.")


def figures(tally):
    labelled = tally["agreed"] + tally["differed"] + tally["missed"]
    listed = tally["listed agreed"] + tally["listed differed"] + tally["listed missed"]
    unlabelled = tally["abstained"] + tally["invented"]
    return {
        "with a label": labelled,
        "agreed": tally["agreed"] / labelled,
        "different": tally["differed"] / labelled,
        "without listed labels": (tally["differed"] - tally["listed differed"]) / (labelled - listed),
        "without a label": unlabelled,
        "no answer": tally["abstained"] / max(1, unlabelled),
    }


def meets_targets(row):
    return row["agreed"] >= 0.96 and row["without listed labels"] <= 0.02 and row["no answer"] >= 0.90


if __name__ == "__main__":
    main()
