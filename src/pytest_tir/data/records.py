"""Checks a record of an index, and makes it a sample in one spelling."""

from __future__ import annotations

import ntpath
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

import msgspec

from pytest_tir.core.sample import Sample
from pytest_tir.core.text import well_formed

MAX_PROMPT_LENGTH = 100_000
# A subset is also a pytest marker and a row beside "overall".
_RESERVED = {"overall", "skip", "skipif", "xfail", "parametrize", "usefixtures", "filterwarnings", "timeout"}


def fields_of(record: object) -> dict[str, Any]:
    """The record with its field names in lower case. Raises ValueError."""
    if not isinstance(record, Mapping):
        raise ValueError("is not a JSON object")
    fields = {key.strip().lower(): value for key, value in record.items()}
    if len(fields) < len(record):
        raise ValueError("has two fields whose names differ only in case")
    return fields


def parse_sample(record: object) -> Sample:
    """Raises ValueError with the rest of a sentence that starts with the record's name."""
    fields = fields_of(record)
    for name in ("id", "task", "prompt", "answer", "image_1"):
        if fields.get(name) is None or not str(fields[name]).strip():
            raise ValueError(f"has no {name!r}")
    if not re.fullmatch(r"-?\d{1,18}(\.0)?", str(fields["id"]).strip()):
        raise ValueError(f"has the id {fields['id']!r}, which is not an integer")
    task = unicodedata.normalize("NFKC", str(fields["task"])).strip().lower()
    if not re.fullmatch(r"[^\W_][\w-]{0,63}", task) or task in _RESERVED:
        raise ValueError(f"has the task {task!r}, which is reserved or not made of letters, digits, '_' and '-'")
    if not isinstance(fields["prompt"], str) or len(fields["prompt"]) > MAX_PROMPT_LENGTH:
        raise ValueError(f"needs a 'prompt' that is text of at most {MAX_PROMPT_LENGTH:,} characters")
    if fields.get("image_3"):
        raise ValueError("has 'image_3', but a sample has at most two images")
    if not isinstance(meta_data := fields.get("meta_data") or {}, dict):
        raise ValueError("has a 'meta_data' that is not an object")
    try:
        msgspec.json.encode(meta_data)
    except (UnicodeError, RecursionError):
        raise ValueError("has a 'meta_data' that is nested too deeply or is not valid Unicode") from None
    return Sample(
        id=int(str(fields["id"]).strip().removesuffix(".0")),
        task=task,
        prompt=well_formed(fields["prompt"]),
        answer=_answer_text(fields["answer"]),
        image_1=relative_path(fields["image_1"]),
        image_2=relative_path(fields["image_2"]) if fields.get("image_2") else None,
        meta_data=meta_data,
    )


def _answer_text(answer: object) -> str:
    if isinstance(answer, list) and answer and all(type(item) in (int, str) for item in answer):
        return well_formed(f"[{', '.join(map(str, answer))}]")
    if type(answer) not in (str, int, float):
        raise ValueError("needs an 'answer' that is text, a number or a list of numbers")
    return well_formed(str(answer).strip())


def relative_path(name: object) -> str:
    """The path with forward slashes. Raises ValueError if it could leave its folder on any system."""
    path = str(name).strip().replace("\\", "/")
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if (
        not isinstance(name, str)
        or "\0" in path
        or path[:1] == "/"
        or ntpath.splitdrive("/".join(parts))[0]
        or ".." in parts
    ):
        raise ValueError(f"names {name!r}, which is not a path inside the data folder")
    return well_formed("/".join(parts) or ".")
