"""Writes a file that a command was asked for."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from pytest_tir.core.errors import UsageError
from pytest_tir.core.files import write_atomically


def write_output(path: Path, text: str | Iterator[str], force: bool) -> None:
    """Replaces an existing file only with `force`."""
    if path.exists() and not force:
        raise UsageError(f"{path} exists. To replace it, add --force.")
    write_atomically(path, text)
    print(f"Wrote {path}")
