"""Measure on a diagram, or extend a line across it."""

from __future__ import annotations

from PIL import ImageDraw

from pytest_tir.data.generate.shapes import Point, canvas, polar, write
from pytest_tir.data.generate.spec import Drawing, SampleSpec

_SIDE = 1600
_CENTRE = (_SIDE / 2, _SIDE / 2)


def draw(spec: SampleSpec) -> Drawing:
    image, pen = canvas(_SIDE, _SIDE)
    problem = {"extend": _extend, "length": _length, "angle": _angle}[spec.variant("extend", "length", "angle")]
    prompt, answer = problem(spec, pen)
    return Drawing(prompt, answer, [image.reduce(2)])


def _point(pen: ImageDraw.ImageDraw, at: Point, name: str, label_towards: float) -> None:
    pen.circle(at, 9, "black")
    write(pen, polar(at, 48, label_towards), name, 48)


def _extend(spec: SampleSpec, pen: ImageDraw.ImageDraw) -> tuple[str, str]:
    rng, names = spec.random, list("PQRSTU")
    prompt, letter, right = spec.multiple_choice(
        "If segment MN is extended beyond N, through which point does it pass?", names, "point {}"
    )
    rng.shuffle(names)
    heading, apart = rng.uniform(0, 360), spec.by_level(12, 9, 6, 4.5)
    origin = polar(_CENTRE, 480, heading + 180)
    for rank, name in enumerate(names):
        direction = heading + (rank - 2.5) * apart
        _point(pen, polar(origin, rng.uniform(900, 1080), direction), name, direction)
        if name == right:
            end = polar(origin, spec.by_level(600, 450, 330, 250), direction)
            pen.line([origin, end], "black", 5)
            _point(pen, origin, "M", direction + 180)
            _point(pen, end, "N", direction + 90)
    return prompt, letter


def _length(spec: SampleSpec, pen: ImageDraw.ImageDraw) -> tuple[str, str]:
    rng = spec.random
    longest = spec.by_level(5, 8, 12, 16)
    known, asked = rng.randint(longest // 4 + 1, longest // 2), rng.randint(1, longest)
    unit, heading = rng.uniform(950, 1150) / longest, rng.uniform(0, 360)
    for side, length, names in ((-90, known, "MN"), (90, asked, "PQ")):
        middle, direction = polar(_CENTRE, 300, heading + side), heading + rng.uniform(-8, 8) * spec.level
        ends = [polar(middle, unit * length / 2, direction + turn) for turn in (0, 180)]
        pen.line(ends, "black", 5)
        for end, name, turn in zip(ends, names, (0, 180), strict=True):
            _point(pen, end, name, direction + turn)
    return f"The figure is to scale, and MN is {known} long. How long is PQ? Give a whole number.", str(asked)


def _angle(spec: SampleSpec, pen: ImageDraw.ImageDraw) -> tuple[str, str]:
    sizes = spec.evenly_spaced(15, 40, step=spec.by_level(25, 15, 10, 6))
    prompt, letter, size = spec.multiple_choice("The figure is to scale. How large is the angle MNP?", sizes, "{}°")
    heading = spec.random.uniform(0, 360)
    _point(pen, _CENTRE, "N", heading + size / 2 + 180)
    for name, direction in (("M", heading), ("P", heading + size)):
        end = polar(_CENTRE, spec.random.uniform(450, 700), direction)
        pen.line([_CENTRE, end], "black", 5)
        _point(pen, end, name, direction)
    return prompt, letter
