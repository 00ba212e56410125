"""Colours, text and simple shapes for the generators."""

from __future__ import annotations

import math
import random
from functools import cache
from typing import Any

from PIL import Image, ImageDraw, ImageFont

Point = tuple[float, float]
COLOURS = {
    "red": (220, 30, 30),
    "green": (30, 160, 50),
    "blue": (30, 80, 220),
    "yellow": (245, 220, 20),
    "purple": (140, 40, 180),
    "orange": (250, 135, 10),
}
SHAPES = ("circle", "square", "triangle", "star")


def canvas(width: int, height: int, colour: Any = "white") -> tuple[Image.Image, ImageDraw.ImageDraw]:
    image = Image.new("RGB", (width, height), colour)
    return image, ImageDraw.Draw(image)


@cache
def font(size: int) -> Any:
    """Pillow's own font, so that no system font is needed."""
    return ImageFont.load_default(size)


def write(draw: ImageDraw.ImageDraw, at: Point, text: object, size: int, fill: Any = "black", **style: Any) -> None:
    draw.text(at, str(text), fill, font(size), anchor="mm", **style)


def polar(centre: Point, radius: float, degrees: float) -> Point:
    """Clockwise from straight up."""
    return centre[0] + radius * math.sin(math.radians(degrees)), centre[1] - radius * math.cos(math.radians(degrees))


def shape(draw: ImageDraw.ImageDraw, name: str, centre: Point, radius: float, fill: Any, outline: Any = None) -> None:
    if name == "circle":
        draw.circle(centre, radius, fill, outline)
        return
    corners, start = {"square": (4, 45), "triangle": (3, 0), "star": (10, 0)}[name]
    radii = [radius * (0.45 if name == "star" and corner % 2 else 1) for corner in range(corners)]
    draw.polygon([polar(centre, r, start + 360 * corner / corners) for corner, r in enumerate(radii)], fill, outline)


def scatter(rng: random.Random, count: int, size: tuple[int, int], room: int) -> list[Point]:
    """Points that each have a square of side `room` to themselves, inside the picture."""
    cell = room * 3 // 2
    cells = [(x, y) for x in range(0, size[0] - cell + 1, cell) for y in range(0, size[1] - cell + 1, cell)]
    return [
        (x + room // 2 + rng.randint(0, cell - room), y + room // 2 + rng.randint(0, cell - room))
        for x, y in rng.sample(cells, count)
    ]
