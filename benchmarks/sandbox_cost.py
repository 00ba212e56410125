"""How long a Python session takes to start, and how much memory it takes.

python benchmarks/sandbox_cost.py
"""

import time
from contextlib import closing
from statistics import median

import psutil
from PIL import Image

from pytest_tir.core.control import Control
from pytest_tir.data.images import encode
from pytest_tir.tools.code_tool import CodeTool
from pytest_tir.tools.format import ToolFormat
from pytest_tir.tools.gallery import Gallery
from pytest_tir.tools.sandbox import Limits
from pytest_tir.tools.session import Sandboxes

FIRST_CALLS = {
    "printing the image's size": "print(image_1.size)",
    "showing a crop with Matplotlib": "plt.imshow(image_1.crop((0, 0, 800, 600))); plt.show()",
}


def main():
    photo = encode(Image.effect_noise((4000, 3000), 5).convert("RGB"), "JPEG")
    gallery, sandboxes = Gallery([photo], ToolFormat(), lambda picture: picture), Sandboxes(Limits(), [], Control())
    for name, code in FIRST_CALLS.items():
        costs = []
        for _ in range(16):
            started = time.perf_counter()
            with closing(CodeTool(gallery, ToolFormat(), sandboxes)) as tool:
                seen = tool.call("python", {"code": code})
                seconds = time.perf_counter() - started
                assert not seen.error, seen.error
                children = psutil.Process().children(recursive=True)
                processor = sum(sum(child.cpu_times()[:2]) for child in children)
                costs.append((seconds, processor, sum(child.memory_info().rss for child in children) / 1e6))
        seconds, processor, megabytes = map(median, zip(*costs, strict=True))
        print(f"Start and first call, {name}: {seconds:.2f} s, {processor:.2f} s of processor, {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
