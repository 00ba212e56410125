"""Read a word that has been turned."""

from __future__ import annotations

from pytest_tir.data.generate.shapes import canvas, font, write
from pytest_tir.data.generate.spec import Drawing, SampleSpec

_WORDS = """
Anchor Badger Basket Bridge Button Candle Carpet Castle Cherry Copper Dragon Falcon Forest Ginger Guitar Hammer Harbor
Helmet Jacket Jungle Kettle Ladder Lantern Magnet Marble Meadow Monkey Needle Orange Parrot Pencil Pepper Pillow Planet
Pocket Rabbit Ribbon Rocket Saddle Silver Spider Summer Ticket Tunnel Turtle Velvet Violin Walnut Window Winter
"""
# None of these can be taken for another character, or for its own other case.
_LETTERS, _DIGITS = "ABDEFGHKLMNRTY", "23457"


def draw(spec: SampleSpec) -> Drawing:
    rng = spec.random
    if spec.level < 2:
        text, what = rng.choice(_WORDS.split()), "word"
    elif spec.variant("letters", "letters", "digits") == "digits":
        # The first digit can't be read upside down, so it fixes the direction for the 6s and 9s.
        text, what = rng.choice(_DIGITS) + str(rng.randint(1000, 99_999)), "number"
    else:
        text, what = "".join(rng.sample(_LETTERS, rng.randint(5, 8))), "string of letters"
    size = spec.by_level(110, 80, 48, 24)
    width = round(font(size).getlength(text)) + size
    paper = tuple(rng.randint(spec.by_level(245, 200, 170, 150), 255) for _ in range(3))
    image, pen = canvas(width, spec.by_level(width, 2 * size, 2 * size, 2 * size), paper)
    write(
        pen, (image.width / 2, image.height / 2), text, size, tuple(rng.randint(0, 25 * spec.level) for _ in range(3))
    )
    turn = rng.choice((90, 180, 180, 270)) if spec.level else 0
    return Drawing(f"Which {what} is shown here? Copy it exactly.", text, [image.rotate(turn, expand=True)])
