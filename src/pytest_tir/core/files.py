"""Where the package keeps files, and how it reads and writes them."""

from __future__ import annotations

import json
import os
import re
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pytest_tir.core.errors import UsageError

_WHITESPACE = re.compile(r"\s*")


def cache_dir() -> Path:
    import platformdirs

    return Path(os.environ.get("TIR_CACHE_DIR") or platformdirs.user_cache_dir("pytest-tir")).expanduser().absolute()


def packaged_project() -> Path:
    """The folder with the shipped conftest.py, tests_tir/ and thresholds.yaml: in the wheel, or the checkout."""
    package = Path(__file__).parents[1]
    return package / "project" if (package / "project").is_dir() else package.parents[1]


def write_atomically(path: Path, content: str | bytes | Iterator[str]) -> None:
    """Readers see the old file or the new one, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with temporary.open("wb", buffering=1 << 18) as file:
            for piece in [content] if isinstance(content, str | bytes) else content:
                file.write(piece.encode(errors="replace") if isinstance(piece, str) else piece)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def read_limited(path: Path, max_megabytes: int) -> bytes:
    try:
        if path.stat().st_size > max_megabytes * 1_000_000:
            raise UsageError(f"{path} is larger than the limit of {max_megabytes} MB.")
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"Can't read {path}: {error.strerror}.") from None


def read_json_values(path: Path, max_megabytes: int) -> list[Any]:
    """The file's top-level values: one for JSON, one a line for JSON Lines."""
    data = read_limited(path, max_megabytes)

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found:
                raise UsageError(f"{path}: the key {key!r} is given twice in one object.")
            found[key] = value
        return found

    decoder = json.JSONDecoder(object_pairs_hook=without_repeats)
    values, position = [], 0
    try:
        text = data.decode(json.detect_encoding(data)).rstrip()
        while position < len(text):
            gap = _WHITESPACE.match(text, position)
            value, position = decoder.raw_decode(text, gap.end() if gap else position)
            values.append(value)
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 (byte {error.start}). Save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        raise UsageError(f"{path}, line {error.lineno}: not valid JSON or JSON Lines ({error.msg}).") from None
    except (RecursionError, ValueError):
        raise UsageError(f"{path} is nested too deeply, or holds a number with thousands of digits.") from None
    return values
