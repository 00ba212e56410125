"""What the loop needs from a set of tools."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from pytest_tir.core.picture import Picture

MAX_OUTPUT_SIDE = 2048


@dataclass(frozen=True)
class Output:
    text: str
    pictures: Sequence[Picture] = ()
    failed: bool = False


class BadCall(Exception):
    """The model's mistake. It is told, and the sample goes on."""


class Toolbox(Protocol):
    definitions: list[dict[str, Any]]

    def call(self, name: str, arguments: dict[str, Any]) -> Output: ...

    def close(self) -> None: ...


def definition(name: str, description: str, required: Sequence[str], **properties: dict[str, Any]) -> dict[str, Any]:
    parameters = {"type": "object", "properties": properties, "required": list(required)}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def describe_images(pictures: Sequence[Picture]) -> str:
    return " and ".join("image_{} ({} x {} pixels)".format(number, *p.size) for number, p in enumerate(pictures, 1))
