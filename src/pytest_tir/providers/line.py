"""The network under one HTTP connection: it can be cut from any thread, and it reads tokens in batches."""

from __future__ import annotations

import socket
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import httpcore

# A host that vanishes sends nothing, and a thinking model may send nothing too. Only TCP can tell them apart.
_KEEPALIVE = {"TCP_KEEPIDLE": 20, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}
_WAKINGS_PER_SECOND = 2000
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.01, 0.2
_SHARE_OF_THE_STREAM = 0.05


def pause_before_reading(in_flight: int, streaming_seconds: float) -> float:
    """Waking a thread costs twice as much as reading its token, so with many streams each lets a few gather."""
    pause = min(in_flight / _WAKINGS_PER_SECOND, streaming_seconds * _SHARE_OF_THE_STREAM, _LONGEST_PAUSE)
    return pause if pause >= _SHORTEST_PAUSE else 0


class Line(httpcore.NetworkBackend, httpcore.NetworkStream):
    """It opens one stream, and stands for it, with TLS or without."""

    def __init__(self, in_flight: Callable[[], int]) -> None:
        self.is_cut = False
        self._in_flight = in_flight
        self._stream = httpcore.NetworkStream()
        self._socket: socket.socket | None = None
        self._reply_began: float | None = None

    def cut(self) -> None:
        self.is_cut = True
        if self._socket:
            with suppress(OSError):
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def connect_tcp(self, *args: Any, **keywords: Any) -> Line:
        return self._adopt(httpcore.SyncBackend().connect_tcp(*args, **keywords))

    def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> Line:
        return self._adopt(self._stream.start_tls(ssl_context, server_hostname, timeout))

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._reply_began = None
        self._stream.write(buffer, timeout)

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        if self._reply_began is not None:
            pause = pause_before_reading(self._in_flight(), time.monotonic() - self._reply_began)
            if pause and not self._stream.get_extra_info("is_readable"):
                time.sleep(pause)
        data = self._stream.read(max_bytes, timeout)
        self._reply_began = self._reply_began or time.monotonic()
        return data

    def close(self) -> None:
        self._stream.close()

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)

    def _adopt(self, stream: httpcore.NetworkStream) -> Line:
        self._stream = stream
        self._socket = connection = stream.get_extra_info("socket")
        with suppress(OSError):
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for name in _KEEPALIVE.keys() & vars(socket).keys():
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), _KEEPALIVE[name])
        if self.is_cut:
            self.cut()
        return self
