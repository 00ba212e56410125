"""In which order do the shuffled pieces restore the picture?"""

from __future__ import annotations

from itertools import combinations

from PIL import Image, ImageChops, ImageStat

from pytest_tir.data.generate.scenes import landscape
from pytest_tir.data.generate.shapes import canvas, write
from pytest_tir.data.generate.spec import Drawing, SampleSpec

_SIZE, _GAP = 840, 6


def draw(spec: SampleSpec) -> Drawing:
    side = spec.by_level(3, 4, 5, 6)
    length = _SIZE // side
    pieces = _cut(spec.background((_SIZE, _SIZE)), side)
    while _has_twins(pieces):
        # Plain pieces of sky or wall would allow several right orders.
        pieces = _cut(landscape(spec.random, (_SIZE, _SIZE)), side)
    shown = spec.random.sample(range(side * side), side * side)
    image, pen = canvas(*(side * (length + _GAP) + _GAP,) * 2)
    for number, piece in enumerate(shown, 1):
        y, x = (_GAP + place * (length + _GAP) for place in divmod(number - 1, side))
        image.paste(pieces[piece], (x, y))
        write(pen, (x + 24, y + 20), number, 26, "white", stroke_width=3, stroke_fill="black")
    prompt = (
        f"A picture was cut into {side} x {side} pieces, which were shuffled and then numbered. Put it back together. "
        "Going through the restored picture row by row from the top left, give the number of the piece at each place, "
        "as one list with commas."
    )
    return Drawing(prompt, str([shown.index(piece) + 1 for piece in range(side * side)]), [image], difficulty=side)


def _cut(picture: Image.Image, side: int) -> list[Image.Image]:
    length = _SIZE // side
    return [
        picture.crop((x, y, x + length, y + length)) for y in range(0, _SIZE, length) for x in range(0, _SIZE, length)
    ]


def _has_twins(pieces: list[Image.Image]) -> bool:
    small = [piece.resize((12, 12), Image.Resampling.BOX) for piece in pieces]
    return any(max(ImageStat.Stat(ImageChops.difference(a, b)).rms) < 10 for a, b in combinations(small, 2))
