"""Asks an OpenAI-compatible endpoint, through its faults and its quirks. Safe to share between threads."""

from __future__ import annotations

import json
import time
from dataclasses import dataclass
from typing import Any

from pytest_tir.core.control import Control
from pytest_tir.core.errors import EndpointGone
from pytest_tir.core.text import one_line
from pytest_tir.providers.dialect import Dialect, overflows_context, refuses_size
from pytest_tir.providers.endpoint import Endpoint, Redactor
from pytest_tir.providers.faults import Cause, Fault, fault_of
from pytest_tir.providers.reply import Reply, read_reply
from pytest_tir.providers.request import Body, Conversation
from pytest_tir.providers.retry import Patience, Retrier
from pytest_tir.providers.transport import TimedOut, Transport

_MAX_ADAPTATIONS = 40
_MAX_ERROR_BYTES = 64_000_000  # a validation error may quote the whole request


@dataclass(frozen=True)
class Connection:
    """All that a process needs to ask one model."""

    role: str  # "endpoint" or "judge", for messages
    endpoint: Endpoint
    model: str
    dialect: Dialect
    timeout: float
    patience: Patience
    served_model: str | None = None


class Client:
    def __init__(self, connection: Connection, control: Control) -> None:
        self.connection = connection
        self.dialect = connection.dialect
        self._control = control
        self._transport = Transport(connection.endpoint, control)
        self._redactor = Redactor(connection.endpoint.secrets)

    def close(self) -> None:
        self._transport.close()

    def chat(self, conversation: Conversation, max_events: int | None = None) -> Reply:
        """Raises SampleError if no reply can be had."""
        dialect = started_with = self.dialect
        before_guess, may_guess = None, True
        refusals = 0
        while True:
            try:
                reply = self._with_retries(dialect, conversation, max_events)
            except Fault as fault:
                if fault.cause is Cause.FILTERED:
                    return Reply(finish_reason="content_filter")
                if fault.cause is Cause.LOCKED_OUT and not self.connection.patience.first_request:
                    raise EndpointGone(f"The {self.connection.role} no longer takes the key. {fault}") from None
                refusals += 1
                if fault.cause is not Cause.REJECTED or refusals > _MAX_ADAPTATIONS:
                    raise
                if adapted := dialect.adapted(fault, conversation):
                    dialect = adapted
                elif may_guess and overflows_context(fault) and (unlimited := dialect.without_default_limit()):
                    # The server does not say whether our limit or the image overflows. The image is spared first.
                    before_guess, dialect, may_guess = dialect, unlimited, False
                elif refuses_size(fault) and conversation.shrink():
                    dialect, before_guess = before_guess or dialect, None
                else:
                    raise
            else:
                # Only a form that worked is kept for other requests.
                if dialect is not started_with:
                    self.dialect = dialect
                return self._from_the_same_model(reply)

    def models(self) -> list[dict[str, Any]]:
        """What /models lists. Empty where the server has no such list."""

        def attempt() -> Any:
            with self._transport.exchange("models", None, 5) as response:
                body = b"".join(response.chunks)
                if response.status != 200:
                    raise fault_of(response.status, {}, body)
                return json.loads(body)["data"]

        try:
            listed = Retrier(Patience(2, first_request=True), Control(), self.connection.role).call(attempt)
            return [entry for entry in listed if isinstance(entry, dict)]
        except (Fault, EndpointGone, ValueError, LookupError, TypeError):
            return []

    def _with_retries(self, dialect: Dialect, conversation: Conversation, max_events: int | None) -> Reply:
        body = Body({"model": self.connection.model} | dialect.fields(conversation), conversation)
        retrier = Retrier(self.connection.patience, self._control, self.connection.role)
        return retrier.call(lambda: self._attempt(body, max_events))

    def _attempt(self, body: Body, max_events: int | None) -> Reply:
        started, last_tokens = time.monotonic(), None
        timeout = self.connection.timeout

        def on_tokens() -> None:
            nonlocal last_tokens
            last_tokens = time.monotonic()
            self._control.saw_life(self.connection.role)

        try:
            with self._transport.exchange("chat/completions", body, timeout) as response:
                if response.status != 200:
                    error = bytearray()
                    for chunk in response.chunks:
                        error += chunk
                        if len(error) > _MAX_ERROR_BYTES:
                            break
                    raise fault_of(response.status, response.headers, bytes(error))
                reply = read_reply(response.chunks, response.headers, on_tokens, max_events)
        except Fault as fault:
            if isinstance(fault, TimedOut) and last_tokens and time.monotonic() - last_tokens < min(60, timeout / 2):
                advice = "Tokens were still arriving, so it is not retried. Lower --max-tokens or raise the timeout."
                raise Fault(Cause.OVERLONG, f"{fault} {advice}") from None
            raise Fault(
                fault.cause, one_line(self._redactor.message(fault.detail), 600), fault.status, fault.wait
            ) from None
        self._control.saw_life(self.connection.role)
        reply.seconds = time.monotonic() - started
        reply.text, reply.thinking = self._redactor.reply(reply.text), self._redactor.reply(reply.thinking)
        reply.model = reply.model and self._redactor.reply(reply.model)
        return reply

    def _from_the_same_model(self, reply: Reply) -> Reply:
        expected = self.connection.served_model
        if expected and reply.model and reply.model != expected:
            raise EndpointGone(f"The {self.connection.role} answered as {expected!r} and now as {reply.model!r}.")
        return reply
