"""What came of one sample: a line of samples.jsonl."""

from __future__ import annotations

from typing import Annotated

import msgspec

from pytest_tir.data.sample import Sample
from pytest_tir.scoring.grade import Status
from pytest_tir.text import one_line

Score = Annotated[float, msgspec.Meta(ge=0, le=1)]


class ToolCall(msgspec.Struct, frozen=True):
    name: str
    arguments: str
    output: str
    failed: bool = False
    images: list[str] = []  # paths inside the run folder


class Turn(msgspec.Struct, frozen=True):
    text: str
    thinking: str
    calls: list[ToolCall]


class Result(Sample, frozen=True, kw_only=True):
    """The index record is part of it, so that rescoring and comparing need no data set."""

    status: Status
    score: Score | None = None
    extracted: str | None = None
    strategy: str | None = None
    rule_score: Score | None = None
    response: str | None = None  # null only where no reply came
    thinking: str = ""
    finish_reason: str | None = None
    judge_reply: str | None = None
    error: str | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    seconds: float | None = None
    image_bytes: list[int] = []
    shrunk: list[str] = []
    adaptations: list[str] = []
    trajectory: list[Turn] = []  # the turns with tool calls, before the response

    def __repr__(self) -> str:
        return f"<Result {self.name}: {self.status}>"

    def describe(self) -> str:
        if self.status is Status.ERROR:
            return one_line(self.error or "")
        extracted = "nothing" if self.extracted is None else one_line(self.extracted, 150)
        score = f" (score {self.score:.2f})" if self.status is Status.PARTIAL else ""
        return f"{self.status}: expected {one_line(self.answer, 150)}, extracted {extracted}{score}"

    @property
    def tokens(self) -> int:
        """Estimated from the text where the server does not count, so that a budget still binds."""
        if self.response is None or self.completion_tokens is not None:
            return (self.prompt_tokens or 0) + (self.completion_tokens or 0)
        return (len(self.prompt) + len(self.response) + len(self.thinking)) // 3 + 1000 * len(self.images)
