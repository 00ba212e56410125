"""How long extraction takes on a megabyte of repetition, as a looping model writes.

python benchmarks/looping_replies.py
"""

import time
from itertools import product

from pytest_tir.scoring.extract import extract
from pytest_tir.scoring.question import Question
from pytest_tir.scoring.registry import SCORERS

PROMPT = "Which way does the path lead?\nA. left\nB. right\nC. up\nD. down"
TURNS = [
    "again ",
    "1, ",
    "1",
    "\\boxed{",
    "\\boxed{1}",
    "**",
    "A",
    "(A) ",
    "<think>",
    "<answer>",
    "[",
    "(((",
    "\n",
    " ",
    "row 1 column ",
    "The answer is ",
    "Wait, the answer is B. ",
    "1 2 3\n",
    "| 1 | 2 |\n",
    "答案是",
    "twenty-",
    "- patch 4\n",
]


def seconds(kind, turn, counting):
    repeats = range(1_000_000 // len(turn))
    # A loop that counts its turns has no period that could be cut out.
    response = "".join(f"{turn}{n if counting and n % 50 == 0 else ''}" for n in repeats)
    started = time.process_time()
    extract(kind(Question(PROMPT, 9)), response)
    return time.process_time() - started


timings = {case: seconds(*case) for case in product(SCORERS, TURNS, (False, True))}
slowest = max(timings, key=timings.get)
print(f"Slowest of {len(timings)} cases: {timings[slowest]:.2f} s, for {slowest[0].name} and {slowest[1]!r}")
