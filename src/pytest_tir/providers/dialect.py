"""The form of request that a server takes, learned from its refusals and never from a model's name."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from typing import Any

from pytest_tir.core.settings import DEFAULT_MAX_TOKENS, DEFAULT_TEMPERATURE, Settings
from pytest_tir.providers.faults import Fault
from pytest_tir.providers.request import Conversation

_SMALLEST_LIMIT = 256
_CONTEXT = re.compile(
    r"context[ _](?:length|size|window|limit)|max.model.len|model length|(?:prompt|input) (?:is )?too long"
    r"|prompt has \d+ tokens|input (?:length|token)|too many tokens|tokens per min",
    re.IGNORECASE,
)
_IMAGE_SIZE = re.compile(
    r"(?:image|payload|request|entity|body|data.uri|file|base64|string).{0,120}?"
    r"(?:too (?:large|big|long)|exceed|larger than|at most \d+ ?(?:MB|pixels)|(?:below|under) \d+ ?MB"
    r"|max(?:imum)?.{0,20}(?:size|dimension|resolution|pixels))"
    r"|exceed.{0,60}(?:image|bytes|pixels|size)|decompression.?bomb|too many pixels",
    re.IGNORECASE,
)
_LIMIT_FIELD = re.compile(r"max[_ ]?(?:completion_|new_|output_?)?tokens", re.IGNORECASE)
_UNKNOWN = re.compile(
    r"unsupported.param|not supported|unexpected|unrecogni[sz]ed|unknown|not permitted"
    r"|extra.(?:inputs|fields|forbidden)"
    r"|not allowed|does not support|deprecated|\binstead\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Dialect:
    limit: int | None = DEFAULT_MAX_TOKENS
    limit_field: str = "max_tokens"
    temperature: float | None = DEFAULT_TEMPERATURE
    stream: bool = True
    left_out: frozenset[str] = frozenset()
    set_by_user: frozenset[str] = frozenset()
    extra: dict[str, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, settings: Settings) -> Dialect:
        given = {"limit": settings.max_tokens, "temperature": settings.temperature}
        chosen: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
        extra = settings.extra_body or {}
        return cls(**chosen, stream=not settings.no_stream, set_by_user=frozenset({*chosen, *extra}), extra=extra)

    def fields(self, conversation: Conversation) -> dict[str, Any]:
        ours = {
            self.limit_field: self.limit,
            "temperature": self.temperature,
            "stream": self.stream or None,
            "stream_options": {"include_usage": True} if self.stream else None,
            "tools": conversation.tools,
            "tool_choice": None if conversation.may_call_tools else "none",
        }
        return {
            name: value for name, value in ours.items() if value is not None and name not in self.left_out
        } | self.extra

    def changes(self) -> list[str]:
        """How this differs from what was asked for."""
        found = [f"{name} is not sent" for name in sorted(self.left_out)]
        if self.limit_field != "max_tokens":
            found.append(f"{self.limit_field} is sent in place of max_tokens")
        if "limit" not in self.set_by_user and self.limit != DEFAULT_MAX_TOKENS:
            found.append(
                f"the token limit is {self.limit}"
                if self.limit
                else "max_tokens is not sent, so the server's context is the limit"
            )
        return found

    def adapted(self, fault: Fault, conversation: Conversation) -> Dialect | None:
        """The form that the refusal asks for, or None. A value that the user set is never changed."""
        said, sent = fault.detail, self.fields(conversation)
        names_limit = bool(_LIMIT_FIELD.search(said))
        says_too_large = bool(
            self.limit and re.search(rf"\b{self.limit}\b|too (?:large|high)|exceed|at most|range|less than", said, re.I)
        )
        if (
            names_limit
            and self.limit
            and self.limit_field == "max_tokens"
            and "max_tokens" in said
            and not says_too_large
            and not overflows_context(fault)
            and (_UNKNOWN.search(said) or "max_completion_tokens" in said)
        ):
            return replace(self, limit_field="max_completion_tokens")
        for name in ("temperature", "stream_options", "tool_choice", "stream"):
            pattern = "stream_options|include_usage" if name == "stream_options" else rf"\b{name}(?:ing)?\b"
            if name in sent and name not in self.set_by_user and re.search(pattern, said, re.IGNORECASE):
                left_out = {name, "stream_options"} if name == "stream" else {name}
                return replace(self, left_out=self.left_out | left_out)
        if "limit" in self.set_by_user:
            return None
        if self.limit is None:
            required = names_limit and re.search(r"required|missing", said, re.IGNORECASE)
            return replace(self, limit=DEFAULT_MAX_TOKENS // 2) if required else None
        if overflows_context(fault) and (names_limit or (says_too_large and str(self.limit) in said)):
            # The room that is left differs from sample to sample, and the server knows it best.
            return replace(self, limit=None if self.limit == DEFAULT_MAX_TOKENS else self._lower(""))
        if names_limit:
            return replace(self, limit=None if _UNKNOWN.search(said) and not says_too_large else self._lower(said))
        return None

    def without_default_limit(self) -> Dialect | None:
        return replace(self, limit=None) if self.limit and "limit" not in self.set_by_user else None

    def _lower(self, said: str) -> int | None:
        assert self.limit
        named = [int(number.replace(",", "")) for number in re.findall(r"\b\d[\d,]{2,8}\b", said)]
        lower = max((number for number in named if 500 < number < self.limit), default=self.limit // 2)
        return lower if lower >= _SMALLEST_LIMIT else None


def overflows_context(fault: Fault) -> bool:
    return bool(_CONTEXT.search(fault.detail))


def refuses_size(fault: Fault) -> bool:
    return fault.status == 413 or overflows_context(fault) or bool(_IMAGE_SIZE.search(fault.detail))
