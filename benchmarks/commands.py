"""Times every command and interface once, on a small and a large input, against an endpoint that replies at once.

    python benchmarks/commands.py [WORD ...]

With words, only the rows whose name has one. It shares its data and its installation with harness_cost.py.
"""

import json
import os
import shlex
import shutil
import sys

from tabulate import tabulate

from cost_harnesses import HOME, our_programs
from cost_measure import endpoint, environment, timed
from cost_parts import mixed, small

WORK = HOME / "commands"
RUN = "tir run --model m --api-url {url} --no-gate --dataset {data} {limit}"
API = (
    "import pytest_tir; pytest_tir.run(*'{limit}'.split(), model='m', api_url='{url}', dataset='{data}', no_gate=True)"
)
CROP = ("--call", "crop", json.dumps({"left": 0, "top": 0, "right": 400, "bottom": 400}))
CODE = ("--call", "python", json.dumps({"code": "image_1.crop((0, 0, 400, 400)).show()"}))
LONG = ("--sentences=120", "--maths")

# A name, the command, and the endpoint's options. Rows may read the folders that earlier ones wrote.
ON_MIXED_FILES = [
    ("tir run, cold cache", f"{RUN} --run-dir base", ()),
    ("tir run", RUN, ()),
    ("pytest_tir.run", f'python -c "{API}"', ()),
    ("--baseline", f"{RUN} --baseline base", ()),
    ("--repeats 3", f"{RUN} --repeats 3", ()),
    # The prompts hold their answers, and a jigsaw's order that is in its prompt counts as an example.
    ("--judge-strategy llm, no jigsaw", f"{RUN} --judge-model j --judge-strategy llm -m 'not jigsaw'", ()),
    ("--max-pixels 1000000, first", f"{RUN} --max-pixels 1000000", ()),
    ("--max-pixels 1000000, again", f"{RUN} --max-pixels 1000000", ()),
    ("--tools image, one crop each", f"{RUN} --tools image", CROP),
    ("--tools python, one crop each", f"{RUN} --tools python", CODE),
    ("--collect-only", f"{RUN} --collect-only", ()),
    ("tir doctor", "tir doctor --model m --api-url {url}", ()),
]
ON_LONG_REPLIES = [
    ("tir run, two shards at once", f"for i in 1 2; do {RUN} --shard $i/2 --run-dir shard-$i & done; wait", LONG),
    ("tir merge", "tir merge shard-1 shard-2 --run-dir merged --no-gate", ()),
    ("tir score", "tir score merged --run-dir scored --no-gate", ()),
    ("tir compare", "tir compare merged scored", ()),
    ("tir history of two", "tir history merged scored -o history.html", ()),
    ("tir calibrate", "tir calibrate merged", ()),
    ("tir export", "tir export merged official.json", ()),
    ("tir score FILE", "tir score official.json --no-gate", ()),
    ("--resume with nothing to ask", f"{RUN} --shard 1/2 --resume shard-1", ()),
]


def time_rows(rows, data, limit):
    shutil.rmtree(WORK, ignore_errors=True)
    WORK.mkdir(parents=True)
    variables = environment() | {"TIR_CACHE_DIR": str(WORK / "cache"), "PATH": f"{our_programs()}:{os.environ['PATH']}"}
    for name, command, server in rows:
        if sys.argv[1:] and "--run-dir" not in command and not any(word in name for word in sys.argv[1:]):
            continue
        with endpoint(0, *server) as url, (WORK / "log.txt").open("w") as log:
            command = command.format(url=url, data=shlex.quote(str(data)), limit=limit)
            figures = timed(["sh", "-c", command], stdout=log, stderr=log, env=variables, cwd=WORK)
        # The endpoint is blind, which is the doctor's business to find.
        if figures["code"] and name != "tir doctor":
            sys.exit(f"{command} failed. See {log.name}.")
        print(f"{name}: {figures['seconds']:.1f} s", file=sys.stderr, flush=True)
        yield name, f"{figures['seconds']:.1f} s, {figures['peak MB']:,.0f} MB"


def print_table(rows, inputs):
    columns = [dict(time_rows(rows, data, limit)) for data, limit in inputs.values()]
    print(tabulate([[name, *(column[name] for column in columns)] for name in columns[0]], list(inputs), "github"))


if __name__ == "__main__":
    print_table(ON_MIXED_FILES, {"130 samples": (mixed(), "--limit 10"), "1,215 samples": (mixed(), "")})
    print_table(ON_LONG_REPLIES, {"1,215 samples": (small(), ""), "12,150 samples": (small(12150), "")})
