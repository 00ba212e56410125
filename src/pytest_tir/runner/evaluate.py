"""Carries out trials in this process: asks the model, grades the reply, and asks the judge where that is needed."""

from __future__ import annotations

import traceback
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from pytest_tir.core.control import Control
from pytest_tir.core.errors import EndpointGone, SampleError, Stopped
from pytest_tir.core.faults import Fault
from pytest_tir.core.message import Conversation
from pytest_tir.core.result import Result, Status
from pytest_tir.core.secrets import Redactor
from pytest_tir.core.settings import Settings
from pytest_tir.core.text import well_formed
from pytest_tir.data.dataset import Dataset, image_path
from pytest_tir.data.image_files import file_hash, load_picture
from pytest_tir.providers.api import Connection
from pytest_tir.providers.client import Client
from pytest_tir.providers.trial_chat import TrialChat
from pytest_tir.runner.concurrency import Concurrency
from pytest_tir.runner.grading import Grader
from pytest_tir.runner.tool_use import agent_for, stored_turns
from pytest_tir.runner.trial import Outcome, Trial
from pytest_tir.scoring.judge import judge_prompt, read_judge
from pytest_tir.scoring.user_scorers import load_user_scorers
from pytest_tir.tools.format import ToolFormat


@dataclass(frozen=True, repr=False)
class Plan:
    """What the first requests settled. Every trial starts from it, so no score depends on the order of samples."""

    settings: Settings
    model: Connection | None
    judge: Connection | None
    tool_format: ToolFormat | None = None
    thinking_place: str | None = None


class LocalEvaluator:
    def __init__(self, plan: Plan, dataset: Dataset | None, control: Control, level: int | None) -> None:
        """`level` is the number of trials at once, or None to find it from how the server responds."""
        self._settings, self._control = plan.settings, control
        self._folder = dataset.folder if dataset else Path()
        self._concurrency = Concurrency(level, plan.settings.request_timeout, control.check)
        # With no model to ask, the judge is what the run waits for.
        pace = {"pace": self._concurrency.request}
        self._model = Client(plan.model, control, **pace) if plan.model else None
        self._judge = Client(plan.judge, control, **({} if plan.model else pace)) if plan.judge else None
        self._agent = (
            agent_for(plan.settings, plan.tool_format, dataset, control) if dataset and plan.tool_format else None
        )
        self._grader = Grader(plan.settings.judge_mode, load_user_scorers(plan.settings.scorer), plan.thinking_place)
        self._redactor = Redactor(secret for c in (plan.model, plan.judge) if c for secret in c.secrets)

    @property
    def capacity(self) -> int:
        return self._concurrency.level

    def close(self) -> None:
        for client in filter(None, (self._model, self._judge)):
            client.close()

    def evaluate(self, trial: Trial) -> Outcome | None:
        """Asks the model or, for a stored reply, the judge."""
        result = trial.stored or Result(**trial.sample.record(), repeat=trial.repeat, status=Status.ERROR)
        client = self._judge if trial.stored else self._model
        if trial.stored and not _waits_for_judge(result := self._grader.graded(result)):
            return Outcome(result)
        assert client
        chat = TrialChat(client) if trial.stored else TrialChat(client, self._settings.max_pixels, is_scored=True)
        try:
            return self._ask_judge(result, chat) if trial.stored else self._ask_model(trial, chat)
        except Stopped:
            return None
        except Exception as error:  # A bug of ours must not end the run, or show a key in a traceback's locals.
            detail = str(error) if isinstance(error, SampleError) else f"Internal error: {traceback.format_exc(-3)}"
            subject = "The judge failed, and the model's reply is kept. " if trial.stored else ""
            message = well_formed(self._redactor.message(subject + detail))
            judge_tokens = (result.judge_tokens or 0) + chat.tokens if trial.stored else None
            return Outcome(
                replace(result, status=Status.ERROR, score=None, error=message, judge_tokens=judge_tokens),
                tokens=chat.tokens,
                request_failed=isinstance(error, Fault),
                stop_reason=message if isinstance(error, EndpointGone) else None,
            )

    def _ask_model(self, trial: Trial, chat: TrialChat) -> Outcome:
        assert self._agent
        paths = [image_path(self._folder, name) for name in trial.sample.images]
        pictures, hashes = list(map(load_picture, paths)), list(map(file_hash, paths))
        trajectory = self._agent.run(chat, trial.sample.prompt, pictures)
        turns, images = stored_turns(trial, trajectory.steps[:-1], self._redactor)
        last = trajectory.steps[-1].reply
        first = next(iter(chat.replies), last)
        # Some servers say "tool_calls" of plain text, or "stop" of a call.
        ending = "tool_calls" if trajectory.ends_in_call else "stop"
        result = Result(
            **trial.sample.record(),
            repeat=trial.repeat,
            status=Status.ERROR,
            response=last.text,
            thinking=last.thinking,
            thinking_place=last.thinking_place,
            finish_reason=last.finish_reason if last.finish_reason in ("length", "content_filter") else ending,
            error=last.refusal,
            prompt_tokens=_total([reply.prompt_tokens for reply in chat.replies]),
            completion_tokens=_total([reply.completion_tokens for reply in chat.replies]),
            seconds=round(sum(reply.seconds for reply in chat.replies), 4),
            in_flight=first.in_flight,
            image_bytes=[picture.file_bytes for picture in pictures],
            image_hashes=hashes,
            image_sizes=[chat.as_sent(picture).size for picture in pictures],
            shrunk=chat.changed_pictures(smaller=True),
            enlarged=chat.changed_pictures(smaller=False),
            token_limit=chat.form.limit,
            logprobs=first.logprobs,
            unparsed_call=trajectory.unparsed_call,
            adaptations=[*chat.form.changes(), *trajectory.adaptations],
            trajectory=turns,
        )
        result = self._graded_and_masked(result)
        return Outcome(result, images, result.tokens + sum(chat.wasted), waits_for_judge=_waits_for_judge(result))

    def _graded_and_masked(self, result: Result) -> Result:
        """No secret is stored, and no score changes for that."""
        response, thinking = self._redactor.reply(result.response or ""), self._redactor.reply(result.thinking)
        if (response, thinking) == (result.response, result.thinking):
            return self._grader.graded(result)
        masked = self._grader.graded(replace(result, response=response, thinking=thinking, logprobs=None))
        unmasked = self._grader.with_judge_of(None).graded(result)
        if unmasked.score is None or unmasked.rule_score == masked.rule_score:
            return masked
        extracted = unmasked.extracted and self._redactor.reply(unmasked.extracted)
        return replace(
            unmasked, response=response, thinking=thinking, extracted=extracted, logprobs=None, graded_unmasked=True
        )

    def _ask_judge(self, result: Result, chat: TrialChat) -> Outcome:
        prompt = judge_prompt(result, result.response or "")
        reply = chat.ask(Conversation.asking(prompt))
        if reply.refusal:
            raise SampleError(f"Its reply was blocked: {reply.refusal}")
        said = self._redactor.reply(reply.text)
        read_judge(result, said, reply.finish_reason, result.response or "")
        tokens = chat.tokens or len(prompt + reply.text + reply.thinking) // 3
        judged = replace(result, judge_reply=said, judge_tokens=(result.judge_tokens or 0) + tokens)
        return Outcome(self._grader.graded(judged), tokens=tokens)


def _waits_for_judge(result: Result) -> bool:
    return result.score is None and result.rule_score is not None


def _total(counts: list[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None
