"""Results to the one summary that every output shows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from statistics import fmean, median

from pytest_tir.core.checks import Check, Row
from pytest_tir.core.result import Result, Status
from pytest_tir.core.summary import Setup, Summary, Usage, members
from pytest_tir.core.text import counted, one_line
from pytest_tir.gate.verdict import evaluate_gate, rows_of
from pytest_tir.providers.probe import WORD
from pytest_tir.runner.criteria import Criteria


def conclude(
    setup: Setup,
    all_results: Mapping[int, Result],
    criteria: Criteria,
    stop_reason: str | None = None,
    early_failure: Check | None = None,
) -> Summary:
    results = {id: all_results[id] for _, id in members(setup.selected) if id in all_results}
    scores = {id: result.score for id, result in results.items() if result.score is not None}
    baseline = criteria.baseline
    pairs = {id: pair for id in scores if baseline and (pair := baseline.pair(results[id], setup))}
    rows, checks = evaluate_gate(criteria.gate, setup.selected, scores, pairs, criteria.judging)
    for name, ids in rows_of(setup.selected).items():
        _add_details(rows[name], [results[id] for id in ids if id in scores], setup)

    summary = Summary.of(setup)
    summary.overall, summary.checks = rows["overall"], checks
    summary.subsets = {name: rows[name] for name in setup.selected}
    summary.partial = not criteria.gate.is_whole("overall", summary.overall.selected)
    summary.statuses = dict(Counter(str(result.status) for result in results.values()))
    summary.usage = _usage(list(results.values()))
    summary.adaptations = sorted({change for result in results.values() for change in result.adaptations})
    summary.thresholds = criteria.source
    summary.baseline = f"{baseline.summary.run_dir} ({baseline.summary.model})" if baseline else None

    unscored = summary.overall.selected - summary.overall.n
    if unscored and early_failure:
        summary.verdict = rows[early_failure.row].verdict = "fail"
        summary.checks, summary.partial = [early_failure], True
        summary.reasons = [f"{early_failure.reason}; stopped early after {counted(summary.overall.n, 'sample')}"]
    elif unscored:
        errors = Counter(one_line(result.error or "", 400) for result in results.values() if result.score is None)
        summary.reasons = [f"no score for {unscored:,} of {counted(summary.overall.selected, 'sample')}"]
        summary.reasons += [stop_reason] if stop_reason else []
        summary.reasons += [
            f"{counted(n, 'error')}: {error}" for error, n in errors.most_common(3) if error not in (stop_reason or "")
        ]
    elif not criteria.judging:
        summary.verdict = "measured"
        shard = setup.shard
        summary.reasons = [
            f"shard {shard.index}/{shard.count} is not gated alone: use tir merge" if shard else "no gate was asked for"
        ]
    else:
        failed = [check.reason for check in checks if not check.passed]
        summary.verdict = "fail" if failed else "pass"
        summary.reasons = failed or [f"{counted(len(checks), 'check')} made, and none failed"]
    summary.notes = list(_notes(summary, list(results.values()), criteria))
    return summary


def _add_details(row: Row, results: list[Result], setup: Setup) -> None:
    if results and setup.judge:
        row.rules_accuracy = fmean(result.rule_score or 0 for result in results)
    if results and setup.request and setup.request.tools:
        row.mean_turns = fmean(len(result.trajectory) + 1 for result in results)
        row.tool_calls = sum(len(turn.calls) for result in results for turn in result.trajectory)
        row.used_tools = sum(bool(result.trajectory) for result in results)


def _usage(results: list[Result]) -> Usage:
    seconds = sorted(result.seconds for result in results if result.seconds is not None)
    is_counted = any(result.completion_tokens is not None for result in results)
    return Usage(
        prompt_tokens=sum(result.prompt_tokens or 0 for result in results) if is_counted else None,
        completion_tokens=sum(result.completion_tokens or 0 for result in results) if is_counted else None,
        median_seconds=median(seconds) if seconds else None,
        p95_seconds=seconds[int(0.95 * len(seconds))] if seconds else None,
    )


def _notes(summary: Summary, results: list[Result], criteria: Criteria) -> Iterator[str]:
    if summary.verdict == "pass" and criteria.starter_floors and not criteria.baseline:
        yield "These starter floors catch only a broken model. For real ones use tir calibrate, or --baseline."
    if summary.missed_probe_word:
        yield f"The model missed the large word ({WORD}) in the first request's image. Does it see images?"
    if summary.served_model not in (None, summary.model):
        yield f"The server named another model: {summary.served_model!r}, where {summary.model!r} was asked for."
    if count := summary.statuses.get(Status.TRUNCATED):
        yield f"{counted(count, 'sample')} hit the token limit before a final answer, and scored 0. See --max-tokens."
    if count := summary.statuses.get(Status.REFUSED):
        yield f"{counted(count, 'sample')} met a content filter, and scored 0. Its settings may go in --extra-body."
    if (count := summary.statuses.get(Status.NO_ANSWER)) and not summary.judge:
        yield f"{counted(count, 'response')} held no answer that the rules could read. --judge-model reads more."
    if shrunk := [result for result in results if result.shrunk]:
        first = shrunk[0]
        yield f"Images were shrunk in {counted(len(shrunk), 'sample')}, such as {first.name}: {first.shrunk[0]}."
    if summary.adaptations:
        yield f"The server refused our usual request, so {'; '.join(summary.adaptations)}."
    if summary.overall.used_tools == 0:
        yield "The model never called a tool. Does the server parse this model's tool calls?"
    if criteria.baseline:
        yield from criteria.baseline.notes(summary)
        if summary.overall.change and not any(row.change and row.change.detectable for row in summary.rows.values()):
            yield "These samples are too few for the comparison with the baseline to catch a drop reliably."
