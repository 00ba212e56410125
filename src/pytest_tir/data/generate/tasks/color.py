"""Judge how much of a mosaic has a colour."""

from __future__ import annotations

import math

from PIL import Image

from pytest_tir.data.generate.shapes import COLOURS
from pytest_tir.data.generate.spec import Drawing, SampleSpec

_SIDE = 40
_TILES = _SIDE * _SIDE


def draw(spec: SampleSpec) -> Drawing:
    rng = spec.random
    if spec.variant("largest", "share") == "largest":
        prompt, letter, colour = spec.multiple_choice(
            "Which colour covers more of the picture than any other?", list(COLOURS)
        )
        share = spec.by_level(60, 35, 25, 21)
    else:
        colour = rng.choice(list(COLOURS))
        shares = spec.evenly_spaced(5, 20, step=spec.by_level(14, 10, 7, 5))
        prompt, letter, share = spec.multiple_choice(f"What share of the picture is {colour}?", shares, "{}%")
    own = share * _TILES // 100
    others = rng.sample([name for name in COLOURS if name != colour], len(COLOURS) - 1)
    runs = [[colour] * own, *([name] * len(range(turn, _TILES - own, len(others))) for turn, name in enumerate(others))]
    rng.shuffle(runs)
    # Sorting the tiles by a smooth function of their place groups each colour into bands and islands.
    ripple = spec.by_level(0.06, 0.15, 0.3, 0.5)
    waves = [(rng.uniform(-ripple, ripple), rng.uniform(-ripple, ripple), rng.uniform(0, math.tau)) for _ in range(4)]
    places = [(x, y) for x in range(_SIDE) for y in range(_SIDE)]
    places.sort(key=lambda place: sum(math.sin(a * place[0] + b * place[1] + phase) for a, b, phase in waves))
    mosaic = Image.new("RGB", (_SIDE, _SIDE))
    for place, name in zip(places, (name for run in runs for name in run), strict=True):
        mosaic.putpixel(place, COLOURS[name])
    return Drawing(prompt, letter, [mosaic.resize((640, 640), Image.Resampling.NEAREST)])
