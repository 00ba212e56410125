"""Gives a sandbox that root starts another real user, because Linux exempts root from the limit on threads.

The effective user stays root, without root's privileges, so the sandbox can read an environment that only root can.
"""

from __future__ import annotations

import json
import os
import signal
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

INSIDE = 1
_NOBODY = 65534


def is_needed() -> bool:
    """Root in a rootless container is an ordinary user to the kernel."""
    user_map = Path("/proc/self/uid_map")
    return os.getuid() == 0 and (not user_map.exists() or user_map.read_text().split()[:2] == ["0", "0"])


class UserMapping:
    """Bubblewrap maps one user by itself, so it is made to wait while we map two."""

    def __init__(self, stack: ExitStack) -> None:
        """`stack` closes the pipes."""

        def pipe() -> tuple[BinaryIO, BinaryIO]:
            reading, writing = os.pipe()
            return stack.enter_context(open(reading, "rb", 0)), stack.enter_context(open(writing, "wb", 0))

        self._info, self._its_info = pipe()
        self._its_signal, self._signal = pipe()
        self.descriptors = [self._its_info.fileno(), self._its_signal.fileno()]
        self.arguments = ["--unshare-user", "--cap-add", "CAP_SETUID"]
        self.arguments += ["--info-fd", str(self.descriptors[0]), "--userns-block-fd", str(self.descriptors[1])]

    def apply(self) -> None:
        """Call it once bubblewrap has been started. Raises OSError."""
        self._its_info.close()
        said = b""
        while b"}" not in said and (more := self._info.read(4096)):
            said += more
        if not said:
            return  # bubblewrap failed, and has printed why
        child = json.loads(said)["child-pid"]
        try:
            Path(f"/proc/{child}/uid_map").write_text(f"0 0 1\n{INSIDE} {_NOBODY} 1\n")
            Path(f"/proc/{child}/setgroups").write_text("deny")
            Path(f"/proc/{child}/gid_map").write_text(f"{os.getgid()} {os.getgid()} 1\n")
        except OSError as error:
            os.kill(child, signal.SIGKILL)
            raise OSError(f"root needs CAP_SETUID here ({error.strerror}). Grant it, or run as another user.") from None
        self._signal.write(b"1")
