"""Runs the suite against SmolVLM-256M on llama-server and on Ollama. Run it with `make servers`.

.venv/bin/python scripts/servers.py [RUN...]
"""

import json
import subprocess
import sys
import time
from functools import partial

import llama_server
import ollama_server
from local_model import DEMO_OPTIONS, ROOT
from pytest_tir.store.folder import read_run

# SmolVLM calls no tool by itself. The bias makes it open a call in this template's form, and the server's grammar
# makes it finish one. Its answers are then nonsense: these runs show only that the server's parser drives the loop.
TOOL_TEMPLATE = llama_server.SOURCE / "models/templates/meta-llama-Llama-3.1-8B-Instruct.jinja"
REQUIRED = {"tool_choice": "required", "parallel_tool_calls": False, "logit_bias": [['{"', 100]]}
FORCED_CALL = ["--no-gate", "--subsets=ocr", "--limit=1", "--tools=image", "--max-turns=1", "--max-tokens=160"]
FORCED_CALL += [f"--extra-body={json.dumps(REQUIRED)}"]
with_tool_parser = partial(llama_server.serve, "f16", "--chat-template-file", TOOL_TEMPLATE)
RUNS = {
    "llama-server": (llama_server.serve, []),
    "ollama": (ollama_server.serve, []),
    "responses": (llama_server.serve, ["--api=responses", "--no-gate", "--limit=1"]),
    "tool-calls": (with_tool_parser, FORCED_CALL),
    "responses-tool-calls": (with_tool_parser, [*FORCED_CALL, "--api=responses"]),
}


def run(name, folder):
    """Returns whether the run did what it should, and a line about it."""
    serve, options = RUNS[name]
    with serve() as url:
        command = [sys.executable, "-m", "pytest", *DEMO_OPTIONS, f"--api-url={url}", f"--run-dir={folder}"]
        code = subprocess.call([*command, "--concurrency=1", *options], cwd=ROOT)
    if code:
        return False, f"{name}: exit code {code}"
    results = read_run(folder).results.values()
    calls = sum(len(turn.calls) for result in results for turn in result.trajectory)
    score = sum(result.score for result in results)
    line = f"{name}: exit code 0, {score:.1f} of {len(results)} right, {calls} tool calls"
    return calls > 0 or "--tools=image" not in options, line


def main(names):
    if unknown := set(names) - set(RUNS):
        sys.exit(f"There is no run {unknown.pop()!r}. The runs are: {', '.join(RUNS)}.")
    folder = ROOT / "tir-runs" / time.strftime("servers-%Y%m%d-%H%M%S")
    outcomes = [run(name, folder / name) for name in names or RUNS]
    print("", *(f"{'ok' if is_right else 'FAILED':7}{line}" for is_right, line in outcomes), sep="\n")
    return not all(is_right for is_right, _ in outcomes)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
