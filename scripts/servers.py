"""Runs the suite against SmolVLM-256M on llama-server and on Ollama. Run it with `make servers`.

.venv/bin/python scripts/servers.py [RUN...]
"""

import subprocess
import sys
import time
from functools import partial

import llama_server
import ollama_server
from local_model import DEMO_OPTIONS, ROOT
from pytest_tir.store.folder import read_run

# SmolVLM's own template has no tools. With one that has, "required" makes the server force a call by a grammar.
TOOL_TEMPLATE = llama_server.SOURCE / "models/templates/Qwen-Qwen2.5-7B-Instruct.jinja"
FEW_SAMPLES = ["--no-gate", "--subsets=ocr", "--limit=2"]
FORCED_CALL = [*FEW_SAMPLES, "--tools=image", "--max-turns=1", '--extra-body={"tool_choice": "required"}']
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
