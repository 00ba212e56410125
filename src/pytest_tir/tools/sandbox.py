"""Starts the kernel under bubblewrap, seeing only the interpreter, its libraries and one sample's images."""

from __future__ import annotations

import json
import os
import shutil
import site
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO

import PIL

from pytest_tir.core.errors import SampleError
from pytest_tir.core.picture import Picture
from pytest_tir.tools import seccomp
from pytest_tir.tools.toolbox import MAX_OUTPUT_SIDE

FIX = (
    "--tools python needs Linux and bubblewrap 0.7 or later (apt-get install bubblewrap). On Ubuntu 24.04, also run "
    "`sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`. A container must allow user namespaces. "
    "--tools image needs no sandbox."
)
_WORKING_FOLDER = "/sample"
_ENVIRONMENT = {
    "HOME": "/tmp",
    "LANG": "C.UTF-8",
    "MPLBACKEND": "module://figures",
    # Each thread of a numerical library reserves memory, and sixteen sessions share the cores anyway.
    **dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"),
    "MALLOC_ARENA_MAX": "2",
}


@dataclass(frozen=True)
class Limits:
    processor_seconds: float = 30.0
    memory_megabytes: int = 4096
    disk_megabytes: int = 512  # half for the working folder, and half for /tmp
    output_characters: int = 10_000
    images_per_call: int = 8
    image_side: int = MAX_OUTPUT_SIDE

    @property
    def clock_seconds(self) -> float:
        """Longer than the processor time, so that a busy machine does not cost the model its answer."""
        return 3 * self.processor_seconds


def start_kernel(files: Mapping[str, Picture], limits: Limits, hidden: Sequence[Path]) -> subprocess.Popen[bytes]:
    bwrap = shutil.which("bwrap")
    if sys.platform != "linux" or bwrap is None:
        raise SampleError("bubblewrap is not installed.")
    interpreter = os.path.realpath(sys.executable)
    with ExitStack() as stack:
        passed = []

        def descriptor(source: Path | bytes) -> str:
            file: IO[bytes]
            if isinstance(source, Path):
                file = stack.enter_context(source.open("rb"))
            else:
                file = stack.enter_context(tempfile.TemporaryFile())
                file.write(source)
                file.seek(0)
            passed.append(file.fileno())
            return str(file.fileno())

        command = [
            bwrap,
            "--unshare-all",
            "--die-with-parent",
            "--new-session",
            "--cap-drop",
            "ALL",
            "--hostname",
            "sandbox",
        ]
        command += ["--seccomp", descriptor(seccomp.program()), "--dev", "/dev"]
        for folder in ("/tmp", _WORKING_FOLDER):
            command += ["--size", str(limits.disk_megabytes << 19), "--tmpfs", folder]
        command += _mounts(interpreter, hidden)
        for name, picture in files.items():
            command += ["--ro-bind-data", descriptor(picture.source), f"{_WORKING_FOLDER}/{name}"]
        command += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", _WORKING_FOLDER]
        setup = {"images": list(files), "path": _package_folders(), "clock_seconds": limits.clock_seconds} | asdict(
            limits
        )
        command += [interpreter, "-I", "-S", "-X", "utf8", "/kernel/kernel.py", json.dumps(setup)]
        # There is no /proc, which the loader would need to find libraries relative to the interpreter.
        environment = _ENVIRONMENT | {"LD_LIBRARY_PATH": os.path.realpath(Path(sys.base_prefix, "lib"))}
        pipe = subprocess.PIPE
        return subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment, pass_fds=passed, start_new_session=True
        )


def _package_folders() -> list[str]:
    folders = [*site.getsitepackages(), str(Path(PIL.__file__).parents[1])]
    return list(dict.fromkeys(os.path.realpath(folder) for folder in folders if os.path.isdir(folder)))


def _mounts(interpreter: str, hidden: Sequence[Path]) -> Iterator[str]:
    """Library folders only, never a whole prefix: the data may lie beside the environment, or inside it."""
    own = [os.path.join(sys.base_prefix, "lib"), sysconfig.get_path("stdlib"), *_package_folders(), interpreter]
    shown = ["/usr/lib", "/usr/lib64", "/lib", "/lib64", "/etc/ld.so.cache", *map(os.path.realpath, own)]
    shown = [path for path in dict.fromkeys(shown) if os.path.exists(path)]
    for path in shown:
        yield from ("--symlink", os.readlink(path), path) if os.path.islink(path) else ("--ro-bind", path, path)
    yield from ("--ro-bind", str(Path(__file__).with_name("guest")), "/kernel")
    covered: list[Path] = []
    for secret in sorted({path.resolve() for path in hidden if path.exists()}):
        is_inside = any(secret.is_relative_to(path) for path in shown)
        is_needed = any(Path(path).is_relative_to(secret) for path in shown)
        if is_inside and not is_needed and not any(secret.is_relative_to(path) for path in covered):
            covered.append(secret)
            if secret.is_dir():
                yield from ("--tmpfs", str(secret), "--remount-ro", str(secret))
            else:
                yield from ("--ro-bind", "/dev/null", str(secret))
