"""Serves SmolVLM-256M on this machine, gates it on the demo data, and stops the server. Run it with `make demo`."""

import os
import subprocess
import sys

from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

from local_model import DEMO_OPTIONS, HOME, MODEL, ROOT, download, free_port, running


def serve(name):
    """A context that yields the base URL of `transformers serve` with the downloaded model `name`."""
    port = free_port()
    command = [HOME / "venv/bin/transformers", "serve", name, "--host", "127.0.0.1", "--port", str(port)]
    return running([*command, "--device", "cpu", "--dtype", "float32"], port)


def main():
    try:
        download(MODEL)
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        print(f"{'!' * 79}\nTHE DEMO DID NOT RUN: the download of {MODEL} was refused.\n{error}\n{'!' * 79}")
        return 0 if os.environ.get("TIR_DEMO_MAY_SKIP") else 1
    print(f"Starting {MODEL}", flush=True)
    with serve(MODEL) as url:
        return subprocess.call([sys.executable, "-m", "pytest", *DEMO_OPTIONS, "--api-url", url, "-n", "2"], cwd=ROOT)


if __name__ == "__main__":
    sys.exit(main())
