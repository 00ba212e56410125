"""Times one command against a fresh loopback endpoint."""

import json
import os
import resource
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import httpx
import psutil

from cost_harnesses import HERE, HOME, OUTPUT, project_for

CACHES = ("TIR_CACHE_DIR", "HF_HOME", "MODELSCOPE_CACHE", "EVALSCOPE_CACHE", "XDG_DATA_HOME", "XDG_CACHE_HOME")


@contextmanager
def endpoint(*args):
    """The URL of a cost_endpoint.py with these arguments."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, HERE / "cost_endpoint.py", str(port), *map(str, args)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def environment():
    caches = {name: str(HOME / "cache" / name) for name in CACHES}
    return os.environ | caches | {"HF_HUB_OFFLINE": "1", "NO_PROXY": "127.0.0.1", "PYTHONDONTWRITEBYTECODE": ""}


def measure(harness, data, server=(), asks=True, is_cold=False):
    """Exits unless the command succeeds and, if it `asks`, has asked for every sample."""
    shutil.rmtree(OUTPUT, ignore_errors=True)
    variables = environment()
    if is_cold:
        variables["TIR_CACHE_DIR"] = str(HOME / "cache/cold")
        shutil.rmtree(variables["TIR_CACHE_DIR"], ignore_errors=True)
    with endpoint(*server) as url, (HOME / "log.txt").open("w") as log:
        command = harness(url, data)
        os.sync()  # or the disk's work on one harness's output would slow the next
        figures = timed(command, stdout=log, stderr=log, env=variables, cwd=project_for(data))
        served = httpx.get(f"{url}/statistics", trust_env=False).json()
    samples = len(json.loads((data / "TIR-Bench.json").read_bytes()))
    if figures.pop("code") or (served["requests"] < samples if asks else served["requests"]):
        sys.exit(f"{command} failed, after {served['requests']} requests. See {log.name}.")
    return figures | {
        "ideal": max(served["latency"] / max(1, served["peak"]), served["longest"]),
        "written MB": sum(path.stat().st_size for path in OUTPUT.rglob("*") if path.is_file()) / 1e6,
        "in flight": served["peak"],
        "429s": served["throttled"],
    }


def timed(command, **options):
    load, processor_before, started, peak = os.getloadavg()[0], _processor_seconds(), time.perf_counter(), 0
    process = psutil.Popen(command, **options)
    while True:
        with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
            code = process.wait(0.1)
            break
        with suppress(psutil.Error):
            peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children(recursive=True)]))
    seconds, processor = time.perf_counter() - started, _processor_seconds() - processor_before
    return {"code": code, "seconds": seconds, "processor": processor, "peak MB": peak / 1e6, "load": load}


def _processor_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
