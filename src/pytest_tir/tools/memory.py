"""Bounds the sandboxes that are alive at once by the machine's memory, across threads and processes."""

from __future__ import annotations

import errno
import hashlib
import re
import socket
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pytest_tir.core.control import Control
from pytest_tir.core.files import cache_dir
from pytest_tir.core.text import counted

_POLL_SECONDS = 0.05


class Memory(NamedTuple):
    total_megabytes: int
    free_megabytes: int


def machine_memory(root: Path = Path("/")) -> Memory:
    """The least of what the machine and each control group around this process allow."""
    kilobytes = dict(re.findall(r"(\w+): +(\d+)", (root / "proc/meminfo").read_text()))
    total, free = int(kilobytes["MemTotal"]) << 10, int(kilobytes["MemAvailable"]) << 10
    for limit, used in _control_group_limits(root):
        total, free = min(total, limit), min(free, limit - used)
    return Memory(total >> 20, free >> 20)


def _control_group_limits(root: Path) -> Iterator[tuple[int, int]]:
    """Each limit in bytes, and how much of it is taken by memory that the kernel can't reclaim."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, name = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, limit_file = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
        # A container sees its own group at the top, whatever its name is.
        for group in (Path(name), *Path(name).parents):
            folder = root / "sys/fs/cgroup" / mount / group.relative_to("/")
            with suppress(OSError, ValueError):  # no such group here, or "max"
                limit = int((folder / limit_file).read_text())
                usage = (folder / "memory.stat").read_text()
                yield limit, sum(map(int, re.findall(r"(?m)^(?:anon|shmem|total_rss|total_shmem) (\d+)", usage)))


class Slots:
    """A slot is a name in Linux's abstract socket namespace, which the kernel frees even if its holder is killed.

    All the runs that share a cache folder share the slots. A trial holds at most one, so waiting can't deadlock.
    """

    def __init__(self, count: int, control: Control) -> None:
        self._count, self._control = count, control
        self._prefix = f"\0pytest-tir-sandbox-{hashlib.sha256(bytes(cache_dir())).hexdigest()[:16]}"
        self._has_told = False

    def take(self) -> socket.socket:
        """Waits for a slot, which closing the result gives back. Raises Stopped if the run stops meanwhile."""
        while not (slot := next(filter(None, map(self._try, range(self._count))), None)):
            if not self._has_told:
                self._has_told = True
                self._control.say(f"The free memory holds {counted(self._count, 'Python session')}, so others wait.")
            self._control.sleep(_POLL_SECONDS)
        return slot

    def _try(self, number: int) -> socket.socket | None:
        slot = socket.socket(socket.AF_UNIX)
        try:
            slot.bind(f"{self._prefix}-{number}")
        except OSError as error:
            slot.close()
            if error.errno == errno.EADDRINUSE:
                return None
            raise
        return slot
