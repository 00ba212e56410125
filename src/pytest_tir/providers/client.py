"""Asks a model through a ModelApi: retries, pacing, and the checks that every reply must pass."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

from pytest_tir.core.control import Control
from pytest_tir.core.errors import EndpointGone
from pytest_tir.core.faults import Cause, Fault
from pytest_tir.core.message import Conversation, Reply
from pytest_tir.core.secrets import Redactor
from pytest_tir.core.text import one_line, well_formed
from pytest_tir.core.thinking import place_of_thinking, split_thinking
from pytest_tir.providers.api import Connection
from pytest_tir.providers.form import RequestForm
from pytest_tir.providers.registry import APIS
from pytest_tir.providers.retry import Retrier

_MOST_FORMS = 20


class PacedRequest(Protocol):
    """One attempt, as whatever limits the requests in flight follows it."""

    @property
    def in_flight(self) -> int | None: ...

    def tokens_arrived(self) -> None: ...

    def finished(self, completion_tokens: int | None) -> None: ...


class Client:
    """Threads share an instance."""

    def __init__(
        self,
        connection: Connection,
        control: Control,
        pace: Callable[[], AbstractContextManager[PacedRequest | None]] = nullcontext,
    ) -> None:
        """Each attempt runs inside `pace()`, which may hold it back."""
        self.connection, self._control, self._pace = connection, control, pace
        self._api = APIS[connection.api](connection, control)
        self._redactor = Redactor(connection.secrets)
        self._needs_finish_reason = connection.needs_finish_reason

    def close(self) -> None:
        self._api.close()

    def request(
        self, conversation: Conversation, form: RequestForm, is_first: bool = False, wasted: list[int] | None = None
    ) -> Reply:
        """A reply that the server finished. Raises Fault, EndpointGone or Stopped.

        `is_first` marks a request before the samples, which gives up quickly on a server that is not there.
        The tokens of each failed attempt are added to `wasted`.
        """
        role, expected = self.connection.role, self.connection.served_model
        try:
            attempt = partial(self._attempt, conversation, form, [] if wasted is None else wasted)
            reply = Retrier(self.connection, self._control, is_first).call(attempt)
        except Fault as fault:
            if is_first or fault.cause not in (Cause.UNAUTHORIZED, Cause.NO_CREDIT):
                raise
            problem = "says that the credit is spent" if fault.cause is Cause.NO_CREDIT else "no longer takes the key"
            raise EndpointGone(f"The {role} {problem}. {fault}") from None
        if expected and reply.model and reply.model != expected:
            raise EndpointGone(f"The {role} answered as {expected!r} and now as {reply.model!r}.")
        return reply

    def request_in_any_form(self, conversation: Conversation, form: RequestForm) -> tuple[Reply, RequestForm]:
        """A first request: its form changes as the server's refusals ask. Returns the form that worked too."""
        for _ in range(_MOST_FORMS):
            try:
                return self.request(conversation, form, is_first=True), form
            except Fault as fault:
                if not (adapted := form.for_the_server(fault, self._api.optional_fields)):
                    raise
                form = adapted
        return self.request(conversation, form, is_first=True), form

    def list_models(self) -> list[dict[str, Any]]:
        """Empty where the server has no such list."""
        try:
            return Retrier(replace(self.connection, retries=2, wait=0), Control(), True).call(self._api.list_models)
        except (Fault, EndpointGone):
            return []

    def _attempt(self, conversation: Conversation, form: RequestForm, wasted: list[int]) -> Reply:
        last_tokens = float("-inf")

        def on_tokens() -> None:
            nonlocal last_tokens
            last_tokens = time.monotonic()
            self._control.server_answered(self.connection.role)
            if paced:
                paced.tokens_arrived()

        with self._pace() as paced:
            started = time.monotonic()
            try:
                reply = self._api.generate(conversation, form, on_tokens)
            except Fault as fault:
                wasted.append(fault.tokens)
                was_writing = time.monotonic() - last_tokens < min(60, self.connection.timeout / 2)
                if fault.cause is Cause.SILENT and was_writing:
                    advice = (
                        "Tokens were still arriving, so it is not retried. Lower --max-tokens or raise the timeout."
                    )
                    raise Fault(Cause.OVERLONG, f"{fault} {advice}") from None
                raise fault.saying(one_line(self._redactor.message(fault.detail), 600)) from None
            if problem := self._why_unfinished(reply):
                wasted.append(reply.tokens)
                raise Fault(Cause.TRANSIENT, problem)
            if paced:
                paced.finished(reply.completion_tokens)
        self._control.server_answered(self.connection.role)
        in_text, text = split_thinking(well_formed(reply.text))
        return replace(
            reply,
            text=text,
            thinking="\n".join(filter(None, (well_formed(reply.thinking), in_text))),
            thinking_place="field" if reply.thinking else place_of_thinking(reply.text),
            refusal=reply.refusal and one_line(self._redactor.message(reply.refusal), 600),
            model=reply.model and well_formed(self._redactor.reply(reply.model)),
            seconds=time.monotonic() - started,
            in_flight=paced.in_flight if paced else None,
        )

    def _why_unfinished(self, reply: Reply) -> str | None:
        self._needs_finish_reason |= bool(reply.finish_reason)
        if self._needs_finish_reason and not reply.finish_reason:
            return "The reply ended with no finish reason, which this server gave before."
        if reply.text or reply.thinking or reply.message.calls or reply.hosted_calls or reply.refusal:
            return None
        # A model may well say nothing. These are the signs that it was the server which had nothing.
        if reply.finish_reason == "tool_calls":
            return "The reply ends for a tool call, but holds none. Check the server's tool-call parser."
        if reply.finish_reason == "length" and reply.completion_tokens == 0:
            return "The reply was cut off before its first token."
        if self.connection.counts_tokens and reply.finish_reason == "stop" and not reply.prompt_tokens:
            return "The reply is empty, and the server counted no tokens of the prompt."
        return None
