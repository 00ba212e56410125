"""How far must the picture be turned to stand upright?"""

from __future__ import annotations

from PIL import Image, ImageDraw

from pytest_tir.data.generate.brief import Brief, Drawing
from pytest_tir.data.generate.shapes import canvas

_SIDE = 768


def draw(brief: Brief) -> Drawing:
    step = brief.by_level(60, 15, 10, 5)
    # No option is 0, which the question rules out.
    start = 5 * brief.random.randint(1, 71 - step)
    angles = [start + step * rung for rung in range(6)]
    question = "This picture has been turned. By how many degrees must it be turned clockwise to stand upright again?"
    prompt, letter, angle = brief.choice(question, angles, "{}°")
    # Round, because the corners of a turned square would give the angle away.
    window = Image.new("L", (_SIDE, _SIDE))
    ImageDraw.Draw(window).circle((_SIDE / 2, _SIDE / 2), _SIDE / 2 - 4, 255)
    image, _ = canvas(_SIDE, _SIDE)
    image.paste(brief.picture((_SIDE, _SIDE)).rotate(angle, Image.Resampling.BICUBIC), mask=window)
    return Drawing(prompt, letter, [image])
