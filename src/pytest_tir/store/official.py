"""The results format of TIR-Bench's own scripts."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path

from pytest_tir.core.errors import UsageError
from pytest_tir.core.result import Result, Status
from pytest_tir.core.text import well_formed
from pytest_tir.data.index import parse_samples, read_records
from pytest_tir.data.records import fields_of, index_record

MAX_MEGABYTES = 2048


def read_official(path: Path) -> list[Result]:
    """Results that still need their scores. A null response is a request that failed, and stays an error."""
    records = read_records(path, MAX_MEGABYTES)
    results = []
    for sample, (place, record) in zip(parse_samples(records, path), records.items(), strict=True):
        fields = fields_of(record)
        if "model_response" not in fields:
            raise UsageError(f"{path}: {place} has no 'model_response'.")
        response = fields["model_response"]
        if isinstance(response, list):
            response = response[0] if response else None
        if response is not None and type(response) not in (str, int, float):
            raise UsageError(f"{path}: {place} needs a 'model_response' that is text, or a list of texts.")
        finish_reason = fields.get("finish_reason")
        results.append(
            Result(
                **sample.record(),
                status=Status.ERROR,
                error="The file holds no response for this sample.",
                response=None if response is None else well_formed(str(response)),
                finish_reason=finish_reason if finish_reason in ("length", "content_filter", "tool_calls") else None,
            )
        )
    return results


def official_json(results: Iterable[Result]) -> str:
    """`finish_reason` is ours: with it, scoring the file again gives the same scores."""
    records = (
        index_record(result)
        | {
            "model_response": result.response,
            "extracted_answer": result.extracted or "",
            "finish_reason": result.finish_reason,
        }
        for result in results
    )
    return json.dumps({str(position): record for position, record in enumerate(records)}, indent=1, ensure_ascii=False)
