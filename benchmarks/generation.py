"""How long `tir generate` takes for 1,300 samples.

python benchmarks/generation.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

with tempfile.TemporaryDirectory() as folder:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "pytest_tir", "generate", folder, "--per-task=100", "--seed=1"], check=True)
    seconds = time.perf_counter() - started
    size = sum(path.stat().st_size for path in Path(folder).rglob("*"))
print(f"{seconds:.0f} s on {os.cpu_count()} cores, {size / 1e6:.0f} MB")
