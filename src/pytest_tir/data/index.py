"""Reads an index, and tells by its content which data set it is."""

from __future__ import annotations

import hashlib
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from pytest_tir.core.errors import UsageError
from pytest_tir.core.files import read_json_values
from pytest_tir.core.sample import Sample
from pytest_tir.core.summary import DataIdentity
from pytest_tir.data.records import parse_sample

INDEX_NAME = "TIR-Bench.json"
MAX_INDEX_MEGABYTES = 256
TIR_BENCH_FINGERPRINT = "bbd449e76db193b5"


def identify(samples: Sequence[Sample], folder: Path | None = None) -> DataIdentity:
    digest = hashlib.sha256()
    for sample in sorted(samples, key=lambda sample: sample.id):
        # A list is the same reference with or without its brackets.
        answer = re.sub(r"[\[\] ]", "", sample.answer) if "," in sample.answer else sample.answer
        texts = [unicodedata.normalize("NFC", text) for text in (sample.prompt, answer)]
        digest.update(json.dumps([sample.id, sample.task, *texts, sample.images]).encode())
    fingerprint = digest.hexdigest()[:16]
    if fingerprint == TIR_BENCH_FINGERPRINT:
        name = "tir-bench"
    elif all(sample.meta_data.get("demo") for sample in samples):
        name = "demo"
    else:
        name = "generated" if all(sample.meta_data.get("generated") for sample in samples) else "custom"
    sizes = dict(sorted(Counter(sample.task for sample in samples).items()))
    return DataIdentity(name, fingerprint, sizes, str(folder) if folder else None)


def read_records(path: Path, max_megabytes: int = MAX_INDEX_MEGABYTES) -> list[Any]:
    """The records of a JSON list, of JSON Lines, or of one object that is keyed by position."""
    values = read_json_values(path, max_megabytes)
    if len(values) == 1 and isinstance(values[0], list):
        return values[0]
    if len(values) == 1 and isinstance(values[0], dict) and all(isinstance(v, dict) for v in values[0].values()):
        return list(values[0].values())
    return values


def parse_samples(records: Iterable[object], path: Path) -> list[Sample]:
    samples: dict[int, Sample] = {}
    for position, record in enumerate(records, 1):
        try:
            sample = parse_sample(record)
        except ValueError as error:
            raise UsageError(f"{path}: record {position} {error}.") from None
        if sample.id in samples:
            raise UsageError(f"{path}: record {position} repeats the id {sample.id}.")
        samples[sample.id] = sample
    if not samples:
        raise UsageError(f"{path} holds no samples.")
    return list(samples.values())


def read_index(path: Path) -> list[Sample]:
    return parse_samples(read_records(path), path)


def index_candidates(names: Iterable[str]) -> list[str]:
    """The names that could be the index: TIR-Bench.json alone if it is there."""
    candidates = sorted(name for name in names if re.search(r"(^|/)[^./][^/]*\.(json|jsonl|ndjson)$", name.lower()))
    return [name for name in candidates if name.lower() == INDEX_NAME.lower()][:1] or candidates


def find_index(folder: Path) -> tuple[Path, list[Sample]]:
    readable, problems = {}, []
    for name in index_candidates(entry.name for entry in folder.iterdir() if entry.is_file()):
        try:
            readable[folder / name] = read_index(folder / name)
        except UsageError as error:
            problems.append(str(error))
    if len(readable) > 1:
        names = ", ".join(path.name for path in readable)
        raise UsageError(f"{folder} holds several indexes ({names}). Give one of them to --dataset.")
    if not readable:
        raise UsageError(" ".join(problems) or f"{folder} holds no index, such as {INDEX_NAME}.")
    return readable.popitem()
