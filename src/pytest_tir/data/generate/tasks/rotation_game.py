"""How far must the picture be turned to stand upright?"""

from __future__ import annotations

from PIL import Image, ImageDraw

from pytest_tir.data.generate.shapes import canvas
from pytest_tir.data.generate.spec import Drawing, SampleSpec

_SIDE = 768


def draw(spec: SampleSpec) -> Drawing:
    step = spec.by_level(60, 15, 10, 5)
    # The question says that the picture is turned, so no option is 0 degrees.
    start = 5 * spec.random.randint(1, 71 - step)
    angles = [start + step * rung for rung in range(6)]
    question = "This picture has been turned. By how many degrees must it be turned clockwise to stand upright again?"
    prompt, letter, angle = spec.multiple_choice(question, angles, "{}°")
    # Round, because the corners of a turned square would give the angle away.
    window = Image.new("L", (_SIDE, _SIDE))
    ImageDraw.Draw(window).circle((_SIDE / 2, _SIDE / 2), _SIDE / 2 - 4, 255)
    image, _ = canvas(_SIDE, _SIDE)
    image.paste(spec.background((_SIDE, _SIDE)).rotate(angle, Image.Resampling.BICUBIC), mask=window)
    return Drawing(prompt, letter, [image])
