"""--tools python: one sandboxed session for a sample. Whatever comes out of it is untrusted."""

from __future__ import annotations

import base64
import io
import json
import re
import subprocess
import threading
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from PIL import Image

from pytest_tir.core.control import Control
from pytest_tir.core.errors import SampleError, UsageError
from pytest_tir.core.picture import Picture
from pytest_tir.core.text import clip, one_line
from pytest_tir.data.images import encode, flatten
from pytest_tir.providers.deadlines import Deadlines
from pytest_tir.tools.sandbox import FIX, Limits, start_kernel
from pytest_tir.tools.toolbox import BadCall, Output, definition, describe_images

_LIBRARIES = {
    "numpy": "NumPy",
    "scipy": "SciPy",
    "matplotlib": "Matplotlib",
    "cv2": "OpenCV",
    "skimage": "scikit-image",
}
_MAX_REPLY_BYTES = 200_000_000
_MAX_CODE_LENGTH = 200_000
_START_SECONDS = 60
_GRACE_SECONDS = 2


class PythonTool:
    def __init__(self, pictures: Sequence[Picture], limits: Limits, hidden: Sequence[Path], control: Control) -> None:
        # The files get plain names: a data set's own may hold the answer.
        self._files = {f"image_{number}{picture.suffix}": picture for number, picture in enumerate(pictures, 1)}
        self._limits, self._hidden, self._control = limits, hidden, control
        self._process: subprocess.Popen[bytes] | None = None
        description = (
            f"Run Python in a session that keeps its variables. {describe_images(pictures)} from the question: "
            f"already loaded under these names as Pillow images, and saved as {' and '.join(self._files)}. "
            f"You can import Pillow, {', '.join(_LIBRARIES.values())}. You get back what is printed, and any image or "
            f"figure that is shown or is the last expression. There is no network. "
            f"A call has {limits.processor_seconds:g} s."
        )
        self.definitions = [definition("python", description, ["code"], code={"type": "string"})]

    def call(self, name: str, arguments: dict[str, Any]) -> Output:
        code = arguments.get("code")
        if not isinstance(code, str) or len(code) > _MAX_CODE_LENGTH:
            raise BadCall(f"code must be a string of at most {_MAX_CODE_LENGTH} characters.")
        fenced = re.fullmatch(r"```(?:python|py)?\n(.*)```", code.strip(), re.DOTALL)
        if self._process is None:
            self._start()
        line, timed_out = self._exchange(fenced[1] if fenced else code, self._limits.clock_seconds + _GRACE_SECONDS)
        try:
            return self._output(json.loads(line))
        except (ValueError, TypeError, KeyError, OSError, SyntaxError, RecursionError, Image.DecompressionBombError):
            self.close()
        what = (
            f"broke the time limit of {self._limits.clock_seconds:g} s" if timed_out else "crashed or ended the session"
        )
        return Output(f"Error: the code {what}. The next call gets a new session, with only the images.", failed=True)

    def close(self) -> None:
        if self._process:
            self._process.kill()
            with suppress(BrokenPipeError), self._process:
                self._process = None

    def _start(self) -> None:
        try:
            self._process = start_kernel(self._files, self._limits, self._hidden)
        except OSError as error:
            raise SampleError(f"The sandbox did not start: {error}") from None
        if self._exchange(None, _START_SECONDS)[0] != b"{}\n":
            self._process.kill()
            assert self._process.stderr
            said = self._process.stderr.read().decode(errors="replace")
            self.close()
            raise SampleError(f"The sandbox did not start: {one_line(said[-600:])}")

    def _exchange(self, code: str | None, seconds: float) -> tuple[bytes, bool]:
        """The kernel's next line, and whether it had to be killed for its time."""
        process = self._process
        assert process
        assert process.stdin
        assert process.stdout
        timed_out = threading.Event()

        def kill() -> None:
            timed_out.set()
            process.kill()

        line = b""
        with (
            Deadlines().after(seconds, kill),
            self._control.cancelled_by_abort(process.kill),
            suppress(BrokenPipeError),
        ):
            if code is not None:
                process.stdin.write(json.dumps(code).encode() + b"\n")
                process.stdin.flush()
            line = process.stdout.readline(_MAX_REPLY_BYTES)
        self._control.check()
        return line, timed_out.is_set()

    def _output(self, reply: Any) -> Output:
        pictures = []
        for encoded in reply["images"][: self._limits.images_per_call]:
            with Image.open(io.BytesIO(base64.b64decode(encoded)), formats=["PNG"]) as image:
                if max(image.size) > self._limits.image_side:
                    raise ValueError("The kernel sends no image this large.")
                pictures.append(encode(flatten(image)))
        parts = [reply["text"], reply["error"], f"[{len(pictures)} shown below]" if pictures else ""]
        text = "\n".join(filter(None, parts)).strip() or "(no output)"
        return Output(clip(text, 2 * self._limits.output_characters), pictures, failed=bool(reply["error"]))


def check_sandbox(picture: Picture, hidden: Sequence[Path]) -> None:
    """Refuses the run, before any request, where the tool would not work as it is described to the model."""
    tool = PythonTool([picture], Limits(), hidden, Control())
    try:
        tool.call("python", {"code": "pass"})
        if missing := [name for module, name in _LIBRARIES.items() if not find_spec(module)]:
            raise UsageError(f"--tools python needs {', '.join(missing)}. Install pytest-tir[tools].")
        output = tool.call("python", {"code": f"import {', '.join(_LIBRARIES)}\nimage_1.load()"})
    except SampleError as error:
        raise UsageError(f"{error} {FIX}") from None
    finally:
        tool.close()
    if output.failed:
        raise UsageError(f"A library of pytest-tir[tools] can't be imported in the sandbox: {one_line(output.text)}")
