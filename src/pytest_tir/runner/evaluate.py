"""Turns a sample into a result. Workers call this, and so does the pool."""

from __future__ import annotations

import traceback
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from msgspec.structs import replace

from pytest_tir.core.control import Control
from pytest_tir.core.errors import EndpointGone, SampleError, Stopped
from pytest_tir.core.files import cache_dir
from pytest_tir.core.picture import Picture
from pytest_tir.core.result import Result, Status, ToolCall, Turn
from pytest_tir.core.sample import Sample
from pytest_tir.core.settings import Settings
from pytest_tir.core.text import well_formed
from pytest_tir.data.dataset import Dataset, image_path
from pytest_tir.data.images import load_picture
from pytest_tir.providers.client import Client, Connection
from pytest_tir.providers.endpoint import Redactor
from pytest_tir.providers.faults import Fault
from pytest_tir.providers.request import Conversation
from pytest_tir.runner.rescore import rescored
from pytest_tir.scoring.judge import ask_judge
from pytest_tir.scoring.question import question_of
from pytest_tir.tools.loop import Step, converse
from pytest_tir.tools.toolbox import Toolbox


@dataclass(frozen=True, repr=False)
class Plan:
    """What the controller settles before the samples start."""

    settings: Settings
    model: Connection | None
    judge: Connection | None
    # Replies that are already paid for, and need only their scores.
    replies: dict[int, Result] = field(default_factory=dict)


class Outcome(msgspec.Struct, frozen=True):
    result: Result
    images: dict[str, bytes] = {}  # of the trajectory, by path in the run folder
    tokens: int = 0  # spent just now
    request_failed: bool = False
    stop_reason: str | None = None


def toolbox_for(settings: Settings, pictures: Sequence[Picture], dataset: Dataset, control: Control) -> Toolbox | None:
    if settings.tools == "image":
        from pytest_tir.tools.image_tools import ImageTools

        return ImageTools(pictures)
    if settings.tools == "python":
        from pytest_tir.tools.python_tool import PythonTool
        from pytest_tir.tools.sandbox import Limits

        return PythonTool(pictures, Limits(settings.tool_timeout), places_with_answers(settings, dataset), control)
    return None


def places_with_answers(settings: Settings, dataset: Dataset) -> list[Path]:
    runs = map(Path, filter(None, (settings.run_dir, settings.resume, settings.baseline, "tir-runs")))
    return [dataset.index, dataset.index.parent, dataset.folder, dataset.folder / "data", cache_dir(), *runs]


def opening(settings: Settings, prompt: str, pictures: Sequence[Picture], toolbox: Toolbox | None) -> Conversation:
    conversation = Conversation(tools=toolbox.definitions if toolbox else None, max_pixels=settings.max_pixels)
    if settings.system_prompt:
        conversation.messages.append({"role": "system", "content": settings.system_prompt})
    conversation.say(prompt, pictures)
    return conversation


class Evaluator:
    def __init__(self, plan: Plan, dataset: Dataset | None, control: Control) -> None:
        self._plan, self._dataset, self._control = plan, dataset, control
        self._model, self._judge = (Client(c, control) if c else None for c in (plan.model, plan.judge))
        self._redactor = Redactor(secret for c in (plan.model, plan.judge) if c for secret in c.endpoint.secrets)

    def close(self) -> None:
        for client in filter(None, (self._model, self._judge)):
            client.close()

    def evaluate(self, sample: Sample) -> Outcome | None:
        """Never raises: a fault is an `error` result. None if the run stopped before there was a reply."""
        if self._control.stopping.is_set():
            return None
        outcome = Outcome(self._plan.replies.get(sample.id) or Result(**sample.record(), status=Status.ERROR))
        strategy, subject = self._plan.settings.judge_mode, ""
        try:
            if outcome.result.response is None:
                outcome = self._ask_model(sample)
            outcome = replace(outcome, result=rescored(outcome.result, strategy))
            if outcome.result.score is None and self._judge:
                subject = "The judge failed, and the model's reply is kept. "
                said = ask_judge(self._judge, question_of(sample), outcome.result.response or "")
                result = rescored(replace(outcome.result, judge_reply=said.text), strategy)
                return replace(
                    outcome,
                    result=result,
                    tokens=outcome.tokens + (said.prompt_tokens or 0) + (said.completion_tokens or 0),
                )
            return outcome
        except Exception as error:  # A bug of ours must not lose the reply, or show a key in a traceback's locals.
            if isinstance(error, Stopped) and outcome.result.response is None:
                return None
            detail = str(error) if isinstance(error, SampleError) else f"Internal error: {traceback.format_exc(-3)}"
            message = well_formed(self._redactor.message(subject + detail))
            return replace(
                outcome,
                result=replace(outcome.result, status=Status.ERROR, score=None, error=message),
                request_failed=isinstance(error, Fault),
                stop_reason=message if isinstance(error, EndpointGone) else None,
            )

    def _ask_model(self, sample: Sample) -> Outcome:
        assert self._model
        assert self._dataset
        settings = self._plan.settings
        pictures = [load_picture(image_path(self._dataset.folder, name)) for name in sample.images]
        with ExitStack() as stack:
            if toolbox := toolbox_for(settings, pictures, self._dataset, self._control):
                stack.enter_context(closing(toolbox))
            conversation = opening(settings, sample.prompt, pictures, toolbox)
            steps = converse(self._model, conversation, toolbox, settings.max_turns)
        replies = [step.reply for step in steps]
        trajectory, images = self._trajectory(sample, steps[:-1])
        result = Result(
            **sample.record(),
            status=Status.ERROR,
            response=replies[-1].text,
            thinking=replies[-1].thinking,
            finish_reason=replies[-1].finish_reason,
            prompt_tokens=_total([reply.prompt_tokens for reply in replies]),
            completion_tokens=_total([reply.completion_tokens for reply in replies]),
            seconds=round(sum(reply.seconds for reply in replies), 4),
            image_bytes=[picture.file_bytes for picture in pictures],
            shrunk=conversation.shrinkings(),
            adaptations=self._model.dialect.changes(),
            trajectory=trajectory,
        )
        return Outcome(result, images, result.tokens)

    def _trajectory(self, sample: Sample, steps: list[Step]) -> tuple[list[Turn], dict[str, bytes]]:
        turns = []
        images: dict[str, bytes] = {}
        for number, step in enumerate(steps, 1):
            calls = []
            for call in step.calls:
                names = []
                for picture in call.output.pictures:
                    names.append(f"trajectories/{sample.id}/turn{number}-{len(images) + 1}{picture.suffix}")
                    with picture.open() as file:
                        images[names[-1]] = file.read()
                name, arguments, output = (
                    well_formed(self._redactor.reply(text)) for text in (call.name, call.arguments, call.output.text)
                )
                calls.append(ToolCall(name, arguments, output, call.output.failed, names))
            turns.append(Turn(step.reply.text, step.reply.thinking, calls))
        return turns, images


def _total(counts: list[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None
