"""Scores a stored reply by today's rules. It asks no model."""

from __future__ import annotations

from msgspec.structs import replace

from pytest_tir.core.errors import UsageError
from pytest_tir.core.result import Result, Status
from pytest_tir.core.sample import Sample
from pytest_tir.scoring.grade import grade_by_judge, grade_by_rules, needs_judge
from pytest_tir.scoring.question import question_of
from pytest_tir.scoring.scorers import reference_problem


def rescored(result: Result, judge_strategy: str | None) -> Result:
    """Where the judge is needed and its reply is not stored, the result is an error that has a rule score."""
    if (response := result.response) is None:
        return result
    grade = by_rules = grade_by_rules(result, response, result.finish_reason)
    result = replace(result, rule_score=by_rules.score)
    if needs_judge(judge_strategy, result, response, by_rules):
        if result.judge_reply is None:
            error = result.error or "The judge has not read this response."
            return replace(result, status=Status.ERROR, score=None, extracted=None, strategy=None, error=error)
        grade = grade_by_judge(judge_strategy, result, result.judge_reply, by_rules)
    return replace(
        result, status=grade.status, score=grade.score, extracted=grade.extracted, strategy=grade.strategy, error=None
    )


def refuse_unscorable(samples: list[Sample] | list[Result]) -> None:
    for sample in samples:
        if problem := reference_problem(sample, question_of(sample)):
            raise UsageError(f"Sample {sample.name}: its answer {sample.answer[:80]!r} {problem}.")
