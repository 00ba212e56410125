"""Count circles in a picture that is too dark to see."""

from __future__ import annotations

from PIL import Image, ImageDraw

from pytest_tir.data.generate.shapes import scatter, shape
from pytest_tir.data.generate.spec import Drawing, SampleSpec

_SIZE = (640, 640)


def draw(spec: SampleSpec) -> Drawing:
    rng = spec.random
    circles = rng.randint(*spec.by_level((1, 4), (2, 8), (3, 11), (4, 15)))
    others = rng.randint(*spec.by_level((0, 0), (1, 3), (2, 6), (4, 10)))
    radius, brightest = spec.by_level((62, 200), (42, 28), (32, 14), (26, 8))
    # A photo could hold circles of its own, so the backdrop is only blotches.
    blotches = Image.frombytes("RGB", (6, 6), bytes(rng.randint(0, spec.by_level(15, 80, 80, 80)) for _ in range(108)))
    image = blotches.resize(_SIZE, Image.Resampling.BILINEAR)
    for number, centre in enumerate(scatter(rng, circles + others, _SIZE, 2 * radius + 8)):
        form = "circle" if number < circles else rng.choice(("square", "triangle"))
        colour = tuple(rng.sample([255, rng.randint(150, 255), rng.randint(60, 255)], 3))
        shape(ImageDraw.Draw(image), form, centre, radius * rng.uniform(0.75, 1), colour)
    dark = image.point(lambda value: round(value * brightest / 255))
    return Drawing("How many circles are in the picture? Give a whole number.", str(circles), [dark])
