"""A JSON request body whose images are encoded as they are sent, so that they never pile up in memory."""

from __future__ import annotations

import json
import uuid
from collections.abc import Iterator
from typing import Any

import pybase64

from pytest_tir.core.errors import SampleError
from pytest_tir.core.picture import Picture

_READ_SIZE = 3 * 256 * 1024  # a multiple of 3, so that the encoded pieces join without padding
_IMAGE_GOES_HERE = uuid.uuid4().hex


class JsonBody:
    def __init__(self, fields: dict[str, Any]) -> None:
        """A Picture anywhere in `fields` is sent as its data URL."""
        self._pictures: list[Picture] = []

        def placeholder(picture: Picture) -> str:
            self._pictures.append(picture)
            return f"data:{picture.mime};base64,{_IMAGE_GOES_HERE}"

        self._texts = json.dumps(fields, default=placeholder).encode().split(_IMAGE_GOES_HERE.encode())
        length = sum(map(len, self._texts)) + sum((picture.byte_count + 2) // 3 * 4 for picture in self._pictures)
        self.headers = {"content-type": "application/json", "content-length": str(length)}

    def __iter__(self) -> Iterator[bytes]:
        for text, picture in zip(self._texts, self._pictures, strict=False):
            yield text
            try:
                with picture.open() as file:
                    while piece := file.read(_READ_SIZE):
                        yield pybase64.b64encode(piece)
            except OSError as error:
                raise SampleError(f"An image can't be read: {error}.") from None
        yield self._texts[-1]
