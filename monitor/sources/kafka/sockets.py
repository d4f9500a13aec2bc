"""Replaces how kafka-python reads its sockets, through its private parts.

It reads 4 KB at a time and copies each response seven times, which costs more than decoding it.
It also drops a broker's reason for refusing a login, when that comes together with the hang-up.
"""

import functools
import socket
import ssl
from typing import Any

import numpy as np
from kafka import errors
from kafka.protocol import parser as kafka_parser
from kafka.protocol.consumer import FetchResponse

_READ_BYTES = 1 << 16  # More than a TLS record, so that none is left half read.
_MOST_AWAITED_BYTES = 4 << 20
_NOTHING_YET = (BlockingIOError, InterruptedError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_FETCH_VERSION = 12  # The newest that kafka-python asks for.


class _Frame:
    """Stands in for `KafkaBytes`. It is not zeroed first, and gives its body without a copy."""

    def __init__(self, size: int) -> None:
        self.rest = self._whole = np.empty(size, np.uint8).data

    def __len__(self) -> int:
        return len(self._whole)

    def tell(self) -> int:
        return len(self._whole) - len(self.rest)

    def seek(self, at: int) -> None:
        self.rest = self._whole[at:]

    def write(self, data: bytes) -> None:
        self.rest[: len(data)] = data
        self.rest = self.rest[len(data) :]

    def read(self, size: int | None = None) -> bytes | memoryview:
        if size is None:
            return self.rest
        taken, self.rest = self.rest[:size], self.rest[size:]
        return bytes(taken)


@functools.cache
def _stop_copying() -> None:
    kafka_parser.KafkaBytes = _Frame
    # The generated decoder copies each partition's records by calling `bytes`.
    decode = FetchResponse._struct.compiled_decode_from(
        _FETCH_VERSION, compact=True, tagged=True, data_class=FetchResponse[None]
    )
    decode.__globals__["bytes"] = memoryview


def read_in_place(transport: Any) -> None:
    _stop_copying()
    transport._sock_recv = functools.partial(_receive, transport)


def _receive(transport: Any) -> tuple[bytes, Exception | None]:
    """The bytes for the parser, or why there will be no more."""
    try:
        if (parser := transport._protocol.parser)._receiving:
            _fill(parser._rbuffer, transport._sock)
        received = transport._sock.recv(_READ_BYTES)
    except _NOTHING_YET:
        return b"", None
    except OSError as error:
        return b"", errors.KafkaConnectionError(error)
    return received, None if received else errors.KafkaConnectionError("socket disconnected")


def _fill(frame: _Frame, connection: socket.socket) -> None:
    """All but the last byte, on which the parser goes on as usual."""
    try:
        while len(frame.rest) > 1 and (size := connection.recv_into(frame.rest[:-1])):
            frame.rest = frame.rest[size:]
    finally:
        # Waking for each packet costs more than reading it. TLS may have read a little ahead.
        awaited = min(max(1, len(frame.rest) - _READ_BYTES), _MOST_AWAITED_BYTES)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, awaited)
