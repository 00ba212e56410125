"""A drawn landscape with a clear up, and with lines and shades that run across all of it."""

from __future__ import annotations

import itertools
import math
import random

from PIL import Image, ImageDraw

from pytest_tir.data.generate.shapes import COLOURS, canvas, shape

_SIDE = 1200


def landscape(rng: random.Random, size: tuple[int, int]) -> Image.Image:
    image, draw = canvas(_SIDE, _SIDE)
    corners = Image.new("RGB", (2, 2))
    corners.putdata(
        [*rng.sample([(70, 120, 215), (150, 205, 245)], 2), *rng.sample([(255, 205, 170), (215, 235, 250)], 2)]
    )
    image.paste(corners.resize((_SIDE, _SIDE * 2 // 3), Image.Resampling.BILINEAR))
    shape(draw, "circle", (rng.randint(250, 950), rng.randint(150, 260)), rng.randint(70, 110), (255, 225, 90))
    for _ in range(9):
        x, y, puff = rng.randint(0, _SIDE), rng.randint(40, 420), rng.randint(25, 55)
        for step in range(-2, 3):
            draw.circle((x + step * puff, y + abs(step) * puff // 4), puff * (1 - abs(step) / 5), (250, 250, 252))
    for height, swing, colour in (
        (500, 110, (120, 125, 160)),
        (620, 60, (85, 130, 120)),
        (760, 0, (105, 170, 85)),
        (930, 50, (80, 145, 65)),
        (1080, 40, (150, 130, 80)),
    ):
        _ridge(rng, draw, height, swing, colour)
    road = rng.randint(400, 800)
    draw.polygon(
        [(road - 12, 760), (road + 12, 760), (rng.randint(700, 900), _SIDE), (rng.randint(300, 500), _SIDE)],
        (190, 180, 165),
    )
    for y, x in sorted((rng.randint(770, 1190), x + rng.randint(0, 70)) for x in range(0, _SIDE, 70)):
        (_house if rng.random() < 0.4 else _tree)(rng, draw, x, y, 45 + (y - 760) // 9)
    for start, end in ((rng.randint(20, 200), rng.randint(250, 450)), (rng.randint(300, 450), rng.randint(20, 150))):
        _bunting(rng, draw, start, end)
    scale = _SIDE / max(size)
    box = (0, _SIDE / 2 - size[1] * scale / 2, size[0] * scale, _SIDE / 2 + size[1] * scale / 2)
    return image.resize(size, Image.Resampling.BILINEAR, box)


def _ridge(
    rng: random.Random, draw: ImageDraw.ImageDraw, height: int, swing: int, colour: tuple[int, int, int]
) -> None:
    phase, period = rng.uniform(0, 6), rng.uniform(110, 220)
    for x in range(0, _SIDE, 4):
        top = height + swing * (math.sin(x / period + phase) + 0.4 * math.sin(x / 47 + 2 * phase))
        draw.rectangle((x, top, x + 3, _SIDE), tuple(value - 25 + x // 24 for value in colour))


def _house(rng: random.Random, draw: ImageDraw.ImageDraw, x: int, y: int, half: int) -> None:
    wall = tuple(rng.randint(170, 250) for _ in range(3))
    draw.rectangle((x - half, y - 1.4 * half, x + half, y), wall, "#333", 3)
    draw.polygon(
        [(x - 1.2 * half, y - 1.4 * half), (x, y - 2.3 * half), (x + 1.2 * half, y - 1.4 * half)],
        (rng.randint(120, 200), 60, 50),
    )
    draw.rectangle((x - 0.65 * half, y - 0.9 * half, x - 0.15 * half, y), "#543")
    draw.rectangle((x + 0.2 * half, y - half, x + 0.7 * half, y - 0.5 * half), "#9cf", "#333", 3)


def _tree(rng: random.Random, draw: ImageDraw.ImageDraw, x: int, y: int, half: int) -> None:
    draw.rectangle((x - half / 7, y - half, x + half / 7, y), "#642")
    green = (rng.randint(10, 60), rng.randint(75, 125), rng.randint(30, 70))
    for tier in range(3):
        base, width = y - half * (0.7 + 0.7 * tier), half * (0.9 - 0.2 * tier)
        draw.polygon([(x - width, base), (x, base - 1.2 * half), (x + width, base)], green)


def _bunting(rng: random.Random, draw: ImageDraw.ImageDraw, start: int, end: int) -> None:
    """Strings of flags give the sky edges that a jigsaw's pieces can be matched by."""
    points = [
        (x, start + (end - start) * x / _SIDE + 70 * math.sin(math.pi * x / _SIDE)) for x in range(0, _SIDE + 1, 40)
    ]
    draw.line(points, "#333", 4)
    for (x, y), (next_x, next_y) in itertools.pairwise(points):
        draw.polygon([(x + 4, y), (next_x - 4, next_y), (x + 20, y + 48)], rng.choice(list(COLOURS.values())))
