"""How long a python session takes to start, and how much memory sixteen take.

python benchmarks/sandbox_cost.py
"""

import time
from contextlib import ExitStack, closing
from statistics import median

import psutil
from PIL import Image

from pytest_tir.core.control import Control
from pytest_tir.data.images import encode
from pytest_tir.tools.python_tool import PythonTool
from pytest_tir.tools.sandbox import Limits

FIRST_CALLS = {
    "printing the image's size": "print(image_1.size)",
    "with all libraries and the image as an array": (
        "import cv2, matplotlib.pyplot, numpy, scipy.ndimage, skimage.measure\npixels = numpy.asarray(image_1)"
    ),
}


def main():
    photo = encode(Image.effect_noise((4000, 3000), 5).convert("RGB"), "JPEG")
    for name, code in FIRST_CALLS.items():
        with ExitStack() as sessions:
            seconds = []
            for _ in range(16):
                started = time.perf_counter()
                tool = sessions.enter_context(closing(PythonTool([photo], Limits(), [], Control())))
                output = tool.call("python", {"code": code})
                seconds.append(time.perf_counter() - started)
                assert not output.failed, output.text
            memory = sum(child.memory_full_info().pss for child in psutil.Process().children(recursive=True))
        print(f"Start and first call, {name}: median {median(seconds):.2f} s; 16 sessions take {memory / 1e6:,.0f} MB")


if __name__ == "__main__":
    main()
