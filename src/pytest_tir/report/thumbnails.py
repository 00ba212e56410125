"""Small JPEGs for the report. Decoding every photo takes far longer than a fast run, so they are cached."""

from __future__ import annotations

import hashlib
import io
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pybase64
from PIL import Image

from pytest_tir.core.errors import SampleError
from pytest_tir.core.files import cache_dir, write_atomically
from pytest_tir.data.dataset import image_path
from pytest_tir.data.images import flatten

_SIDE = 256


def thumbnails(folder: Path, names: Iterable[str], cached_only: bool) -> dict[str, str]:
    """Data URLs by name. An image that can't be read has none: its sample already says why."""
    cache, home = cache_dir() / "thumbnails", os.path.abspath(folder)
    found, missing = {}, {}
    for name in set(names):
        with suppress(OSError, ValueError):
            stat = os.stat(os.path.join(folder, name))
            key = repr((home, name, stat.st_size, stat.st_mtime_ns, _SIDE))
            missing[name] = os.path.join(cache, f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.jpg")
            with io.FileIO(missing[name]) as cached:
                found[name] = _data_url(cached.readall())
            del missing[name]
    if missing and not cached_only:
        with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
            made = pool.map(lambda name: _make(folder, name, Path(missing[name])), missing)
            found |= zip(missing, map(_data_url, made), strict=True)
    return {name: url for name, url in found.items() if url}


def _data_url(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{pybase64.b64encode_as_string(jpeg)}" if jpeg else ""


def _make(folder: Path, name: str, cached: Path) -> bytes:
    buffer = io.BytesIO()
    try:
        with Image.open(image_path(folder, name)) as image:
            image.draft("RGB", (_SIDE, _SIDE))
            small = flatten(image)
        small.thumbnail((_SIDE, _SIDE))
        small.info.clear()
        small.save(buffer, "JPEG", quality=70)
    except (OSError, ValueError, SyntaxError, EOFError, SampleError, Image.DecompressionBombError):
        return b""
    with suppress(OSError):  # a read-only cache only makes the next report slower
        write_atomically(cached, buffer.getvalue())
    return buffer.getvalue()
