"""--dataset demo: a small, mostly easy draw that is kept in the cache."""

from __future__ import annotations

from pathlib import Path

import PIL
from msgspec.structs import replace

from pytest_tir.core.files import cache_dir
from pytest_tir.data.cached_folders import fill_once
from pytest_tir.data.generate.spec import SampleSpec
from pytest_tir.data.generate.tasks import TASKS
from pytest_tir.data.generate.writer import GENERATOR_VERSION, write_sample
from pytest_tir.data.index import write_index

_SEED = 0
_LEVELS = (0, 0, 0, 1)
# A task's kind of question changes every six indexes, so these reach three kinds.
_INDEXES = (0, 1, 6, 12)


def demo_folder(check_contents: bool = False) -> Path:
    return fill_once(cache_dir() / "datasets" / f"demo-{GENERATOR_VERSION}-{PIL.__version__}", _draw, check_contents)


def _draw(folder: Path) -> None:
    specs = [
        SampleSpec(_SEED, task, index, level) for index, level in zip(_INDEXES, _LEVELS, strict=True) for task in TASKS
    ]
    samples = [write_sample(folder, spec) for spec in specs]
    write_index(folder, [replace(sample, meta_data=sample.meta_data | {"demo": True}) for sample in samples])
