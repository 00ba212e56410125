"""One HTTP exchange, bounded as a whole and cut off at once when the run aborts."""

from __future__ import annotations

import os
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import httpx

from pytest_tir import __version__
from pytest_tir.errors import UsageError
from pytest_tir.model.control import Control
from pytest_tir.model.deadlines import Deadlines
from pytest_tir.model.endpoint import Endpoint
from pytest_tir.model.faults import Cause, Fault
from pytest_tir.model.request import Body

CONNECT_SECONDS = 5.0
# A host that vanishes sends nothing, and a thinking model may send nothing too. Only TCP can tell them apart.
_KEEPALIVE = {"TCP_KEEPIDLE": 20, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}


class TimedOut(Fault):
    def __init__(self, seconds: float) -> None:
        super().__init__(Cause.PASSING, f"No whole reply came within --request-timeout ({seconds:g} s).")


class _Line:
    """A client with one connection, so that we know which socket to shut. httpx's own pool is slow at 256."""

    def __init__(self, client: httpx.Client) -> None:
        self.client = client
        self.is_cut = False
        self._socket: socket.socket | None = None

    def trace(self, event: str, info: dict[str, Any]) -> None:
        if event.endswith((".connect_tcp.complete", ".start_tls.complete")):
            self._socket = connection = info["return_value"].get_extra_info("socket")
            with suppress(OSError):
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
                for name in _KEEPALIVE.keys() & vars(socket).keys():
                    connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), _KEEPALIVE[name])
            if self.is_cut:
                self.cut()

    def cut(self) -> None:
        self.is_cut = True
        if self._socket:
            with suppress(OSError):
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)


class Transport:
    def __init__(self, endpoint: Endpoint, control: Control) -> None:
        self._endpoint, self._control = endpoint, control
        self._idle: list[_Line] = []
        self._deadlines = Deadlines()
        self._tls = _tls_context(endpoint)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().client.close()

    @contextmanager
    def exchange(
        self, route: str, body: Body | None, seconds: float
    ) -> Iterator[tuple[httpx.Response, Iterator[bytes]]]:
        """Yields the response and its body's chunks. Every network failure comes out as a Fault."""
        line = self._take_line()
        headers = {"content-type": "application/json", "content-length": str(body.length)} if body else {}

        def chunks(response: httpx.Response) -> Iterator[bytes]:
            with self._as_fault(line, seconds):
                yield from response.iter_bytes()
                if line.is_cut:
                    raise httpx.ReadError("cut")

        try:
            with (
                self._deadlines.after(seconds, line.cut),
                self._control.cancelled_by_abort(line.cut),
                self._as_fault(line, seconds),
                line.client.stream(
                    "POST" if body else "GET",
                    self._endpoint.url(route),
                    content=body,
                    headers=headers,
                    extensions={"trace": line.trace},
                ) as response,
            ):
                yield response, chunks(response)
        finally:
            if line.is_cut or self._control.stopping.is_set():
                line.client.close()
            else:
                self._idle.append(line)

    @contextmanager
    def _as_fault(self, line: _Line, seconds: float) -> Iterator[None]:
        try:
            yield
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            self._control.check()
            # This message would quote a header, which may be a secret.
            detail = "the request is malformed" if isinstance(error, httpx.LocalProtocolError) else str(error)
            if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError | httpx.InvalidURL):
                hint = " Name your CA bundle in SSL_CERT_FILE." if "CERTIFICATE_VERIFY" in detail else ""
                raise Fault(Cause.UNREACHABLE, f"Can't connect to {self._endpoint}: {detail}.{hint}") from None
            if line.is_cut:
                raise TimedOut(seconds) from None
            raise Fault(Cause.PASSING, f"The connection broke: {detail or type(error).__name__}") from None

    def _take_line(self) -> _Line:
        with suppress(IndexError):
            return self._idle.pop()
        try:
            return _Line(
                httpx.Client(
                    headers={"user-agent": f"pytest-tir/{__version__}"} | self._endpoint.headers,
                    timeout=httpx.Timeout(None, connect=CONNECT_SECONDS),
                    verify=self._tls,
                    trust_env=not self._endpoint.is_loopback,
                )
            )
        except (ImportError, ValueError, httpx.InvalidURL) as error:
            fix = "Install httpx[socks]." if isinstance(error, ImportError) else "Check HTTPS_PROXY and NO_PROXY."
            raise Fault(Cause.UNREACHABLE, f"The proxy settings can't be used. {fix}") from None


def _tls_context(endpoint: Endpoint) -> ssl.SSLContext:
    if endpoint.scheme == "http":
        # Never used, and loading certificates would slow every worker's start.
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        context = httpx.create_ssl_context()
        for bundle in {os.environ.get(name) for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")} - {None, ""}:
            context.load_verify_locations(**{"capath" if os.path.isdir(bundle or "") else "cafile": bundle})
    except OSError as error:
        raise UsageError(f"Can't load SSL_CERT_FILE, REQUESTS_CA_BUNDLE or CURL_CA_BUNDLE: {error}.") from None
    return context
