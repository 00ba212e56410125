"""Results to the one summary that every output shows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from statistics import fmean, median

from pytest_tir.core.checks import Row
from pytest_tir.core.result import Result, Status, TrialKey
from pytest_tir.core.summary import Setup, Summary, Usage, members
from pytest_tir.core.text import counted, one_line
from pytest_tir.runner.criteria import Criteria


def conclude(
    setup: Setup,
    all_results: Mapping[TrialKey, Result],
    criteria: Criteria,
    stop_reason: str | None,
    resume_command: Callable[[Mapping[str, str | None]], str] | None,
) -> Summary:
    """`resume_command` takes the flags to set or, with None, to leave out."""
    ids = {id for _, id in members(setup.selected)}
    results = [result for result in all_results.values() if result.id in ids]
    summary, baseline = Summary.of(setup), criteria.baseline
    if not ids:
        summary.reasons = ["every selected sample was skipped"]
        return summary
    decision = criteria.decide(setup, all_results)
    for name, row in decision.rows.items():
        _add_details(row, [r for r in results if r.score is not None and name in (r.task, "overall")], setup)
    summary.verdict, summary.checks, summary.reasons = decision.verdict, decision.checks, decision.reasons
    summary.overall, summary.subsets = decision.rows["overall"], {name: decision.rows[name] for name in setup.selected}
    summary.repeats, summary.stopped_early = max(1, decision.rounds), decision.stopped_early
    summary.partial = decision.stopped_early or len(ids) < sum(setup.data.sizes.values())
    summary.statuses = dict(Counter(str(result.status) for result in results))
    summary.usage = _usage(results)
    summary.adaptations = sorted({change for result in results for change in result.adaptations})
    summary.thresholds = criteria.source
    summary.baseline = f"{baseline.summary.run_dir} ({baseline.summary.model})" if baseline else None
    if decision.verdict == "incomplete":
        summary.reasons = _why_incomplete(results, len(ids), decision.rounds, stop_reason)
        summary.resume_command = resume_command({}) if resume_command else None
    elif decision.verdict == "measured":
        shard = setup.shard
        summary.reasons = [
            f"shard {shard.index}/{shard.count} is not gated alone: use tir merge" if shard else "no gate was asked for"
        ]
    summary.notes = list(_notes(summary, results, criteria))
    return summary


def _why_incomplete(results: list[Result], selected: int, round: int, stop_reason: str | None) -> list[str]:
    unscored = selected - sum(result.repeat == round and result.score is not None for result in results)
    errors = Counter(one_line(result.error or "", 400) for result in results if result.score is None)
    return [
        f"no score for {unscored:,} of {counted(selected, 'sample')}" + (f" in repeat {round + 1}" if round else ""),
        *filter(None, [stop_reason]),
        *(f"{counted(n, 'error')}: {error}" for error, n in errors.most_common(3) if error not in (stop_reason or "")),
    ]


def _add_details(row: Row, results: list[Result], setup: Setup) -> None:
    if results and setup.judge:
        row.rules_accuracy = fmean(result.rule_score or 0 for result in results)
    if results and setup.request and setup.request.tools:
        row.mean_turns = fmean(len(result.trajectory) + 1 for result in results)
        row.tool_calls = sum(len(turn.calls) for result in results for turn in result.trajectory)
        row.used_tools = len({result.id for result in results if result.trajectory})


def _usage(results: list[Result]) -> Usage:
    seconds = sorted(result.seconds for result in results if result.seconds is not None)
    is_counted = any(result.completion_tokens is not None for result in results)
    return Usage(
        prompt_tokens=sum(result.prompt_tokens or 0 for result in results) if is_counted else None,
        completion_tokens=sum(result.completion_tokens or 0 for result in results) if is_counted else None,
        median_seconds=median(seconds) if seconds else None,
        p95_seconds=seconds[int(0.95 * len(seconds))] if seconds else None,
        judge_tokens=sum(result.judge_tokens or 0 for result in results) or None,
    )


def _notes(summary: Summary, results: list[Result], criteria: Criteria) -> Iterator[str]:
    if summary.verdict == "pass" and criteria.has_starter_floors and not criteria.baseline:
        yield "These starter floors catch only a broken model. For real ones use tir calibrate, or --baseline."
    if summary.missed_probe_word:
        yield "The model missed the large words in the first requests' images. Does it see images?"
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
    if larger := [result for result in results if result.enlarged]:
        first = larger[0]
        example = f"{first.name}: {first.enlarged[0]}"
        yield f"Images were enlarged or padded in {counted(len(larger), 'sample')}, such as {example}."
    if count := sum(r.status is Status.NO_ANSWER and r.thinking_place == "field" and not r.response for r in results):
        yield f"{counted(count, 'sample')} ended with nothing but thinking. Check the server's reasoning parser."
    if summary.adaptations:
        yield f"The server refused our usual request, so {'; '.join(summary.adaptations)}."
    if summary.overall.used_tools == 0:
        yield "The model never called a tool. Does the server parse this model's tool calls?"
    if criteria.baseline:
        yield from criteria.baseline.notes(summary)
