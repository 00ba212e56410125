"""Makes an image file into a picture that every server sees alike."""

from __future__ import annotations

import hashlib
import io
import math
import os
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from PIL import ExifTags, Image, UnidentifiedImageError

from pytest_tir.core.errors import SampleError
from pytest_tir.core.picture import Picture

MAX_IMAGE_MEGABYTES = 256
_HELD_BYTES = 512 * 1024
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF")
_PLAIN_MODES = {"JPEG": ("RGB", "L"), "PNG": ("RGB", "L", "P", "1", "RGBA", "LA")}
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# A decoded photo can take 250 MB, so only a few are held at once however many requests are in flight.
DECODING = threading.BoundedSemaphore(2)


def decode(picture: Picture) -> Image.Image:
    with _as_sample_error("An image"), picture.open() as file, Image.open(file, formats=[picture.format]) as image:
        return image.convert("RGB")


def shrunk(picture: Picture, max_pixels: int | None) -> Picture:
    if max_pixels is None or picture.pixels <= max_pixels:
        return picture
    scale = math.sqrt(max_pixels / picture.pixels)
    width, height = (max(1, int(side * scale)) for side in picture.size)
    size = min(width, max(1, max_pixels // height)), min(height, max_pixels)
    with DECODING:
        return encode(decode(picture).resize(size, Image.Resampling.LANCZOS, reducing_gap=3), picture.format)


def enlarged(picture: Picture, shortest_side: int) -> Picture:
    """Scaled by a whole factor, so that no side is below `shortest_side`."""
    if (factor := math.ceil(shortest_side / min(picture.size))) <= 1:
        return picture
    size = picture.size[0] * factor, picture.size[1] * factor
    with DECODING:
        return encode(decode(picture).resize(size, Image.Resampling.BICUBIC), picture.format)


def padded(picture: Picture, widest_ratio: float = math.inf, shortest_side: int = 1) -> Picture:
    """With white added below or to the right, which moves no pixel."""
    least = max(shortest_side, math.ceil(max(picture.size) / widest_ratio))
    if min(picture.size) >= least:
        return picture
    with DECODING:
        canvas = Image.new("RGB", (max(picture.size[0], least), max(picture.size[1], least)), "white")
        canvas.paste(decode(picture))
        return encode(canvas, picture.format)


def file_hash(path: Path) -> str:
    """The file's SHA-256. Raises SampleError."""
    with _as_sample_error(f"The image {path}"), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def encode(image: Image.Image, format: str = "PNG") -> Picture:
    buffer = io.BytesIO()
    image.info.clear()
    image.save(buffer, format, **({"quality": 95, "subsampling": 0} if format == "JPEG" else {"compress_level": 3}))
    return Picture(format, image.size, buffer.tell(), buffer.getvalue())


def load_picture(path: Path) -> Picture:
    with _as_sample_error(f"The image {path}"), path.open("rb", buffering=1 << 16) as stored:
        byte_count = os.fstat(stored.fileno()).st_size
        if byte_count > MAX_IMAGE_MEGABYTES * 10**6:
            raise ValueError(f"it is past the limit of {MAX_IMAGE_MEGABYTES} MB")
        content = stored.read(byte_count) if byte_count <= _HELD_BYTES else b""
        file = io.BytesIO(content) if content else stored
        with Image.open(file, formats=_FORMATS) as image:
            if image.format and _is_plain(image, file):
                return Picture(image.format, image.size, len(content) or byte_count, content or path, byte_count)
            with DECODING:
                changed = encode(flatten(image), "JPEG" if image.format in ("JPEG", "MPO") else "PNG")
            return replace(changed, file_bytes=byte_count)


def flatten(image: Image.Image) -> Image.Image:
    """The first frame as a person sees it: upright, in 8-bit RGB, on white."""
    image.load()
    if (turn := _turn_upright(image)) is not None:
        image = image.transpose(turn)
    if image.mode.startswith("I;16"):
        image = image.convert("I").point(lambda value: value / 257).convert("L")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _is_plain(image: Image.Image, file: BinaryIO) -> bool:
    """Decodes only where the header can't tell. Raises if the file is cut off or damaged."""
    if image.mode not in _PLAIN_MODES.get(image.format or "", ()) or getattr(image, "is_animated", False):
        return False
    if image.format == "JPEG":
        file.seek(-2, os.SEEK_END)
        needs_decoding = file.read(2) != b"\xff\xd9"
    else:
        file.seek(0)
        content = file.read()
        Image.open(io.BytesIO(content), formats=["PNG"]).verify()
        # A PNG's EXIF may follow its pixels, where Pillow finds it only by decoding them.
        needs_decoding = image.has_transparency_data or b"eXIf" in content
    if needs_decoding:
        with DECODING:
            image.load()
            if image.has_transparency_data and image.convert("RGBA").getchannel("A").getextrema() != (255, 255):
                return False
    return _turn_upright(image) is None


def _turn_upright(image: Image.Image) -> Image.Transpose | None:
    """Pillow's exif_transpose also writes the other tags back, and raises on one that a camera mistyped."""
    try:
        return _TURNS.get(Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, struct.error):  # viewers ignore EXIF that they can't read
        return None


@contextmanager
def _as_sample_error(subject: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise SampleError(f"{subject} is missing.") from None
    except UnidentifiedImageError:
        raise SampleError(f"{subject} can't be read: it is none of {', '.join(_FORMATS)}.") from None
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise SampleError(f"{subject} can't be read: {error}.") from None
