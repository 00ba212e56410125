"""What share of the picture does a named object cover?"""

from __future__ import annotations

import math
import random

from PIL import Image, ImageDraw

from pytest_tir.data.generate.shapes import COLOURS, SHAPES, polar, scatter, shape
from pytest_tir.data.generate.spec import Drawing, SampleSpec

_SIZE = (640, 480)


def draw(spec: SampleSpec) -> Drawing:
    rng = spec.random
    colour, *others = rng.sample(list(COLOURS), len(COLOURS))
    question = f"About what share of the picture does the {colour} shape cover? Pick the nearest value."
    prompt, letter, share = spec.multiple_choice(question, spec.evenly_spaced(3, 22, step=8), "{}%")
    # In grey, so that nothing else has the object's colour.
    image = spec.background(_SIZE).convert("L").convert("RGB")
    for centre in scatter(rng, 2 * spec.level + 1, _SIZE, 100):
        shape(ImageDraw.Draw(image), rng.choice(SHAPES), centre, rng.randint(30, 70), COLOURS[rng.choice(others)])
    image.paste(COLOURS[colour], mask=_blot(rng, share / 100, spec.by_level(0.05, 0.2, 0.35, 0.5)))
    return Drawing(prompt, letter, [image])


def _blot(rng: random.Random, share: float, raggedness: float) -> Image.Image:
    """An outline that is grown until its pixels cover the share."""
    centre = rng.uniform(0.35, 0.65) * _SIZE[0], rng.uniform(0.35, 0.65) * _SIZE[1]
    waves = [(lobes, rng.uniform(0, math.tau)) for lobes in rng.sample(range(2, 9), 3)]
    reach = [
        1 + raggedness / 2 * sum(math.sin(lobes * math.radians(d) + phase) for lobes, phase in waves)
        for d in range(360)
    ]
    low, high = 0.0, 2000.0
    for _ in range(14):
        radius = (low + high) / 2
        mask = Image.new("L", _SIZE)
        ImageDraw.Draw(mask).polygon([polar(centre, radius * r, degrees) for degrees, r in enumerate(reach)], 255)
        low, high = (radius, high) if mask.histogram()[255] < share * _SIZE[0] * _SIZE[1] else (low, radius)
    return mask
