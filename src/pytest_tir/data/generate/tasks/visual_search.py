"""Find one small tag in a very large picture."""

from __future__ import annotations

from PIL import Image, ImageDraw

from pytest_tir.data.generate.shapes import COLOURS, scatter, write
from pytest_tir.data.generate.spec import Drawing, SampleSpec


def draw(spec: SampleSpec) -> Drawing:
    rng = spec.random
    width, count, half = spec.by_level((1024, 6, 70), (2000, 40, 36), (3000, 120, 28), (4000, 300, 24))
    size = width, width * 3 // 4
    numbers = rng.sample(range(100, 1000), count)
    if spec.variant("colour", "number") == "colour":
        prompt, answer, colour = spec.multiple_choice(
            f"What colour is the frame of the tag that reads {numbers[0]}?", list(COLOURS)
        )
        colours = [colour, *(rng.choice(list(COLOURS)) for _ in numbers[1:])]
    else:
        colour, *others = rng.sample(list(COLOURS), len(COLOURS))
        prompt, answer = f"Exactly one tag has its frame in {colour}. Which number is on it?", str(numbers[0])
        colours = [colour, *(rng.choice(others) for _ in numbers[1:])]
    image = spec.background((1200, 900)).resize(size, Image.Resampling.BILINEAR)
    pen = ImageDraw.Draw(image)
    for (x, y), number, name in zip(scatter(rng, count, size, 2 * half + 8), numbers, colours, strict=True):
        box = (x - half, y - half * 0.65, x + half, y + half * 0.65)
        pen.rectangle((box[0] - 2, box[1] - 2, box[2] + 2, box[3] + 2), "black")
        pen.rectangle(box, "white", COLOURS[name], half // 4)
        write(pen, (x, y), number, half * 7 // 10)
    return Drawing(prompt, answer, [image], format="JPEG")
