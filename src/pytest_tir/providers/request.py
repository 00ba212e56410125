"""A conversation, and its request body as a stream of bytes."""

from __future__ import annotations

import json
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pybase64

from pytest_tir.core.errors import SampleError
from pytest_tir.core.picture import Picture
from pytest_tir.data.images import shrunk

_SMALLEST_PIXELS = 128 * 128
_READ_SIZE = 3 * 256 * 1024  # a multiple of 3, so that the encoded pieces join without padding
_IMAGE_GOES_HERE = uuid.uuid4().hex


@dataclass
class Conversation:
    """Messages in the API's form, with a Picture where an image's URL goes."""

    messages: list[dict[str, Any]] = field(default_factory=list)
    tools: list[dict[str, Any]] | None = None
    may_call_tools: bool = True
    max_pixels: int | None = None
    # The picture as given, and the same as it is sent.
    _sent: dict[int, tuple[Picture, Picture]] = field(default_factory=dict)
    shrunk_by_server: bool = False

    def say(self, text: str, pictures: Sequence[Picture] = ()) -> None:
        parts: list[dict[str, Any]] = [{"type": "image_url", "image_url": {"url": picture}} for picture in pictures]
        self.messages.append({"role": "user", "content": [*parts, {"type": "text", "text": text}] if parts else text})

    def as_sent(self, picture: Picture) -> Picture:
        _, sent = self._sent.get(id(picture), (picture, picture))
        if self.max_pixels and sent.pixels > self.max_pixels:
            sent = shrunk(picture, self.max_pixels)
        self._sent[id(picture)] = picture, sent
        return sent

    def shrink(self) -> bool:
        """Halves the area of the largest picture. False if nothing is left to gain."""
        largest = max((sent.pixels for _, sent in self._sent.values()), default=0)
        if largest <= _SMALLEST_PIXELS:
            return False
        self.max_pixels, self.shrunk_by_server = largest // 2, True
        return True

    def shrinkings(self) -> list[str]:
        why = "the server refused it" if self.shrunk_by_server else "--max-pixels"
        return [
            "{}x{} to {}x{} ({})".format(*given.size, *sent.size, why)
            for given, sent in self._sent.values()
            if sent is not given
        ]


class Body:
    """Images are encoded in pieces as they are sent: they never pass through the JSON encoder or pile up in memory."""

    def __init__(self, fields: dict[str, Any], conversation: Conversation) -> None:
        self._pictures: list[Picture] = []

        def stand_in(given: Picture) -> str:
            self._pictures.append(conversation.as_sent(given))
            return f"data:{self._pictures[-1].mime};base64,{_IMAGE_GOES_HERE}"

        text = json.dumps(fields | {"messages": conversation.messages}, default=stand_in)
        self._texts = text.encode().split(_IMAGE_GOES_HERE.encode())
        self.length = sum(map(len, self._texts)) + sum((picture.byte_count + 2) // 3 * 4 for picture in self._pictures)

    def __iter__(self) -> Iterator[bytes]:
        # A small body goes in one write: threads take turns at each, which costs more than the copy.
        return iter([b"".join(self._pieces())]) if self.length <= _READ_SIZE else self._pieces()

    def _pieces(self) -> Iterator[bytes]:
        for text, picture in zip(self._texts, self._pictures, strict=False):
            yield text
            try:
                with picture.open() as file:
                    while piece := file.read(_READ_SIZE):
                        yield pybase64.b64encode(piece)
            except OSError as error:
                raise SampleError(f"An image can't be read: {error}.") from None
        yield self._texts[-1]
