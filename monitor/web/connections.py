"""Admits connections: within a limit, and under TLS with the certificate of the moment."""

import asyncio
import contextlib
import socket
import ssl
from pathlib import Path

from aiohttp import web
from structlog.typing import FilteringBoundLogger

from monitor.config.web import ServerTls
from monitor.web.board import Board

HANDSHAKE_TIMEOUT_S = 10.0
_TOO_MANY_CONNECTIONS = (
    b"HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nConnection: close\r\n\r\n"
    b'{"error": "too many connections are open"}'
)


def _stamp(path: Path) -> tuple[int, int, int] | None:
    """Changes when the file is written, replaced or made readable."""
    try:
        stat = path.stat()
    except OSError:
        return None
    return stat.st_ino, stat.st_size, stat.st_ctime_ns


class _Certificate:
    """Follows the files. While they are unusable, as in mid-renewal, the last good pair serves."""

    def __init__(self, log: FilteringBoundLogger) -> None:
        self._log = log
        self._stamps: object = None
        self._context: ssl.SSLContext | None = None

    def current(self, tls: ServerTls) -> ssl.SSLContext | None:
        stamps = _stamp(tls.cert_file), _stamp(tls.key_file)
        if stamps != self._stamps:
            self._stamps = stamps
            try:
                self._context = tls.load()
                self._log.info("certificate loaded", file=str(tls.cert_file))
            except ValueError as error:
                self._log.error("certificate not loaded; keeping the last one", error=str(error))
        return self._context


class Gate:
    """Makes the protocol for each new connection. aiohttp has no limit of its own."""

    def __init__(
        self, board: Board, server: web.Server, limit: int, log: FilteringBoundLogger
    ) -> None:
        self._board, self._server, self._limit = board, server, limit
        self._handshakes: set[asyncio.Task[None]] = set()
        self._certificate = _Certificate(log)
        if tls := board.config.web.tls:
            self._certificate.current(tls)

    def __call__(self) -> asyncio.Protocol:
        return _Arrival(self)

    def admit(self, transport: asyncio.WriteTransport) -> None:
        is_full = len(self._server.connections) + len(self._handshakes) >= self._limit
        if tls := self._board.config.web.tls:
            # Given TLS, asyncio would show us a connection only after its handshake, too late to
            # count it or to choose the certificate. So we take the socket back, and start afresh.
            if not is_full and (context := self._certificate.current(tls)):
                connection = transport.get_extra_info("socket").dup()
                handshake = asyncio.create_task(self._shake_hands(connection, context))
                self._handshakes.add(handshake)
                handshake.add_done_callback(self._handshakes.discard)
            transport.abort()
        elif is_full:
            transport.write(_TOO_MANY_CONNECTIONS)
            transport.close()
        else:
            handler = self._server()
            transport.set_protocol(handler)
            handler.connection_made(transport)

    async def close(self) -> None:
        for handshake in self._handshakes:
            handshake.cancel()
        await asyncio.gather(*self._handshakes, return_exceptions=True)

    async def _shake_hands(self, connection: socket.socket, context: ssl.SSLContext) -> None:
        with contextlib.suppress(OSError):
            await asyncio.get_running_loop().connect_accepted_socket(
                self._server, connection, ssl=context, ssl_handshake_timeout=HANDSHAKE_TIMEOUT_S
            )


class _Arrival(asyncio.Protocol):
    def __init__(self, gate: Gate) -> None:
        self._gate = gate

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.WriteTransport)
        self._gate.admit(transport)
