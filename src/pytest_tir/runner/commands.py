"""What the plugin and the `tir` command share as programs: being terminated, and saying how to continue."""

from __future__ import annotations

import re
import shlex
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pytest_tir.core.errors import UsageError
from pytest_tir.core.settings import Settings, join_values
from pytest_tir.providers.endpoint import Redactor, judge_endpoint, model_endpoint

_KEY_VARIABLES = {"--api-key": "TIR_API_KEY", "--judge-api-key": "TIR_JUDGE_API_KEY"}


def terminating_as_interrupt() -> Callable[[], None]:
    """Makes SIGTERM, with which CI cancels a job, end the run as Ctrl-C does. Returns the way back."""
    if threading.current_thread() is not threading.main_thread():
        return lambda: None
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)

    def restore() -> None:
        signal.signal(signal.SIGTERM, previous or signal.SIG_DFL)

    return restore


def resume_command(command: list[str], folder: Path, settings: Settings) -> str:
    """The command as it was typed, with --resume and without its secrets."""
    secrets = [*filter(None, (settings.api_key, settings.judge_api_key))]
    for endpoint_of in (model_endpoint, judge_endpoint):
        with suppress(UsageError):  # an endpoint that this run does not have
            secrets += endpoint_of(settings).secrets
    redactor, words = Redactor(secrets), []
    for word in join_values(command):
        flag, _, value = word.partition("=")
        if flag in _KEY_VARIABLES:
            words.append(f'{flag}="${_KEY_VARIABLES[flag]}"')
        elif flag not in ("--run-dir", "--resume"):
            is_ours = value and flag.startswith("--")
            may_be_secret = re.search(r"header|url|body|key", flag)
            shown = _quoted((redactor.message if may_be_secret else redactor.reply)(value if is_ours else word))
            words.append(f"{_quoted(flag)}={shown}" if is_ours else shown)
    return " ".join([*words, "--resume", _quoted(str(folder))])


def _quoted(word: str) -> str:
    """One printable line that a shell reads back as the same word."""
    if word.isprintable():
        return shlex.quote(word)
    raw = word.encode(errors="surrogateescape")
    return (
        "$'"
        + "".join(chr(byte) if 32 <= byte < 127 and chr(byte) not in "'\\" else f"\\x{byte:02x}" for byte in raw)
        + "'"
    )
