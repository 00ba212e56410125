"""How often the rules read the same answer from real responses as their source's extractor did.

    python benchmarks/extraction.py RESPONSES.jsonl [--check] [--show]

Rows have `kind`, `prompt`, `response` and `label`, which is null where the response gives no answer.
"""

import argparse
import hashlib
import json
import re
import sys
from decimal import Decimal, InvalidOperation
from pathlib import Path
from statistics import fmean

from tabulate import tabulate

from pytest_tir.scoring.extract import extract
from pytest_tir.scoring.question import Question
from pytest_tir.scoring.scorers.choice import Choice, Choices
from pytest_tir.scoring.scorers.number import Number
from pytest_tir.scoring.scorers.pair import Pair

SCORERS = {"choice": Choice, "multi_choice": Choices, "integer": Number, "decimal": Number, "pair": Pair}
WRONG_LABELS = Path(__file__).with_name("wrong_labels.tsv")
TARGETS = {"with a label": 0.97, "with no marker": 0.93, "without a label": 0.9, "sure, without listed labels": 0.995}


def row_key(row):
    return hashlib.sha256((row["prompt"] + row["response"]).encode(errors="replace")).hexdigest()[:12]


def same(answer, label):
    if answer is None or label is None:
        return answer == label
    try:
        return Decimal(answer) == Decimal(label)
    except InvalidOperation:
        parts = [re.findall(r"\d+", text) or sorted(re.findall("[A-Z]", text)) for text in (answer, label)]
        return parts[0] == parts[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("responses", type=Path)
    parser.add_argument("--show", action="store_true", help="print the disagreements")
    parser.add_argument("--check", action="store_true", help="fail if a target is missed")
    args = parser.parse_args()
    wrong = {line.split("\t")[0] for line in WRONG_LABELS.read_text().splitlines() if not line.startswith("#")}
    groups = {}
    for row in map(json.loads, args.responses.read_bytes().splitlines()):
        found = extract(SCORERS[row["kind"]](Question(row["prompt"])), row["response"])
        agrees, has_label = same(found.answer, row["label"]), row["label"] is not None
        belongs = {
            "with a label": has_label,
            "with no marker": has_label and found.strategy != "stated",
            "without a label": not has_label,
            "sure": found.sure,
            "sure, without listed labels": found.sure and row_key(row) not in wrong,
        }
        for name in filter(belongs.get, belongs):
            groups.setdefault(name, []).append(agrees)
        if args.show and not agrees and row_key(row) not in wrong:
            print(f"{row_key(row)} {row['kind']}: label {row['label']}, read {found}\n    {row['response'][-300:]!r}")
    table = [(name, len(agreed), sum(agreed), fmean(agreed)) for name, agreed in groups.items()]
    print(tabulate(table, headers=["responses", "rows", "agreed", "share"], tablefmt="github", floatfmt=".1%"))
    missed = [name for name, _, _, share in table if share < TARGETS.get(name, 0)]
    if args.check and missed:
        sys.exit(f"Below the target: {', '.join(f'{name} ({TARGETS[name]:.1%})' for name in missed)}.")


if __name__ == "__main__":
    main()
