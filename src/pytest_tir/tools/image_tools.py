"""--tools image: fixed operations on pictures. No code of the model's runs."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

from PIL import Image, ImageDraw, ImageFont, ImageOps

from pytest_tir.core.picture import Picture
from pytest_tir.data.images import DECODING, decode, encode
from pytest_tir.tools.toolbox import MAX_OUTPUT_SIDE, BadCall, Output, definition, describe_images

_ZOOMED_SIDE = 1024
_Arguments = dict[str, Any]


def _number(arguments: _Arguments, name: str, least: float, most: float, default: float | None = None) -> float:
    try:
        number = float(default if arguments.get(name) is None else arguments[name])  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not least <= number <= most:
        raise BadCall(f"{name} must be a number from {least:g} to {most:g}.")
    return number


def _crop(image: Image.Image, arguments: _Arguments) -> Image.Image:
    sides = {"left": image.width, "top": image.height, "right": image.width, "bottom": image.height}
    left, top, right, bottom = (min(max(0, round(_number(arguments, n, -1e6, 1e6))), side) for n, side in sides.items())
    if left >= right or top >= bottom:
        raise BadCall(f"The box is empty. Give pixels within this image's {image.width} x {image.height}.")
    part = image.crop((left, top, right, bottom))
    zoom = _number(arguments, "zoom", 0.1, 64, default=min(8, max(1, _ZOOMED_SIDE / max(part.size))))
    return _scaled(part, min(zoom, max(1, MAX_OUTPUT_SIDE / max(part.size))))


def _rotate(image: Image.Image, arguments: _Arguments) -> Image.Image:
    degrees = _number(arguments, "degrees", -360, 360)
    # Each slanted turn grows the canvas, so a chain of them starts from a bounded size.
    image = _bounded(image) if degrees % 90 else image
    return image.rotate(-degrees, Image.Resampling.BICUBIC, expand=True, fillcolor="white")


def _flip(image: Image.Image, arguments: _Arguments) -> Image.Image:
    if arguments.get("direction") not in ("horizontal", "vertical"):
        raise BadCall("direction must be horizontal or vertical.")
    return ImageOps.mirror(image) if arguments["direction"] == "horizontal" else ImageOps.flip(image)


def _adjust(image: Image.Image, arguments: _Arguments) -> Image.Image:
    brightness, contrast = (_number(arguments, name, 0, 100, default=1) for name in ("brightness", "contrast"))
    counts = image.convert("L").histogram()
    mean = sum(min(255, level * brightness) * count for level, count in enumerate(counts)) / sum(counts)
    levels = (mean + (min(255, level * brightness) - mean) * contrast for level in range(256))
    return image.point([min(255, max(0, round(level))) for level in levels] * 3)


def _grid(image: Image.Image, arguments: _Arguments) -> Image.Image:
    rows, columns = (round(_number(arguments, name, 1, 100)) for name in ("rows", "columns"))
    width, height = image.width / columns, image.height / rows
    draw, line = ImageDraw.Draw(image), max(1, max(image.size) // 800)
    font = ImageFont.load_default(max(9, min(width, height, 72 * line) / 3))
    label: dict[str, Any] = {"fill": "red", "font": font, "stroke_width": line, "stroke_fill": "white"}
    for column in range(columns):
        draw.line((column * width, 0, column * width, image.height), "red", line)
        draw.text((column * width + 3, 1), str(column + 1), **label)
    for row in range(1, rows):
        draw.line((0, row * height, image.width, row * height), "red", line)
        draw.text((3, row * height + 1), str(row + 1), **label)
    return image


def _scaled(image: Image.Image, scale: float) -> Image.Image:
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    return image.resize(size, Image.Resampling.LANCZOS)


def _bounded(image: Image.Image) -> Image.Image:
    return _scaled(image, min(1, MAX_OUTPUT_SIDE / max(image.size)))


_OPERATIONS: dict[str, Callable[[Image.Image, _Arguments], Image.Image]] = {
    "crop": _crop,
    "rotate": _rotate,
    "flip": _flip,
    "adjust": _adjust,
    "grid": _grid,
}


class ImageTools:
    def __init__(self, pictures: Sequence[Picture]) -> None:
        self._pictures = list(pictures)
        source = {
            "type": "integer",
            "description": f"The number of the image to work on (default 1). "
            f"The question has {describe_images(pictures)}. "
            "Each result gets the next number.",
        }

        def tool(name: str, description: str, required: Sequence[str], **properties: dict[str, Any]) -> dict[str, Any]:
            return definition(name, description, required, image=source, **properties)

        number, box = {"type": "number"}, ("left", "top", "right", "bottom")
        self.definitions = [
            tool(
                "crop",
                "Cut out a box, in pixels from the top left, and enlarge it by zoom.",
                box,
                **dict.fromkeys(box, number),
                zoom=number,
            ),
            tool("rotate", "Turn the image clockwise.", ["degrees"], degrees=number),
            tool(
                "flip",
                "Mirror the image.",
                ["direction"],
                direction={"type": "string", "enum": ["horizontal", "vertical"]},
            ),
            tool(
                "adjust", "Multiply brightness and contrast. 1 changes nothing.", [], brightness=number, contrast=number
            ),
            tool("grid", "Draw a numbered grid over the image.", ["rows", "columns"], rows=number, columns=number),
        ]

    def call(self, name: str, arguments: _Arguments) -> Output:
        chosen = {"image": re.sub(r"^image_?", "", str(arguments.get("image") or 1))}
        source = self._pictures[round(_number(chosen, "image", 1, len(self._pictures))) - 1]
        with DECODING:
            image = _bounded(_OPERATIONS[name](decode(source), arguments))
            self._pictures.append(encode(image, source.format))
        return Output(
            f"The result is image_{len(self._pictures)} ({image.width} x {image.height} pixels).", self._pictures[-1:]
        )

    def close(self) -> None:
        self._pictures.clear()
