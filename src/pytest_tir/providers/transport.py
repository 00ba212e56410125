"""One HTTP exchange, bounded as a whole and cut off at once when the run aborts.

It uses httpcore's connections directly: a client and a pool on top cost more than sending a small image.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple
from urllib.parse import quote

import httpcore

from pytest_tir import __version__
from pytest_tir.core.control import Control
from pytest_tir.providers.deadlines import Deadlines
from pytest_tir.providers.endpoint import Endpoint
from pytest_tir.providers.faults import Cause, Fault
from pytest_tir.providers.line import Line
from pytest_tir.providers.request import Body
from pytest_tir.providers.route import proxy_for, tls_context

CONNECT_SECONDS = 5.0
_IDLE_SECONDS = 5.0
_HEADERS = {"user-agent": f"pytest-tir/{__version__}", "accept": "*/*", "accept-encoding": "identity"}
_NO_CONNECTION = (httpcore.ConnectError, httpcore.ConnectTimeout, httpcore.ProxyError)
_BROKEN = (httpcore.NetworkError, httpcore.TimeoutException, httpcore.ProtocolError, zlib.error)


class TimedOut(Fault):
    def __init__(self, seconds: float) -> None:
        super().__init__(Cause.PASSING, f"No whole reply came within --request-timeout ({seconds:g} s).")


class Response(NamedTuple):
    status: int
    headers: dict[str, str]  # by their names in lower case
    chunks: Iterator[bytes]


class Transport:
    def __init__(self, endpoint: Endpoint, control: Control) -> None:
        self._endpoint, self._control = endpoint, control
        self._idle: list[tuple[httpcore.ConnectionInterface, Line]] = []
        self._busy: set[Line] = set()
        self._deadlines = Deadlines()
        self._tls = tls_context(endpoint)
        self._headers = {"host": endpoint.authority} | _HEADERS | endpoint.headers

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[0].close()

    @contextmanager
    def exchange(self, route: str, body: Body | None, seconds: float) -> Iterator[Response]:
        """Every network failure comes out as a Fault."""
        request = self._request(route, body)
        connection, line = self._idle_connection() or self._new_connection(request.url.origin)
        self._busy.add(line)
        try:
            with (
                self._deadlines.after(seconds, line.cut),
                self._control.cancelled_by_abort(line.cut),
                self._as_fault(line, seconds),
                closing(connection.handle_request(request)) as response,
            ):
                headers = {name.decode().lower(): value.decode(errors="replace") for name, value in response.headers}
                chunks = response.iter_stream()
                if headers.get("content-encoding", "").lower() in ("gzip", "deflate"):
                    chunks = map(zlib.decompressobj(32 + zlib.MAX_WBITS).decompress, chunks)
                yield Response(response.status, headers, self._guarded(chunks, line, seconds))
        finally:
            self._busy.remove(line)
            if line.is_cut or self._control.stopping.is_set() or not connection.is_available():
                connection.close()
            else:
                self._idle.append((connection, line))

    def _request(self, route: str, body: Body | None) -> httpcore.Request:
        endpoint = self._endpoint
        target = quote(endpoint.target(route), safe="%/?:@!$&'()*+,;=[]|", errors="surrogateescape")
        described = {"content-type": "application/json", "content-length": str(body.length)} if body else {}
        return httpcore.Request(
            "POST" if body else "GET",
            httpcore.URL(scheme=endpoint.scheme, host=endpoint.host, port=endpoint.port, target=target),
            headers=list((self._headers | described).items()),
            content=body,
            extensions={"timeout": {"connect": CONNECT_SECONDS}},
        )

    def _guarded(self, chunks: Iterator[bytes], line: Line, seconds: float) -> Iterator[bytes]:
        with self._as_fault(line, seconds):
            yield from chunks
            if line.is_cut:
                raise httpcore.ReadError("cut")

    @contextmanager
    def _as_fault(self, line: Line, seconds: float) -> Iterator[None]:
        try:
            yield
        except _NO_CONNECTION + _BROKEN as error:
            self._control.check()
            # This message would quote a header, which may be a secret.
            detail = "the request is malformed" if isinstance(error, httpcore.LocalProtocolError) else str(error)
            if isinstance(error, _NO_CONNECTION):
                hint = " Name your CA bundle in SSL_CERT_FILE." if "CERTIFICATE_VERIFY" in detail else ""
                raise Fault(Cause.UNREACHABLE, f"Can't connect to {self._endpoint}: {detail}.{hint}") from None
            if line.is_cut:
                raise TimedOut(seconds) from None
            raise Fault(Cause.PASSING, f"The connection broke: {detail or type(error).__name__}") from None

    def _idle_connection(self) -> tuple[httpcore.ConnectionInterface, Line] | None:
        with suppress(IndexError):
            while (idle := self._idle.pop())[0].has_expired():
                idle[0].close()
            return idle
        return None

    def _new_connection(self, origin: httpcore.Origin) -> tuple[httpcore.ConnectionInterface, Line]:
        line = Line(self._busy.__len__)
        try:
            proxy = proxy_for(self._endpoint)
            maker = httpcore.ConnectionPool(self._tls, proxy, keepalive_expiry=_IDLE_SECONDS, network_backend=line)
            return maker.create_connection(origin), line
        except (ImportError, ValueError) as error:
            fix = "Install httpcore[socks]." if isinstance(error, ImportError) else "Check HTTPS_PROXY and HTTP_PROXY."
            raise Fault(Cause.UNREACHABLE, f"The proxy settings can't be used. {fix}") from None
