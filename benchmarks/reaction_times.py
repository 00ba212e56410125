"""How long a user waits: for an error, for Ctrl-C, and for a run whose server is gone.

python benchmarks/reaction_times.py
"""

import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cost_data import draw_small
from cost_harnesses import HOME
from cost_measure import endpoint

TIR = [sys.executable, "-m", "pytest_tir"]
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def start(url, folder, *args):
    options = ["--model=m", f"--api-url={url}", f"--dataset={draw_small(HOME / 'small-1215', 1215)}", "--no-gate"]
    return subprocess.Popen([*TIR, "run", *options, f"--run-dir={folder}", *args], **QUIET)


def until_exit(run, code):
    started = time.perf_counter()
    assert run.wait() == code, run.returncode
    return time.perf_counter() - started


def wait_for_results(folder):
    while not (folder / "samples.jsonl").exists() or (folder / "samples.jsonl").read_bytes().count(b"\n") < 400:
        time.sleep(0.1)


def wrong_url(folder, *args):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        return until_exit(start(f"http://127.0.0.1:{closed.getsockname()[1]}", folder, *args), 4)


def interrupt(folder, *args):
    with endpoint(0.4, 0.8) as url:
        run = start(url, folder, *args)
        wait_for_results(folder)
        run.send_signal(signal.SIGINT)
        return until_exit(run, 2)


def server_gone(folder, *args):
    with endpoint(0.4, 0.8) as url:
        run = start(url, folder, *args)
        wait_for_results(folder)
    return until_exit(run, 2)


def main():
    # A background job starts with Ctrl-C ignored, and the runs would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    cases = [(case, mode) for case in (wrong_url, interrupt, server_gone) for mode in ([], ["-n16"])]
    for case, mode in cases:
        with tempfile.TemporaryDirectory() as folder:
            print(f"{case.__name__} {' '.join(mode)}: {case(Path(folder), *mode):.1f} s", flush=True)


if __name__ == "__main__":
    main()
