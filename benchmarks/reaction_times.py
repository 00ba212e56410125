"""How long a user waits: for an error, for Ctrl-C, for a run whose server is gone, and for a large report.

python benchmarks/reaction_times.py
"""

import json
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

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


def open_report(folder):
    """1,215 responses of 20,000 characters, beside a baseline's."""
    records = json.loads((HOME / "small-1215/TIR-Bench.json").read_bytes())
    response = "I follow the <b>wall</b> to the next corner. " * 450 + "\nAnswer: A"
    (folder / "saved.json").write_text(json.dumps([record | {"model_response": response} for record in records]))
    score = [*TIR, "score", folder / "saved.json"]
    subprocess.run([*score, "--no-gate", f"--run-dir={folder}/base"], check=True, **QUIET)
    subprocess.run([*score, f"--baseline={folder}/base", f"--run-dir={folder}/new"], check=True, **QUIET)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(offline=True)
        started = time.perf_counter()
        page.goto((folder / "new/report.html").as_uri())
        page.wait_for_selector("article")
        return time.perf_counter() - started


def main():
    cases = [(case, mode) for case in (wrong_url, interrupt, server_gone) for mode in ([], ["-n16"])]
    for case, mode in [*cases, (open_report, [])]:
        with tempfile.TemporaryDirectory() as folder:
            print(f"{case.__name__} {' '.join(mode)}: {case(Path(folder), *mode):.1f} s", flush=True)


if __name__ == "__main__":
    main()
