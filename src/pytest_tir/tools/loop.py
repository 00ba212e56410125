"""Asks the model, runs the tools that it calls, and asks again until it answers."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any

from pytest_tir.providers.client import Client
from pytest_tir.providers.dialect import overflows_context
from pytest_tir.providers.faults import Fault
from pytest_tir.providers.reply import Reply
from pytest_tir.providers.request import Conversation
from pytest_tir.tools.toolbox import BadCall, Output, Toolbox

MAX_CALLS_PER_TURN = 16
LAST_CALL = "You can't use tools any more. Give your final answer now."


@dataclass(frozen=True)
class Call:
    name: str
    arguments: str
    output: Output


@dataclass
class Step:
    reply: Reply
    calls: list[Call] = field(default_factory=list)


def converse(client: Client, conversation: Conversation, toolbox: Toolbox | None, max_turns: int) -> list[Step]:
    """The last step holds the response, and no calls."""
    steps: list[Step] = []
    while True:
        try:
            step = Step(client.chat(conversation))
        except Fault as fault:
            if not steps or not overflows_context(fault):
                raise
            # The model filled its own context. That is its token limit, and asking again would not help.
            step = Step(Reply(finish_reason="length"))
        steps.append(step)
        is_over = step.reply.finish_reason in ("length", "content_filter") or len(steps) > max_turns
        if toolbox is None or not step.reply.tool_calls or is_over:
            return steps
        _serve(step, conversation, toolbox, len(steps))
        if len(steps) == max_turns:
            conversation.may_call_tools = False
            conversation.say(LAST_CALL)


def _serve(step: Step, conversation: Conversation, toolbox: Toolbox, turn: int) -> None:
    conversation.messages.append({"role": "assistant"} | step.reply.message)
    for number, request in enumerate(step.reply.tool_calls, 1):
        request.pop("index", None)  # it belongs to the stream, not to the message
        request["id"] = request.get("id") or f"call{turn:03}{number:02}"
        request.setdefault("type", "function")
        function = request["function"] if isinstance(request.get("function"), dict) else {}
        name, given = str(function.get("name")), function.get("arguments") or "{}"
        text = given if isinstance(given, str) else json.dumps(given)
        try:
            arguments = _parse(text, function)
            if number > MAX_CALLS_PER_TURN:
                raise BadCall(f"At most {MAX_CALLS_PER_TURN} calls are run in one turn.")
            names = [tool["function"]["name"] for tool in toolbox.definitions]
            if name not in names:
                raise BadCall(f"There is no tool {name[:100]!r}. There are: {', '.join(names)}.")
            output = toolbox.call(name, arguments)
        except BadCall as mistake:
            output = Output(f"Error: {mistake}", failed=True)
        step.calls.append(Call(name, text, output))
        conversation.messages.append({"role": "tool", "tool_call_id": request["id"], "content": output.text})
    # A tool's message holds text only.
    if pictures := [picture for call in step.calls for picture in call.output.pictures]:
        conversation.say("These are the images from your tool calls, in order.", pictures)


def _parse(text: str, function: dict[str, Any]) -> dict[str, Any]:
    try:
        arguments = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict):
        # Servers parse the calls in the history, and would refuse every later request over this one.
        function["arguments"] = json.dumps({"malformed": text})
        raise BadCall("The arguments must be one JSON object.")
    return arguments
