"""What the image tools share: choosing a picture, cutting a box out of it, and scaling."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from PIL import Image

from pytest_tir.core.picture import Picture
from pytest_tir.tools.format import MAX_OUTPUT_SIDE
from pytest_tir.tools.gallery import Gallery
from pytest_tir.tools.tool import BadCall


def chosen_picture(gallery: Gallery, given: Any, argument: str) -> Picture:
    """The picture that the model named or numbered in `argument`. If it gave none, the first."""
    if given in (None, ""):
        return gallery.pictures[0]
    wanted = str(given).strip().lower()
    numbered = re.fullmatch(r"(?:image_?)?(\d{1,9})(?:\.0)?", wanted)
    for picture in gallery.pictures:
        if wanted == gallery.name(picture).lower() or (numbered and int(numbered[1]) == gallery.number(picture)):
            return picture
    raise BadCall(f"{argument} must be one of {', '.join(map(gallery.name, gallery.pictures))}.")


def cut(image: Image.Image, box: Sequence[float], whole: tuple[float, float], min_side: int = 1) -> Image.Image:
    """`box` is left, top, right and bottom, on a scale where the image's width and height are `whole`."""
    spans = []
    for start, end, full, side in zip(box[:2], box[2:], whole, image.size, strict=True):
        if max(start, 0) >= min(end, full):
            raise BadCall(
                f"The box is empty. Give left, top, right and bottom within this image's {whole[0]:g} x {whole[1]:g}."
            )
        first, last = (round(min(max(0, edge), full) * side / full) for edge in (start, end))
        length = min(side, max(min_side, last - first))
        first = min(max(0, (first + last - length) // 2), side - length)
        spans.append((first, first + length))
    (left, right), (top, bottom) = spans
    return image.crop((left, top, right, bottom))


def scaled(image: Image.Image, scale: float = 1) -> Image.Image:
    """By `scale`, or by less if a side would pass the limit for a tool's picture."""
    scale = min(scale, MAX_OUTPUT_SIDE / max(image.size))
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    return image.resize(size, Image.Resampling.LANCZOS)
