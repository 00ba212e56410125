"""report.html: one file that opens offline."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jinja2
import msgspec
from markupsafe import Markup

from pytest_tir.core.result import Result, Status
from pytest_tir.core.summary import Summary
from pytest_tir.core.text import clip
from pytest_tir.gate.verdict import Pair
from pytest_tir.report.content import Table, facts, percent, tables
from pytest_tir.report.published import PUBLISHED
from pytest_tir.report.thumbnails import thumbnails

_PAGE = Path(__file__).with_name("page")
# samples.jsonl has every text whole.
_RESPONSE_LENGTH, _DETAIL_LENGTH = 12_000, 3_000
_STATUS_ORDER = (
    Status.ERROR,
    Status.TRUNCATED,
    Status.REFUSED,
    Status.NO_ANSWER,
    Status.WRONG,
    Status.PARTIAL,
    Status.CORRECT,
)


def html_report(
    summary: Summary,
    results: Mapping[int, Result],
    baseline: Mapping[int, Result],
    pairs: Mapping[int, Pair],
    in_a_hurry: bool = False,
) -> Iterator[str]:
    """The page in pieces, so that it is never in memory whole."""
    changes = {id: round(now - before, 6) for id, (before, now) in pairs.items()}

    def rank(result: Result) -> tuple[Any, ...]:
        """Regressions first, and among them those of the subsets that failed."""
        change = min(0, changes.get(result.id, 0))
        failed = result.task in summary.subsets and summary.subsets[result.task].verdict == "fail"
        return change == 0, not failed, change, _STATUS_ORDER.index(result.status), result.id

    ordered = sorted(results.values(), key=rank)
    inputs = (name for result in ordered for name in result.images)
    shown = (name for result in ordered for turn in result.trajectory for call in turn.calls for name in call.images)
    pictures = thumbnails(Path(summary.data.folder), inputs, in_a_hurry) if summary.data.folder else {}
    pictures |= thumbnails(Path(summary.run_dir or ""), shown, in_a_hurry)
    script = (_PAGE / "report.js").read_text(encoding="utf-8")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_PAGE), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["percent"] = percent
    return environment.get_template("report.html").generate(
        summary=summary,
        facts=facts(summary),
        tables=tables(summary),
        published=_published(summary) if summary.data.name == "tir-bench" else None,
        statuses=[status for status in _STATUS_ORDER if status in summary.statuses],
        index=_json([[result.task, result.status, changes.get(result.id, 0)] for result in ordered]),
        # Each sample is parsed only when it is shown, so the page opens at once however long the responses are.
        samples=(_json(_sample(result, baseline.get(result.id), pictures)) for result in ordered),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _json(value: object) -> Markup:
    """With no "<" in it, nothing can close the script element."""
    return Markup(msgspec.json.encode(value).replace(b"<", rb"\u003c").decode())


def _published(summary: Summary) -> Table:
    rows = [
        [name, percent(row.accuracy), *(f"{scores[name]:.1f}%" for scores in PUBLISHED.values())]
        for name, row in summary.rows.items()
        if name != "overall" or not summary.partial
    ]
    return [["subset", "this run", *PUBLISHED], *rows]


def _sample(result: Result, before: Result | None, pictures: Mapping[str, str]) -> dict[str, Any]:
    return {
        "name": result.name,
        "prompt": clip(result.prompt, _DETAIL_LENGTH),
        "reference": result.answer,
        "images": [pictures[name] for name in result.images if name in pictures],
        "now": _attempt(result, pictures),
        "before": _attempt(before, None) if before else None,
    }


def _attempt(result: Result, pictures: Mapping[str, str] | None) -> dict[str, Any]:
    turns = [
        {
            "text": clip(f"{turn.thinking}\n{turn.text}".strip(), _DETAIL_LENGTH),
            "calls": [
                {
                    "name": clip(call.name, 100),
                    "arguments": clip(call.arguments, _DETAIL_LENGTH),
                    "output": clip(call.output, _DETAIL_LENGTH),
                    "failed": call.failed,
                    "images": [[name, pictures[name]] for name in call.images if pictures and name in pictures],
                }
                for call in turn.calls
            ],
        }
        for turn in result.trajectory
    ]
    return {
        "status": result.status,
        "score": result.score,
        "extracted": result.extracted,
        "strategy": result.strategy,
        "response": clip(result.response or "", _RESPONSE_LENGTH),
        "thinking": clip(result.thinking, _DETAIL_LENGTH),
        "problems": [*filter(None, [result.error]), *(f"Image shrunk from {how}" for how in result.shrunk)],
        "turns": turns,
    }
