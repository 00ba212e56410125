"""How long to wait after a passing fault, and when to give up on a request or on the endpoint."""

from __future__ import annotations

import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar, cast

from pytest_tir.core.control import Control
from pytest_tir.core.errors import EndpointGone
from pytest_tir.providers.faults import Cause, Fault

if TYPE_CHECKING:
    import tenacity

T = TypeVar("T")

PATIENCE_SECONDS = 100.0
LONGEST_HINT_SECONDS = 300.0
_FIRST_REQUEST_PATIENCE_SECONDS = 7.0


@dataclass(frozen=True)
class Patience:
    retries: int
    wait: float = 0.0  # --wait: the server may be away for this long
    first_request: bool = False


class Retrier:
    """The retries of one request."""

    def __init__(self, patience: Patience, control: Control, server: str) -> None:
        self._patience, self._control, self._server = patience, control, server
        self._first_failure = 0.0
        self._counted = 0

    def call(self, attempt: Callable[[], T]) -> T:
        """Most requests need no retry, and are spared its machinery."""
        try:
            return attempt()
        except Fault as fault:
            if not fault.may_pass:
                raise
            first = [fault]

        def next_attempt() -> T:
            if first:
                raise first.pop()
            return attempt()

        return self._retry(next_attempt)

    def _retry(self, attempt: Callable[[], T]) -> T:
        import tenacity

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda error: isinstance(error, Fault) and error.may_pass),
            wait=self._delay,
            stop=self._gives_up,
            before_sleep=self._announce,
            sleep=self._control.sleep,
            reraise=True,
        )
        return retrying(attempt)

    def _delay(self, state: tenacity.RetryCallState) -> float:
        import tenacity

        fault = _fault(state)
        longest = 2 if self._is_impatient(fault) or self._is_loading(fault) else 20
        backoff = tenacity.wait_exponential(multiplier=0.25, max=longest)(state) * random.uniform(0.5, 1.5)
        # A hint is the least we wait. The jitter keeps sixteen workers from coming back in the same instant.
        return max((fault.wait or 0) * random.uniform(1, 1.1), min(backoff, 2) if fault.wait else backoff)

    def _is_impatient(self, fault: Fault) -> bool:
        """A wrong URL should be one quick error. A server that asks us to wait is the right one."""
        return self._patience.first_request and fault.cause is not Cause.THROTTLED

    def _is_loading(self, fault: Fault) -> bool:
        return bool(self._patience.wait) and (fault.cause is Cause.UNREACHABLE or fault.status in (502, 503))

    def _gives_up(self, state: tenacity.RetryCallState) -> bool:
        fault = _fault(state)
        self._first_failure = self._first_failure or time.monotonic()
        silence = self._control.silence(self._server, since=self._first_failure)
        if self._is_loading(fault) and time.monotonic() - self._first_failure < self._patience.wait:
            return False
        if (fault.wait or 0) > max(LONGEST_HINT_SECONDS, self._patience.wait):
            raise EndpointGone(f"The {self._server} asks us to wait {fault.wait:,.0f} s, longer than --wait. {fault}")
        if self._is_impatient(fault):
            if silence < self._patience.wait:
                return False
            if fault.cause is Cause.UNREACHABLE or (
                silence + state.upcoming_sleep > _FIRST_REQUEST_PATIENCE_SECONDS and state.attempt_number > 2
            ):
                return True
        elif silence > PATIENCE_SECONDS:
            raise EndpointGone(f"The {self._server} has answered nothing for {silence:.0f} s. {fault}")
        # Being throttled is how the run finds the server's rate, so it uses up no retry.
        self._counted += fault.cause is not Cause.THROTTLED or not self._patience.retries
        return self._counted > self._patience.retries

    def _announce(self, state: tenacity.RetryCallState) -> None:
        self._control.say(f"waiting {state.upcoming_sleep:.1f} s to retry the {self._server}: {_fault(state)}")


def _fault(state: tenacity.RetryCallState) -> Fault:
    assert state.outcome
    return cast(Fault, state.outcome.exception())
