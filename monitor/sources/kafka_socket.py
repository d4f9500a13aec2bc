"""Replaces how kafka-python reads its sockets, through its private parts.

It reads 4 KB at a time and copies each response seven times, which costs as much as decoding it.
It also drops a broker's reason for refusing a login, when that comes together with the hang-up.
"""

import ssl
from typing import Any

from kafka import errors
from kafka.protocol.frame import KafkaBytes

_READ_BYTES = 1 << 16  # More than a TLS record, so that none is left half read.
_NOTHING_YET = (BlockingIOError, InterruptedError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class _UncopiedFrame(KafkaBytes):  # type: ignore[misc]
    def read(self, nbytes: int | None = None) -> Any:
        return memoryview(self)[self.tell() :] if nbytes is None else super().read(nbytes)


def receive(transport: Any) -> tuple[bytes, Exception | None]:
    """Stands in for `_sock_recv`: the bytes for the parser, or why there will be no more."""
    try:
        if (parser := transport._protocol.parser)._receiving:
            _fill(parser._rbuffer, transport._sock)
        received = transport._sock.recv(_READ_BYTES)
    except _NOTHING_YET:
        return b"", None
    except OSError as error:
        return b"", errors.KafkaConnectionError(error)
    return received, None if received else errors.KafkaConnectionError("socket disconnected")


def _fill(frame: Any, socket: Any) -> None:
    """All but the last byte, on which the parser goes on as usual."""
    frame.__class__ = _UncopiedFrame
    with memoryview(frame) as room:
        while frame.tell() < len(room) - 1 and (size := socket.recv_into(room[frame.tell() : -1])):
            frame.seek(frame.tell() + size)
