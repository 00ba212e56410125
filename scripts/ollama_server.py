"""Installs Ollama from conda-forge, and serves SmolVLM-256M with it."""

import os
from contextlib import contextmanager

from llama_server import language_model, projector
from local_model import HOME, MODEL, THREADS, free_port, run_quietly, running

PREFIX = HOME / "ollama"
OLLAMA = PREFIX / "bin/ollama"
TEMPLATE = """<|im_start|>{{ range .Messages }}
{{- if eq .Role "system" }}System{{ else if eq .Role "user" }}User{{ else }}Assistant{{ end -}}
: {{ .Content }}<end_of_utterance>
{{ end }}Assistant:"""


@contextmanager
def serve(context=4096):
    """Yields Ollama's base URL. `context` is the model's context, in tokens."""
    if not OLLAMA.exists():
        print("Installing Ollama", flush=True)
        run_quietly("micromamba", "create", "--yes", "--prefix", PREFIX, "--channel", "conda-forge", "ollama=*=cpu*")
    modelfile = PREFIX / "Modelfile"
    modelfile.write_text(
        f'FROM {language_model()}\nFROM {projector()}\nTEMPLATE """{TEMPLATE}"""\n'
        f"PARAMETER stop <end_of_utterance>\nPARAMETER num_ctx {context}\nPARAMETER num_thread {THREADS}\n"
    )
    port = free_port()
    env = os.environ | {"HOME": str(PREFIX), "OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}
    with running([OLLAMA, "serve"], port, "/api/version", env) as url:
        run_quietly(OLLAMA, "create", MODEL, "--file", modelfile, env=env)
        yield url
