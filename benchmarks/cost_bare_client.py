"""The least that any harness must do: read, encode, post. It scores and writes nothing."""

import base64
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

URL, DATA = sys.argv[1], Path(sys.argv[2])


def ask(record):
    parts = [
        {"type": "image_url", "image_url": {"url": "data:image/jpeg;base64,@"}},
        {"type": "text", "text": record["prompt"]},
    ]
    before, after = json.dumps({"model": "m", "messages": [{"role": "user", "content": parts}]}).encode().split(b"@")
    body = b"".join([before, base64.b64encode((DATA / record["image_1"]).read_bytes()), after])
    return client.post(f"{URL}/chat/completions", content=body).json()


with httpx.Client(timeout=None, trust_env=False) as client, ThreadPoolExecutor(16) as pool:
    list(pool.map(ask, json.loads((DATA / "TIR-Bench.json").read_bytes())))
