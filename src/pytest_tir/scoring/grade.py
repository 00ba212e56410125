"""A response, and what a judge read in it, to a status and a score."""

from __future__ import annotations

from dataclasses import dataclass

from pytest_tir.core.result import Status
from pytest_tir.core.sample import Sample
from pytest_tir.core.text import clip
from pytest_tir.scoring.extract import Extraction, extract
from pytest_tir.scoring.judge import read_judge
from pytest_tir.scoring.question import Kind, Question, question_of
from pytest_tir.scoring.scorers import score_answer

# Raise this when a change to the rules, or to the judge's prompt, can change a score.
SCORER_VERSION = 1


@dataclass(frozen=True)
class Grade:
    status: Status
    score: float = 0.0
    extracted: str | None = None
    strategy: str | None = None


def grade_by_rules(sample: Sample, response: str, finish_reason: str | None) -> Grade:
    if finish_reason == "content_filter":
        return Grade(Status.REFUSED)
    question, cut_off = question_of(sample), finish_reason == "length"
    grade = _grade(sample, question, extract(question, response, cut_off))
    return Grade(Status.TRUNCATED) if cut_off and grade.status is Status.NO_ANSWER else grade


def needs_judge(strategy: str | None, sample: Sample, response: str, by_rules: Grade) -> bool:
    """A reply that was cut off is not shown to the judge, which would take a passing guess for its answer."""
    if strategy is None or by_rules.status in (Status.TRUNCATED, Status.REFUSED):
        return False
    has_text = bool(extract(Question("", Kind.TEXT), response).answer)
    return has_text and question_of(sample).kind is not Kind.TEXT and (strategy == "llm" or by_rules.score == 0)


def grade_by_judge(strategy: str | None, sample: Sample, said: str, by_rules: Grade) -> Grade:
    question = question_of(sample)
    answer = read_judge(question, said)
    return by_rules if answer is None and strategy != "llm" else _grade(sample, question, Extraction(answer, "judge"))


def _grade(sample: Sample, question: Question, found: Extraction) -> Grade:
    if found.answer is None:
        return Grade(Status.NO_ANSWER)
    score = score_answer(sample, question.kind, found.answer)
    status = Status.CORRECT if score == 1 else Status.PARTIAL if score else Status.WRONG
    return Grade(status, score, clip(found.answer, 300) if question.kind is Kind.TEXT else found.answer, found.strategy)
