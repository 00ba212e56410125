"""The controller's side of the xdist workers."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pytest

from pytest_tir.core.errors import UsageError
from pytest_tir.plugin.entry import PLUGIN


def tune_xdist(config: pytest.Config) -> None:
    if config.option.dist == "each":
        raise UsageError("--dist each would ask for every sample once on each worker. Leave it out.")
    if config.option.dist == "no":
        config.option.dist = "load"
    # xdist's default hands out long runs of tests and never takes one back, so slow samples pile up on one worker.
    if config.option.maxschedchunk is None:
        config.option.maxschedchunk = 1
    # Workers start with these arguments. One on another machine may have the package and no conftest.py.
    typed = config.invocation_params
    config.invocation_params = dataclasses.replace(typed, args=(f"-p{PLUGIN}", *typed.args))


class Crew:
    def __init__(self, receive: Callable[[tuple[str, Any]], None]) -> None:
        self._receive = receive
        self._channels: list[Any] = []
        self._standing: list[tuple[str, Any]] = []
        self._lock = threading.RLock()

    def enlist(self, node: Any, briefing: dict[str, Any]) -> None:
        channel = node.gateway.newchannel()
        channel.setcallback(self._receive)
        node.workerinput["tir"] = briefing | {"channel": channel}

    def welcome(self, node: Any) -> None:
        """A worker that replaces a crashed one gets the orders that it missed."""
        channel = node.workerinput["tir"]["channel"]
        with self._lock:
            self._channels.append(channel)
            for message in self._standing:
                self._send(channel, message)

    def order(self, kind: str, content: object) -> None:
        with self._lock:
            if (kind, content) not in self._standing:
                self._standing.append((kind, content))
                self.tell(kind, content)

    def tell(self, kind: str, content: object) -> None:
        for channel in list(self._channels):
            self._send(channel, (kind, content))

    @staticmethod
    def _send(channel: Any, message: tuple[str, Any]) -> None:
        with suppress(OSError):  # xdist reports a worker that is gone
            channel.send(message)
