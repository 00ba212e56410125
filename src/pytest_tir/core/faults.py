"""Why a request gave no reply."""

from __future__ import annotations

from enum import Enum, auto

from pytest_tir.core.errors import SampleError


class Cause(Enum):
    TRANSIENT = auto()  # a server error, a broken connection, a reply that broke off
    THROTTLED = auto()
    SLOTS_FULL = auto()  # the running requests fill the server together, and each would fit alone
    UNREACHABLE = auto()
    SILENT = auto()  # --request-timeout passed, and no tokens were arriving
    OVERLONG = auto()  # --request-timeout or our size limit passed while the reply was still arriving
    UNAUTHORIZED = auto()
    NO_CREDIT = auto()
    FILTERED = auto()
    CONTEXT_OVERFLOW = auto()
    IMAGE_TOO_LARGE = auto()
    IMAGE_TOO_SMALL = auto()
    IMAGE_TOO_NARROW = auto()
    TOO_MANY_IMAGES = auto()
    ROLE_ORDER = auto()  # the chat template wants an assistant's message between two others
    REJECTED = auto()  # for any other reason, the same request would fail again


class Fault(SampleError):
    def __init__(
        self, cause: Cause, detail: str, status: int | None = None, wait: float | None = None, is_certain: bool = False
    ) -> None:
        """`wait` is the server's hint in seconds. `is_certain` means that the cause rests on more than wording."""
        super().__init__(f"HTTP {status}: {detail}" if status else detail)
        self.cause, self.detail, self.status, self.wait, self.is_certain = cause, detail, status, wait, is_certain
        self.tokens = 0  # what the server says that the failed attempt cost

    @property
    def is_retried(self) -> bool:
        return self.cause in (Cause.TRANSIENT, Cause.THROTTLED, Cause.SLOTS_FULL, Cause.UNREACHABLE, Cause.SILENT)

    def saying(self, detail: str) -> Fault:
        return Fault(self.cause, detail, self.status, self.wait, self.is_certain)
