"""One small request before the samples, so that a wrong URL, key or model name is one clear error."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

from pytest_tir.core.control import Control
from pytest_tir.core.errors import EndpointGone, UsageError
from pytest_tir.core.picture import Picture
from pytest_tir.core.text import one_line, well_formed
from pytest_tir.data.images import encode
from pytest_tir.providers.client import Client, Connection
from pytest_tir.providers.deadlines import Deadlines
from pytest_tir.providers.endpoint import Redactor
from pytest_tir.providers.faults import Cause, Fault
from pytest_tir.providers.reply import Reply
from pytest_tir.providers.request import Conversation

WORD = "GARDEN"
QUESTION = "What word is written in the image?"
# A model that loops would otherwise hold up the whole run until its token limit.
_MAX_STREAM_EVENTS = 2000
_SLOW_SECONDS = 8


@dataclass(frozen=True)
class Probe:
    connection: Connection  # with the URL and the dialect that worked
    reply: Reply
    root: str | None = None

    @property
    def missed_word(self) -> bool:
        return not self.reply.tool_calls and WORD not in (self.reply.text + self.reply.thinking).upper()


def word_picture() -> Picture:
    from PIL import Image, ImageDraw, ImageFont

    image = Image.new("RGB", (512, 512), "white")
    ImageDraw.Draw(image).text((256, 256), WORD, "black", ImageFont.load_default(104), anchor="mm", stroke_width=2)
    return encode(image)


def probe(connection: Connection, conversation: Callable[[], Conversation], control: Control) -> Probe:
    """Raises UsageError, caused by the Fault if there is one."""
    patience = replace(connection.patience, first_request=True)
    problems: list[UsageError] = []
    for endpoint in connection.endpoint.spellings():
        with closing(Client(replace(connection, endpoint=endpoint, patience=patience), control)) as client:
            try:
                slow = f"the first request to {endpoint} has had no whole reply for {_SLOW_SECONDS} s. Still waiting."
                with Deadlines().after(_SLOW_SECONDS, partial(control.say, slow)):
                    reply = client.chat(conversation(), _MAX_STREAM_EVENTS)
            except EndpointGone as error:
                raise UsageError(str(error)) from None
            except Fault as fault:
                problems.append(UsageError(_explain(fault, client)))
                problems[-1].__cause__ = fault
                if fault.status in (404, 405):
                    continue
                raise problems[-1] from fault
            names = (connection.model, reply.model)
            root = next((entry.get("root") for entry in client.models() if entry.get("id") in names), None)
            settled = replace(connection, endpoint=endpoint, dialect=client.dialect, served_model=reply.model)
            return Probe(settled, reply, Redactor(endpoint.secrets).reply(well_formed(str(root))) if root else None)
    raise problems[0]


def _explain(fault: Fault, client: Client) -> str:
    connection = client.connection
    flag = "--judge-" if connection.role == "judge" else "--"
    said = fault.detail.lower()
    if fault.cause is Cause.LOCKED_OUT or fault.status == 403:
        advice = f"Check {flag}api-key, or TIR_{'JUDGE_' if connection.role == 'judge' else ''}API_KEY."
    elif fault.may_pass:
        advice = f"Check {flag}api-url. For a server that is still loading, add --wait SECONDS."
    elif "image" in said:
        advice = "Does this model take images?"
    elif "temperature" in said or "token" in said:
        advice = "A value that you set is never dropped: change --temperature or --max-tokens, or leave it out."
    elif "stream" in said:
        advice = "Leave out --no-stream."
    else:
        served = [str(entry.get("id")) for entry in client.models()]
        advice = f"Check {flag}api-url, {flag}model and any --extra-body or --tools."
        if served and connection.model not in served:
            advice = f"Check {flag}model. It serves: {one_line(', '.join(served), 300)}"
    message = f"The first request to {connection.endpoint} for {connection.model!r} failed. {fault} {advice}"
    return one_line(Redactor(connection.endpoint.secrets).message(message))
