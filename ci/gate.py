"""The logic of the release workflows. Inputs come from the environment and never pass through a shell.

python ci/gate.py download   fetch the data
python ci/gate.py shard      run one shard into tir-shards/, resuming it while it is incomplete
python ci/gate.py merge      join the shards into tir-release/ and gate the whole
python ci/gate.py promote    make tir-release/ the baseline, if it is a full run that passed

TIR_MODEL, TIR_API_URL, TIR_API_KEY   the model
TIR_SHARD        I/N (default 1/1)
TIR_BASELINE     a folder that must exist (default: tir-baseline/, if there is one)
TIR_DATASET      as --dataset
TIR_THRESHOLDS   as --thresholds
TIR_OPTIONS      more options for `tir run`, quoted as in a shell
TIR_MAX_TIME     as --max-time, for all attempts at a shard together
TIR_ATTEMPTS     how often a shard is started (default 3), TIR_PAUSE seconds apart (default 60)
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

SHARDS, RELEASE, DEFAULT_BASELINE = Path("tir-shards"), Path("tir-release"), Path("tir-baseline")
INCOMPLETE, USAGE_ERROR = 2, 4


class Refused(Exception):
    pass


def setting(name, default=""):
    return os.environ.get(f"TIR_{name}", "").strip() or default


def options(*names):
    return [f"--{name.lower().replace('_', '-')}={setting(name)}" for name in names if setting(name)]


def tir(*args):
    return subprocess.call([sys.executable, "-m", "pytest_tir", *map(str, args)])


def summary(folder):
    return json.loads((folder / "run.json").read_bytes()) if (folder / "run.json").is_file() else None


def baseline_options():
    folder = Path(setting("BASELINE", DEFAULT_BASELINE))
    if summary(folder):
        return [f"--baseline={folder}"]
    if setting("BASELINE") or folder.exists():
        raise Refused(f"The baseline {str(folder)!r} is configured, but there is no run in it.")
    print("There is no baseline yet, so only the floors gate this run.", flush=True)
    return []


def download():
    return tir("download", *options("DATASET"))


def shard():
    part = setting("SHARD", "1/1")
    folder = SHARDS / part.replace("/", "-of-")
    command = ["run", f"--model={setting('MODEL')}", f"--shard={part}", *options("API_URL", "DATASET")]
    # A shard is not gated, but with the baseline at hand it refuses an unfit one before any request.
    command += [*baseline_options(), f"--junitxml={folder}/junit.xml"]
    pause, end = float(setting("PAUSE", "60")), time.monotonic() + max_seconds()

    def attempt(place):
        cap = [f"--max-time={max(1, end - time.monotonic()):.0f}"] if setting("MAX_TIME") else []
        return tir(*command, *cap, *shlex.split(setting("OPTIONS")), f"{place}={folder}")

    # The first attempt never resumes: replies from an earlier workflow run may come from other weights.
    code = attempt("--run-dir")
    has_started = code != USAGE_ERROR
    for _ in range(int(setting("ATTEMPTS", "3")) - 1):
        # Below 0 it was killed. Once it has started, a usage error means that the server is not back yet.
        is_unfinished = has_started and (code < 0 or code in (INCOMPLETE, USAGE_ERROR))
        if not is_unfinished or not may_resume(folder) or time.monotonic() + pause >= end:
            break
        time.sleep(pause)
        code = attempt("--resume" if summary(folder) else "--run-dir")
    return INCOMPLETE if code < 0 or (has_started and code == USAGE_ERROR) else code


def max_seconds():
    if not setting("MAX_TIME"):
        return float("inf")
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?)([smh]?)", setting("MAX_TIME"))):
        raise Refused(f"TIR_MAX_TIME must be a time such as 90, 160m or 3h, not {setting('MAX_TIME')!r}.")
    return float(match[1]) * {"m": 60, "h": 3600}.get(match[2], 1)


def may_resume(folder):
    """An inconclusive run exits 2 as well, but has all its replies. Nor may a resume get round the user's cap."""
    run = summary(folder) or {}
    is_capped = any(reason.startswith(("--token-budget", "--max-time")) for reason in run.get("reasons", []))
    return run.get("verdict") != "inconclusive" and not is_capped


def merge():
    gate = [*baseline_options(), *options("THRESHOLDS", "DATASET")]
    gate += [option for option in shlex.split(setting("OPTIONS")) if option == "--allow-different-settings"]
    if not (shards := sorted(path.parent for path in SHARDS.glob("*/run.json"))):
        print("verdict: incomplete. No shard has run.")
        return INCOMPLETE
    code = tir("merge", *shards, f"--run-dir={RELEASE}", f"--junitxml={RELEASE}/junit.xml", *gate)
    if code == INCOMPLETE and (summary(RELEASE) or {}).get("verdict") == "inconclusive":
        print(
            "Don't start this workflow again as it is: trying until it passes lets a worse model through. "
            "Settle this run as said above, and for the next release put --repeats in TIR_OPTIONS."
        )
    return code


def promote():
    run = summary(RELEASE)
    if not run or run["verdict"] != "pass" or run["partial"]:
        raise Refused(f"Only a full run that passed can become the baseline, and {RELEASE} holds none.")
    folder = Path(setting("BASELINE", DEFAULT_BASELINE))
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("samples.jsonl", "run.json"):
        shutil.copyfile(RELEASE / name, folder / name)
    print(f"Commit {folder} to pin it as the baseline.")
    return 0


def main(args):
    steps = {step.__name__: step for step in (download, shard, merge, promote)}
    try:
        if len(args) != 1 or args[0] not in steps:
            raise Refused(__doc__)
        return steps[args[0]]()
    except (Refused, ValueError, OSError) as error:
        print(f"ERROR: {error}", file=sys.stderr)
        return USAGE_ERROR


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
