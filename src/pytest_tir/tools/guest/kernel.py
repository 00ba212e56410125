"""Runs inside the sandbox. Reads a line of JSON with code, runs it, and writes a line with what it showed."""

from __future__ import annotations

import ast
import base64
import builtins
import io
import json
import linecache
import os
import resource
import signal
import sys
import traceback
from typing import Any

SETUP = json.loads(sys.argv.pop())
sys.path += [*SETUP["path"], os.path.dirname(__file__)]

from PIL import Image  # noqa: E402

FLOOD_CHARACTERS = 5_000_000


class LimitBroken(BaseException):
    """Not an Exception, so that a retry loop in the model's code does not swallow it."""


class Screen(io.TextIOBase):
    """What one call prints and shows."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.head, self.tail, self.length = "", "", 0
        self.images: list[str] = []

    def write(self, text: str) -> int:
        half = SETUP["output_characters"] // 2
        room = half - len(self.head)
        self.head += text[:room]
        self.tail = (self.tail + text[room:][-half:])[-half:]
        self.length += len(text)
        if self.length > FLOOD_CHARACTERS:
            raise LimitBroken("The code printed too much output, and was stopped.")
        return len(text)

    def text(self) -> str:
        left_out = self.length - len(self.head) - len(self.tail)
        return (
            self.head + (f"\n[... output limit: {left_out} characters left out ...]\n" if left_out else "") + self.tail
        )

    def show(self, value: Any) -> None:
        figure = getattr(value, "figure", None) if type(value).__module__.startswith("matplotlib") else None
        if isinstance(value, Image.Image):
            self._add_image(value)
        elif figure is not None:
            buffer = io.BytesIO()
            figure.savefig(buffer, format="png", bbox_inches="tight")
            if pyplot := sys.modules.get("matplotlib.pyplot"):
                pyplot.close(figure)
            self._add_image(Image.open(buffer))
        elif isinstance(value, list | tuple) and value and all(isinstance(item, Image.Image) for item in value):
            for item in value:
                self._add_image(item)
        elif value is not None:
            print(repr(value))

    def show_figures(self) -> None:
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            for number in pyplot.get_fignums():
                self.show(pyplot.figure(number))

    def _add_image(self, image: Image.Image) -> None:
        if len(self.images) >= SETUP["images_per_call"]:
            raise LimitBroken(f"One call can show at most {SETUP['images_per_call']} images.")
        shown = image.convert("RGBA" if image.has_transparency_data else "RGB")
        shown.thumbnail((SETUP["image_side"], SETUP["image_side"]))
        buffer = io.BytesIO()
        shown.save(buffer, "PNG", compress_level=1)
        self.images.append(base64.b64encode(buffer.getvalue()).decode())


screen = Screen()


def out_of_time(number: int, _: object) -> None:
    seconds = SETUP["processor_seconds" if number == signal.SIGPROF else "clock_seconds"]
    raise LimitBroken(f"The code broke the time limit of {seconds:g} s, and was stopped.")


def run(code: str, namespace: dict[str, Any]) -> None:
    linecache.cache["<code>"] = (len(code), None, code.splitlines(keepends=True), "<code>")
    tree = ast.parse(code, "<code>")
    last = tree.body[-1] if tree.body else None
    if isinstance(last, ast.Expr):
        tree.body.pop()
    exec(compile(tree, "<code>", "exec"), namespace)
    if isinstance(last, ast.Expr):
        screen.show(eval(compile(ast.Expression(last.value), "<code>", "eval"), namespace))
    screen.show_figures()


def explain(error: BaseException) -> str:
    if isinstance(error, LimitBroken):
        return f"Error: {error}"
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == "<code>"]
    text = "".join(traceback.format_list(frames[-5:]) + traceback.format_exception_only(error))[-3000:]
    if isinstance(error, MemoryError):
        return f"{text}The memory limit is {SETUP['memory_megabytes']} MB."
    if isinstance(error, PermissionError) and error.errno == 1:
        return f"{text}The limit is one process: threads work, and new processes don't."
    return text


def main() -> None:
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w", buffering=1)
    limits = {
        resource.RLIMIT_AS: SETUP["memory_megabytes"] << 20,
        resource.RLIMIT_NPROC: 64,
        resource.RLIMIT_NOFILE: 256,
        resource.RLIMIT_CORE: 0,
    }
    for kind, most in limits.items():
        allowed = resource.getrlimit(kind)[1]
        resource.setrlimit(kind, (most if allowed == resource.RLIM_INFINITY else min(most, allowed),) * 2)
    namespace: dict[str, Any] = {"__name__": "__main__", "Image": Image}
    namespace |= {os.path.splitext(name)[0]: Image.open(name) for name in SETUP["images"]}
    setattr(Image.Image, "show", lambda image, title=None: screen.show(image))  # noqa: B010
    vars(builtins)["display"] = screen.show
    for descriptor in (0, 1, 2):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    replies.write("{}\n")
    for line in requests:
        screen.reset()
        sys.stdout = sys.stderr = screen
        error = ""
        try:
            try:
                signal.signal(signal.SIGPROF, out_of_time)
                signal.signal(signal.SIGALRM, out_of_time)
                signal.setitimer(signal.ITIMER_PROF, SETUP["processor_seconds"])
                signal.setitimer(signal.ITIMER_REAL, SETUP["clock_seconds"])
                run(json.loads(line), namespace)
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
                signal.setitimer(signal.ITIMER_REAL, 0)
        except BaseException as raised:
            error = explain(raised)
        replies.write(json.dumps({"text": screen.text(), "error": error, "images": screen.images}) + "\n")


main()
