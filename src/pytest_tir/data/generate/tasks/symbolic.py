"""Count the edges of a polygon, nested squares, or the cells of a grid."""

from __future__ import annotations

import math
import random

from PIL import ImageDraw

from pytest_tir.data.generate.shapes import Point, canvas, polar
from pytest_tir.data.generate.spec import Drawing, SampleSpec

_SIDE = 1600


def draw(spec: SampleSpec) -> Drawing:
    rng = spec.random
    image, pen = canvas(_SIDE, _SIDE)
    fewest, most = spec.by_level((3, 3), (5, 8), (9, 13), (14, 19))
    match spec.variant("edges", "squares", "edges", "cells"):
        case "edges":
            prompt, answer, edges = spec.multiple_choice(
                "How many edges has this polygon?", spec.evenly_spaced(fewest, most)
            )
            pen.polygon(_polygon(rng, edges), "#cde", "black", 8)
        case "squares":
            count = rng.randint(fewest - 1, most + 4)
            prompt, answer = "How many squares are drawn here, one inside another? Give a whole number.", str(count)
            _nest(rng, pen, count)
        case _:
            rows, columns = (rng.randint(fewest - 1, most + 2) for _ in range(2))
            prompt, answer = "Into how many cells is this grid divided? Give a whole number.", str(rows * columns)
            for share in range(rows + 1):
                pen.line((100, y := 100 + 1400 * share / rows, 1500, y), "black", 6)
            for share in range(columns + 1):
                pen.line((x := 100 + 1400 * share / columns, 100, x, 1500), "black", 6)
    return Drawing(prompt, answer, [image.reduce(2)])


def _polygon(rng: random.Random, count: int) -> list[Point]:
    """Corners go round the centre, so edges never cross. Each is bent enough to be seen as a corner."""
    turn = rng.uniform(0, 360)

    def corner(number: int) -> Point:
        return polar(
            (_SIDE / 2, _SIDE / 2), rng.uniform(380, 740), turn + 360 * (number + rng.uniform(-0.15, 0.15)) / count
        )

    def is_flat(number: int) -> bool:
        (ax, ay), (bx, by), (cx, cy) = (corners[(number + offset) % count] for offset in (-1, 0, 1))
        return math.cos(math.atan2(cy - by, cx - bx) - math.atan2(by - ay, bx - ax)) > math.cos(math.radians(25))

    corners = [corner(number) for number in range(count)]
    while flat := [number for number in range(count) if is_flat(number)]:
        moved = (rng.choice(flat) + rng.randint(-1, 1)) % count
        corners[moved] = corner(moved)
    return corners


def _nest(rng: random.Random, pen: ImageDraw.ImageDraw, count: int) -> None:
    x = y = 40.0
    side, shrink = _SIDE - 80.0, (_SIDE - 160) / count
    for _ in range(count):
        pen.rectangle((x, y, x + side, y + side), None, "black", 6)
        x, y, side = x + shrink * rng.uniform(0.3, 0.7), y + shrink * rng.uniform(0.3, 0.7), side - shrink
