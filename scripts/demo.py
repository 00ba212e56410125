"""Serves SmolVLM-256M on this machine, gates it on the demo data, and stops the server. Run it with `make demo`."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

ROOT = Path(__file__).resolve().parents[1]
HOME = ROOT / ".demo"
MODEL = "SmolVLM-256M-Instruct"


def download(name):
    folder = HOME / name
    if not folder.is_dir():
        partial = HOME / f"{name}.partial"
        snapshot_download(f"HuggingFaceTB/{name}", local_dir=partial, ignore_patterns=["onnx/*"])
        # Splitting each image into tiles makes a sample fifteen times slower on a processor.
        settings = partial / "preprocessor_config.json"
        settings.write_text(json.dumps(json.loads(settings.read_text()) | {"do_image_splitting": False}))
        shutil.move(partial, folder)


@contextmanager
def serve(name):
    """Yields the base URL once the server is up."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [HOME / "venv/bin/transformers", "serve", name, "--host", "127.0.0.1", "--port", str(port)]
    command += ["--device", "cpu", "--dtype", "float32"]
    log = HOME / "server.log"
    with log.open("w") as output, subprocess.Popen(command, cwd=HOME, stdout=output, stderr=output) as server:
        try:
            deadline = time.monotonic() + 600
            while not is_up(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"The server did not start:\n{log.read_text()[-3000:]}")
                time.sleep(1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def is_up(port):
    with suppress(httpx.TransportError):
        return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
    return False


def main():
    try:
        download(MODEL)
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        print(f"{'!' * 79}\nTHE DEMO DID NOT RUN: the download of {MODEL} was refused.\n{error}\n{'!' * 79}")
        return 0 if os.environ.get("TIR_DEMO_MAY_SKIP") else 1
    print(f"Starting {MODEL}", flush=True)
    with serve(MODEL) as url:
        # A model this small can loop, and on a processor 32,768 tokens of that take an hour.
        options = ["--model", MODEL, "--api-url", url, "--dataset", "demo", "--max-tokens", "64", "-n", "2"]
        return subprocess.call([sys.executable, "-m", "pytest", *options], cwd=ROOT)


if __name__ == "__main__":
    sys.exit(main())
