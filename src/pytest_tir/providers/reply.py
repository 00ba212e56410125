"""Turns a response body, streamed or whole, into one reply."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pytest_tir.core.text import well_formed
from pytest_tir.core.thinking import split_thinking
from pytest_tir.providers.faults import Cause, Fault, fault_of

MAX_REPLY_MEGABYTES = 256
_CUT_OFF = ("length", "max_tokens", "model_length", "max_output_tokens")
_BLOCKED = ("content_filter", "refusal", "safety", "sensitive", "prohibited_content", "recitation")
_FAILED = ("error", "abort", "insufficient_system_resource", "network_error")
_THINKING_FIELDS = ("reasoning_content", "reasoning", "thinking")
# In a stream these arrive whole, perhaps again and again. Other strings arrive in pieces.
_WHOLE_FIELDS = ("role", "id", "type", "name", "format")


@dataclass
class Reply:
    text: str = ""
    thinking: str = ""
    finish_reason: str | None = None
    model: str | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    message: dict[str, Any] = field(default_factory=dict)
    seconds: float = 0.0

    @property
    def tool_calls(self) -> list[dict[str, Any]]:
        calls = self.message.get("tool_calls")
        return [call for call in calls if isinstance(call, dict)] if isinstance(calls, list) else []


def read_reply(
    chunks: Iterable[bytes], headers: Mapping[str, str], on_tokens: Callable[[], None], max_events: int | None = None
) -> Reply:
    """A cut-off finishes with "length" and a block with "content_filter". A reply that is not whole raises Fault."""
    message: dict[str, Any] = {}
    envelope: dict[str, Any] = {}
    finish_reason, is_whole, has_choice = None, False, False
    try:
        for count, event in enumerate(_events(chunks)):
            if event is None:
                is_whole = True
                continue
            choice = _first_choice(event, headers)
            envelope |= {name: event[name] for name in ("model", "usage") if event.get(name)}
            if choice is None:
                continue
            has_choice = True
            finish_reason = choice.get("finish_reason") or finish_reason
            if isinstance(choice.get("delta"), dict) and not (choice.get("message") and not message):
                _merge(message, choice["delta"])
                if any(value for name, value in choice["delta"].items() if name != "role"):
                    on_tokens()
            elif isinstance(choice.get("message"), dict):
                message, is_whole = choice["message"], True
            if count == max_events:
                finish_reason = "length"
                break
    except Fault as fault:
        # What follows the finish is only the token count, which is not worth paying for the reply again.
        if not finish_reason or fault.status:
            raise
    if not has_choice or not (is_whole or finish_reason) or not (message or finish_reason):
        raise Fault(Cause.PASSING, "The reply broke off before its end, or was empty.")
    return _assemble(_joined(message), str(finish_reason or "stop").lower(), envelope)


def _events(chunks: Iterable[bytes]) -> Iterator[Any]:
    """The JSON of each server-sent event (None for its end), or of a plain body. Content types are not reliable."""
    pending, is_stream, size = bytearray(), None, 0
    for chunk in chunks:
        size += len(chunk)
        if size > MAX_REPLY_MEGABYTES * 10**6:
            raise Fault(Cause.OVERLONG, f"The reply is past the limit of {MAX_REPLY_MEGABYTES} MB. Lower --max-tokens.")
        pending += chunk
        if is_stream is None and len(start := pending.lstrip()) >= 6:
            is_stream = start.startswith((b"data:", b"event:", b":", b"id:", b"retry:"))
        if is_stream and b"\n" in chunk:
            *lines, pending = pending.split(b"\n")
            yield from _data_of(lines)
    yield from _data_of(pending.split(b"\n")) if is_stream else [_decode(pending)]


def _data_of(lines: Iterable[bytearray]) -> Iterator[Any]:
    for line in lines:
        name, _, data = line.partition(b":")
        if bytes(name) in (b"data", b"error") and (data := data.strip()):
            yield None if data == b"[DONE]" else _decode(data) if name == b"data" else {"error": _decode(data)}


def _decode(data: bytearray) -> Any:
    try:
        return json.loads(data.decode(errors="replace"))
    except (ValueError, RecursionError):
        raise Fault(Cause.PASSING, f"The reply is not whole JSON: {data[:8000].decode(errors='replace')}") from None


def _first_choice(event: Any, headers: Mapping[str, str]) -> dict[str, Any] | None:
    if (
        not isinstance(event, dict)
        or event.get("error")
        or ("choices" not in event and event.keys() & {"detail", "message", "code"})
    ):
        raise fault_of(200, headers, event)
    choices = event.get("choices")
    if not isinstance(choices, list) or not choices or not isinstance(choices[0], dict):
        return None
    if choices[0].get("error") or choices[0].get("finish_reason") in _FAILED:
        raise fault_of(
            200, headers, choices[0].get("error") or f"The server ended with {choices[0]['finish_reason']!r}."
        )
    return choices[0]


class _Pieces(list[str]):
    """A streamed string, joined once at the end so that a long reply costs linear time."""


def _merge(whole: dict[str, Any], delta: dict[str, Any]) -> None:
    for name, value in delta.items():
        held = whole.get(name)
        if name == "content" and isinstance(value, list):
            text, thinking = _split_parts(value)
            _merge(whole, {"content": text} | ({"reasoning": thinking} if thinking else {}))
        elif isinstance(value, str) and name not in _WHOLE_FIELDS:
            whole[name] = held = held if isinstance(held, _Pieces) else _Pieces()
            held.append(value)
        elif isinstance(value, dict):
            whole[name] = held = held if isinstance(held, dict) else {}
            _merge(held, value)
        elif isinstance(value, list):
            whole[name] = held = held if type(held) is list else []
            for item in value:
                _merge_item(held, item)
        elif value not in (None, "") or name not in whole:
            whole[name] = value


def _merge_item(items: list[Any], item: Any) -> None:
    if not isinstance(item, dict):
        items.append(item)
        return
    for held in reversed(items):
        # Some servers number no call, or number every call 0, and tell them apart by id.
        if isinstance(held, dict) and all(
            item.get(key) in (None, "", held.get(key)) for key in ("index", "id", "type")
        ):
            _merge(held, item)
            return
    items.append({})
    _merge(items[-1], item)


def _joined(value: Any) -> Any:
    if isinstance(value, _Pieces):
        return "".join(value)
    if isinstance(value, dict):
        return {name: _joined(item) for name, item in value.items()}
    return [_joined(item) for item in value] if isinstance(value, list) else value


def _split_parts(parts: list[Any]) -> tuple[str, str]:
    text: list[str] = []
    thinking: list[str] = []
    for part in parts:
        part = part if isinstance(part, dict) else {"text": part}
        body = part.get("text") or part.get("thinking") or part.get("reasoning") or ""
        body = "".join(_split_parts(body)) if isinstance(body, list) else str(body)
        is_thinking = part.get("thought") or str(part.get("type")).startswith(("think", "reason"))
        (thinking if is_thinking else text).append(body)
    return "".join(text), "".join(thinking)


def _assemble(message: dict[str, Any], finish_reason: str, envelope: dict[str, Any]) -> Reply:
    content = message.get("content")
    text, in_parts = (
        _split_parts(content) if isinstance(content, list) else ("" if content is None else str(content), "")
    )
    in_text, text = split_thinking(text)
    in_field = next((message[name] for name in _THINKING_FIELDS if message.get(name)), "")
    if finish_reason in _BLOCKED or (message.get("refusal") and not text):
        finish_reason, text = "content_filter", text or str(message.get("refusal") or "")
    else:
        finish_reason = "length" if finish_reason in _CUT_OFF else finish_reason
    usage = envelope["usage"] if isinstance(envelope.get("usage"), dict) else {}
    counts = [
        usage[name] if isinstance(usage.get(name), int) else None for name in ("prompt_tokens", "completion_tokens")
    ]
    return Reply(
        text=well_formed(text),
        thinking=well_formed("\n".join(filter(None, (str(in_field), in_parts, in_text)))),
        finish_reason=well_formed(finish_reason),
        model=well_formed(str(envelope["model"])) if "model" in envelope else None,
        prompt_tokens=counts[0],
        completion_tokens=counts[1],
        message=message,
    )
