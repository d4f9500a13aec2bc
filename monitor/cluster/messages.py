"""What the parts of a cluster write to Kafka. A change here needs a new state format."""

import struct
from collections.abc import Sequence
from typing import Generic, Literal, NamedTuple, TypeVar

import numpy as np
from pydantic import BaseModel

from monitor.config.task import Stream
from monitor.core.catalog import Names
from monitor.core.events import InputId, Position
from monitor.core.jit import Array
from monitor.core.join.join import RowChanges
from monitor.core.join.rows import ROW
from monitor.core.ledger import Ledger
from monitor.errors import UserError

FORMAT = 1
_PREAMBLE = struct.Struct("<HHI")  # The format, the number of arrays, and the header's length.

Log = Literal["events", "rows", "counts", "state"]
Header = TypeVar("Header", bound=BaseModel)


class Partitions(NamedTuple):
    origin: str  # Which incarnation of which topic.
    numbers: frozenset[int]
    is_final: bool  # Whether this comes from the router of partition 0, whose word counts.


class Routed(BaseModel):
    """From a router to every shard, with that shard's events."""

    names: Names
    layouts: dict[Stream, Partitions]
    progress_ms: list[tuple[InputId, int]]


class Counted(BaseModel):
    """From a shard to the leader, with its deltas and when its events arrived."""

    shard: int
    clock_ms: int = 0
    ledger: Ledger = Ledger()
    ids_held: int = 0
    memory_bytes: int = 0


class Bookmark(NamedTuple):
    """How far a log has been read. All in it up to the reader's clock has been used."""

    resume: int = 0  # The offset of the first message that is still needed.
    read: int = 0  # The offset after the last message.


class Head(BaseModel):
    """A part's own state, in the `state` log."""

    commit: str = ""  # Which transaction wrote it.
    topics: str = ""  # The ids of the cluster's topics.


class RouterHead(Head):
    ledger: Ledger = Ledger()
    progress_ms: list[tuple[InputId, int]] = []
    ends: list[tuple[InputId, Position]] = []
    retimed: dict[Stream, int] = {}
    last_event_ms: int = 0


class ShardHead(Head):
    counted: Counted
    released_ms: int = 0  # Ahead of its clock while it has deadlines left to apply.
    bookmark: Bookmark = Bookmark()
    layouts: dict[Stream, Partitions] = {}
    progress_ms: list[tuple[InputId, int]] = []


class LeaderHead(Head):
    clock_ms: int = 0
    ledger: Ledger = Ledger()
    bookmark: Bookmark = Bookmark()
    arrays: int = 0


class Message(NamedTuple, Generic[Header]):
    header: Header
    arrays: Sequence[Array]
    first_offset: int  # Of its first record.
    next_offset: int  # After its last.


def pack(header: BaseModel | None, arrays: Sequence[Array] = ()) -> bytes:
    text = header.model_dump_json(exclude_defaults=True).encode() if header else b""
    text += b" " * (-len(text) % 8)  # So that the arrays are aligned.
    lengths = np.array([array.nbytes for array in arrays], "<i8")
    parts = (array.view(np.uint8).data for array in (lengths, *arrays))
    return b"".join([_PREAMBLE.pack(FORMAT, len(arrays), len(text)), text, *parts])


def unpack(data: bytes | bytearray) -> tuple[bytes, list[Array]]:
    """The header's JSON, and each array as bytes. They can be written to if `data` can."""
    version, count, length = _PREAMBLE.unpack_from(data)
    if version > FORMAT:
        raise UserError(
            f"the cluster's topics have format {version}, and this release reads up to {FORMAT}; "
            "run the newer release that wrote them"
        )
    start = _PREAMBLE.size + length
    edges = np.frombuffer(data, "<i8", count, start).cumsum()
    arrays = np.split(np.frombuffer(data, np.uint8, offset=start + 8 * count), edges)[:-1]
    return bytes(data[_PREAMBLE.size : start]), arrays


def unpack_rows(data: bytes | bytearray) -> RowChanges:
    slots, rows, freed = unpack(data)[1]
    return RowChanges(slots.view("<u4"), rows.view(ROW), freed.view("<u4"))
