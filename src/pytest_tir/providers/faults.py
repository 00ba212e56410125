"""Reads a server's error, and decides what kind of fault it is."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Any

from pytest_tir.core.errors import SampleError

_FILTER = re.compile(
    r"content[_ ](?:filter|policy|management policy)|data_?inspection_?failed|inappropriate content"
    r"|ResponsibleAIPolicy|(?:was|been) flagged|PROHIBITED_CONTENT",
    re.IGNORECASE,
)
_NO_CREDIT = re.compile(
    r"credit balance|arrearage|insufficient[_ ](?:balance|credit|funds)|api key (?:not valid|expired)", re.I
)
# These come with a status that promises a passing fault, but the same request would fail again.
_PERMANENT = re.compile(
    r"image input is not supported|mmproj|context (?:length|size|window)|request too large"
    r"|failed to (?:load|decode) image",
    re.I,
)
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


class Cause(Enum):
    PASSING = auto()
    THROTTLED = auto()
    UNREACHABLE = auto()
    LOCKED_OUT = auto()
    REJECTED = auto()
    FILTERED = auto()
    OVERLONG = auto()


class Fault(SampleError):
    def __init__(self, cause: Cause, detail: str, status: int | None = None, wait: float | None = None) -> None:
        super().__init__(f"HTTP {status}: {detail}" if status else detail)
        self.cause, self.detail, self.status, self.wait = cause, detail, status, wait

    @property
    def may_pass(self) -> bool:
        """The one place that decides what is retried."""
        return self.cause in (Cause.PASSING, Cause.THROTTLED, Cause.UNREACHABLE)


def fault_of(status: int, headers: Mapping[str, str], body: Any) -> Fault:
    """`body` is the decoded JSON or the raw bytes. Status 200 means an error that was sent as a reply."""
    if isinstance(body, bytes):
        try:
            body = json.loads(body)
        except (ValueError, RecursionError):
            body = re.sub(r"<[^<>]*>", " ", body[:8000].decode(errors="replace"))
    detail = " ".join(_describe(body).split()) or "no message"
    if 300 <= status < 400:
        detail = f"a redirect to {headers.get('location', '').partition('?')[0]}, which is not followed"
    effective = (_inner_status(body) or status) if status == 200 else status
    if effective < 500 and _FILTER.search(detail):
        cause = Cause.FILTERED
    elif effective in (401, 402, 407) or (effective < 500 and _NO_CREDIT.search(detail)):
        cause = Cause.LOCKED_OUT
    elif _PERMANENT.search(detail):
        cause = Cause.REJECTED
    elif effective == 429 or (effective == 200 and re.search(r"rate.?limit|quota", detail, re.IGNORECASE)):
        cause = Cause.THROTTLED
    else:
        cause = Cause.PASSING if effective in (200, 408, 409, 425) or effective >= 500 else Cause.REJECTED
    return Fault(cause, detail, effective, _wait_hint(headers, detail, cause))


def _describe(body: Any, depth: int = 0) -> str:
    """Only the fields that explain: validation errors also quote the request, which would mislead us."""
    if depth > 6 or body is None:
        return ""
    if isinstance(body, list):
        return " ".join(_describe(item, depth + 1) for item in body[:10])
    if isinstance(body, dict):
        names = ("error", "detail", "message", "msg", "loc", "param", "code", "type", "metadata", "raw")
        return " ".join(_describe(body.get(name), depth + 1) for name in names if not isinstance(body.get(name), int))
    return str(body)[:8000]


def _inner_status(body: Any) -> int | None:
    body = body[0] if isinstance(body, list) and body else body
    error = body.get("error", body) if isinstance(body, dict) else None
    code = str(error.get("code") or error.get("status")) if isinstance(error, dict) else ""
    return int(code) if re.fullmatch(r"[45]\d\d", code) else None


def _duration(text: str) -> float:
    parts = re.findall(r"(\d+(?:\.\d+)?) ?(ms|s|m|h)?", text[:40])
    return sum(float(amount) * _SECONDS[unit or "s"] for amount, unit in parts)


def _wait_hint(headers: Mapping[str, str], detail: str, cause: Cause) -> float | None:
    if value := headers.get("retry-after-ms"):
        return _duration(value) / 1000
    if value := headers.get("retry-after"):
        with suppress(ValueError, OverflowError):
            # By the server's own clock where it gives one: ours may differ.
            now = parsedate_to_datetime(headers["date"]).timestamp() if "date" in headers else time.time()
            return max(0, parsedate_to_datetime(value).timestamp() - now)
        return _duration(value) if re.fullmatch(r"[\d.]+s?", value) else None
    if cause is not Cause.THROTTLED:
        return None
    resets = {name: _duration(value) for name, value in headers.items() if name.startswith("x-ratelimit-reset-")}
    spent = [wait for name, wait in resets.items() if headers.get(name.replace("reset", "remaining")) == "0"]
    if resets:
        # A reset is when the whole allowance is back, which may be hours after the next request would fit.
        return min(max(spent) if spent else min(resets.values()), 120)
    asked = re.search(r"(?:try again|retry) (?:in|after) ((?:[\d.]+ ?(?:ms|s|m|h))+)", detail, re.IGNORECASE)
    return _duration(asked[1]) if asked else None
