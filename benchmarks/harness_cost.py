"""What the harness itself costs: pytest-tir, a bare client and EvalScope, side by side on a loopback endpoint.

    python benchmarks/harness_cost.py [--repeats 3] [--only instant,slow,scale,wide,tokens] [--without-evalscope]

It draws its data, and installs this checkout and EvalScope each in an environment of its own, under .bench/ (6 GB).
"""

import argparse
import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import httpx
import psutil
from tabulate import tabulate

from cost_data import draw_photos, draw_small

HERE = Path(__file__).resolve().parent
HOME = HERE.parent / ".bench"
OUTPUT = HOME / "output"
EVALSCOPE = "evalscope==1.16.0"


@contextmanager
def endpoint(*pace):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, HERE / "cost_endpoint.py", str(port), *map(str, pace)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


@cache
def installed(name, requirement):
    """The folder of programs, as a user gets them: with bytecode, and without our development plugins."""
    if not (HOME / name).exists():
        subprocess.run([sys.executable, "-m", "venv", HOME / name], check=True)
    subprocess.run([HOME / name / "bin/pip", "install", "--quiet", requirement], check=True)
    return HOME / name / "bin"


def project_for(data):
    """One for each data set, because pytest's cache keeps the id of every case that it has seen."""
    project = HOME / "projects" / data.name
    project.mkdir(parents=True, exist_ok=True)
    (project / "pytest.ini").touch()
    return project


def ours(*args):
    def command(url, data):
        programs = installed("pytest-tir", HERE.parent)
        subprocess.run([programs / "tir", "init", project_for(data)], check=True, capture_output=True)
        options = ["--model=m", f"--api-url={url}", f"--dataset={data}", f"--thresholds={HOME}/thresholds.yaml"]
        return [programs / "pytest", *options, f"--run-dir={OUTPUT}", f"--junitxml={OUTPUT}/junit.xml", *args]

    return command


def bare(url, data):
    return [sys.executable, HERE / "cost_bare_client.py", url, data]


def evalscope(url, data):
    options = {
        "model": "m",
        "api-url": url,
        "api-key": "none",
        "eval-type": "openai_api",
        "datasets": "tir_bench",
        "dataset-args": json.dumps({"tir_bench": {"local_path": str(data)}}),
        "dataset-dir": HOME / "cache/evalscope",
        "eval-batch-size": 16,
        "work-dir": OUTPUT,
    }
    return [
        installed("evalscope", EVALSCOPE) / "evalscope",
        "eval",
        *(f"--{name}={value}" for name, value in options.items()),
    ]


def measure(harness, data, *pace):
    shutil.rmtree(OUTPUT, ignore_errors=True)
    os.sync()  # or the disk's work on one harness's output would slow the next
    caches = {
        name: str(HOME / "cache" / name) for name in ("TIR_CACHE_DIR", "HF_HOME", "MODELSCOPE_CACHE", "EVALSCOPE_CACHE")
    }
    environment = os.environ | caches | {"HF_HUB_OFFLINE": "1", "NO_PROXY": "127.0.0.1", "PYTHONDONTWRITEBYTECODE": ""}
    with endpoint(*pace) as url, (HOME / "log.txt").open("w") as log:
        command, peak = harness(url, data), 0
        started = time.perf_counter()
        process = psutil.Popen(command, stdout=log, stderr=log, env=environment, cwd=project_for(data))
        while True:
            with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                code = process.wait(0.1)
                break
            with suppress(psutil.Error):
                peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children(recursive=True)]))
        seconds = time.perf_counter() - started
        served = httpx.get(f"{url}/statistics", trust_env=False).json()
    if code or served["requests"] < len(json.loads((data / "TIR-Bench.json").read_bytes())):
        sys.exit(f"{command} exited with {code} after {served['requests']} requests. See {log.name}.")
    return {
        "seconds": seconds,
        "ideal seconds": served["latency"] / max(16, served["peak"]),
        "peak MB": peak / 1e6,
        "written MB": sum(path.stat().st_size for path in OUTPUT.rglob("*") if path.is_file()) / 1e6,
        "in flight": served["peak"],
        "streamed tokens": served["tokens"],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default="instant,slow,scale,wide,tokens")
    parser.add_argument("--without-evalscope", action="store_true")
    args = parser.parse_args()
    photos = draw_photos(HOME / "photos")
    (HOME / "thresholds.yaml").write_text("overall: 0.1\n")
    pool = {"--concurrency 16": ours("--concurrency=16")}
    everyone = (
        pool
        | {"-n 16": ours("-n16"), "bare client": bare}
        | ({} if args.without_evalscope else {"EvalScope": evalscope})
    )
    small = [draw_small(HOME / f"small-{count}", count) for count in (1215, 12150)]
    scenarios = {
        "instant": [(name, harness, photos, 0, 0) for name, harness in everyone.items()],
        "slow": [(name, harness, photos, 0.4, 0.8) for name, harness in everyone.items()],
        "scale": [(f"--concurrency 16, {data.name}", ours(), data, 0, 0) for data in small],
        "wide": [("--concurrency 256", ours("--concurrency=256"), photos, 4, 0)],
        "tokens": [("--concurrency 256", ours("--concurrency=256"), photos, 10, 0, 50)],
    }
    rows, warmed = [], set()
    for scenario in args.only.split(","):
        entries = scenarios[scenario]
        for name, harness, data, *_ in entries:
            if (name, data) not in warmed:
                measure(harness, data, 0, 0)
                warmed.add((name, data))
        # In turns, so that a machine whose speed drifts favours none.
        rounds = [[measure(*entry[1:]) for entry in entries] for _ in range(args.repeats)]
        for (name, *_), *runs in zip(entries, *rounds, strict=True):
            medians = {key: statistics.median(run[key] for run in runs) for key in runs[0]}
            rows.append({"replies": scenario, "harness": name} | medians)
            print(scenario, name, [round(run["seconds"], 1) for run in runs], file=sys.stderr, flush=True)
    size = sum(path.stat().st_size for path in photos.glob("data/*/*"))
    print(f"{size / 1e9:.2f} GB of images, {os.cpu_count()} cores, medians of {args.repeats}\n")
    print(tabulate(rows, "keys", "github", floatfmt=".1f"))


if __name__ == "__main__":
    main()
