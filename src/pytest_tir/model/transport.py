"""One HTTP exchange, bounded as a whole and cut off at once when the run aborts.

It uses httpcore, the engine of httpx: the client and the pool above that cost more than sending a small image.
"""

from __future__ import annotations

import socket
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, NamedTuple
from urllib.parse import quote

import httpcore

from pytest_tir import __version__
from pytest_tir.model.control import Control
from pytest_tir.model.deadlines import Deadlines
from pytest_tir.model.endpoint import Endpoint
from pytest_tir.model.faults import Cause, Fault
from pytest_tir.model.request import Body
from pytest_tir.model.route import proxy_for, tls_context

CONNECT_SECONDS = 5.0
_IDLE_SECONDS = 5.0
# A host that vanishes sends nothing, and a thinking model may send nothing too. Only TCP can tell them apart.
_KEEPALIVE = {"TCP_KEEPIDLE": 20, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}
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


class _Line:
    """One connection, and the socket to shut when it must end at once."""

    def __init__(self, connection: httpcore.ConnectionInterface) -> None:
        self.connection = connection
        self.is_cut = False
        self._socket: socket.socket | None = None

    def send(self, method: str, url: httpcore.URL, headers: dict[str, str], body: Body | None) -> httpcore.Response:
        opening = {} if self._socket else {"trace": self._trace, "timeout": {"connect": CONNECT_SECONDS}}
        request = httpcore.Request(method, url, headers=list(headers.items()), content=body, extensions=opening)
        return self.connection.handle_request(request)

    def cut(self) -> None:
        self.is_cut = True
        if self._socket:
            with suppress(OSError):
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def _trace(self, event: str, info: dict[str, Any]) -> None:
        if event.endswith((".connect_tcp.complete", ".start_tls.complete")):
            self._socket = connection = info["return_value"].get_extra_info("socket")
            with suppress(OSError):
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
                for name in _KEEPALIVE.keys() & vars(socket).keys():
                    connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), _KEEPALIVE[name])
            if self.is_cut:
                self.cut()


class Transport:
    def __init__(self, endpoint: Endpoint, control: Control) -> None:
        self._endpoint, self._control = endpoint, control
        self._idle: list[_Line] = []
        self._deadlines = Deadlines()
        self._tls = tls_context(endpoint)
        self._headers = {"host": endpoint.authority} | _HEADERS | endpoint.headers

    def close(self) -> None:
        while self._idle:
            self._idle.pop().connection.close()

    @contextmanager
    def exchange(self, route: str, body: Body | None, seconds: float) -> Iterator[Response]:
        """Every network failure comes out as a Fault."""
        scheme, host, _ = self._endpoint.origin
        target = quote(self._endpoint.target(route), safe="%/?:@!$&'()*+,;=[]|", errors="surrogateescape")
        url = httpcore.URL(scheme=scheme, host=host, port=self._endpoint.port, target=target)
        described = {"content-type": "application/json", "content-length": str(body.length)} if body else {}
        line = self._idle_line() or self._new_line(url.origin)
        try:
            with (
                self._deadlines.after(seconds, line.cut),
                self._control.cancelled_by_abort(line.cut),
                self._as_fault(line, seconds),
                closing(line.send("POST" if body else "GET", url, self._headers | described, body)) as response,
            ):
                headers = {name.decode().lower(): value.decode(errors="replace") for name, value in response.headers}
                chunks = response.iter_stream()
                if headers.get("content-encoding", "").lower() in ("gzip", "deflate"):
                    chunks = map(zlib.decompressobj(32 + zlib.MAX_WBITS).decompress, chunks)
                yield Response(response.status, headers, self._guarded(chunks, line, seconds))
        finally:
            if line.is_cut or self._control.stopping.is_set() or not line.connection.is_available():
                line.connection.close()
            else:
                self._idle.append(line)

    def _guarded(self, chunks: Iterator[bytes], line: _Line, seconds: float) -> Iterator[bytes]:
        with self._as_fault(line, seconds):
            yield from chunks
            if line.is_cut:
                raise httpcore.ReadError("cut")

    @contextmanager
    def _as_fault(self, line: _Line, seconds: float) -> Iterator[None]:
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

    def _idle_line(self) -> _Line | None:
        with suppress(IndexError):
            while (line := self._idle.pop()).connection.has_expired():
                line.connection.close()
            return line
        return None

    def _new_line(self, origin: httpcore.Origin) -> _Line:
        try:
            maker = httpcore.ConnectionPool(self._tls, proxy_for(self._endpoint), keepalive_expiry=_IDLE_SECONDS)
            return _Line(maker.create_connection(origin))
        except (ImportError, ValueError) as error:
            fix = "Install httpcore[socks]." if isinstance(error, ImportError) else "Check HTTPS_PROXY and HTTP_PROXY."
            raise Fault(Cause.UNREACHABLE, f"The proxy settings can't be used. {fix}") from None
