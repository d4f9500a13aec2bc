"""Decoded events, as the sources hand them to the core."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal, NamedTuple

import numpy as np

from monitor.config.task import Stream
from monitor.core.jit import Array, kernel, whole

EVENT = np.dtype(
    [
        ("key_low", "u8"),  # With key_high, 96 bits of the id's hash.
        ("arrival_ms", "i8"),
        ("time_ms", "i8"),  # The payload's time, or NO_TIME.
        ("offset", "i8"),
        ("key_high", "u4"),
        ("score", "u4"),  # From `scores.codes`.
        ("segments", "u4"),  # A byte for each segment field: the code of its value.
        ("series", "u2"),  # The code of the model and version.
        ("kind", "u1"),
        ("value", "u1"),  # The code of the class, or the Cause of an INVALID event.
    ]
)
PREDICTION, LABEL, DELETION, FILTERED, INVALID = range(5)
NO_TIME = np.iinfo(np.int64).min
# As an arrival: the event came in one record with the one before, and must never be parted from it.
SAME_RECORD = NO_TIME + 2


class Cause(IntEnum):
    """Why an event was rejected. The names are public: they appear in metrics and replies."""

    malformed_json = 1
    not_an_object = 2
    too_deep = 3
    too_large = 4
    unreadable_batch = 5
    bad_id = 6
    bad_time = 7
    no_class = 8
    unknown_class = 9
    bad_name = 10
    too_many_models = 11
    too_many_versions = 12
    undecodable = 13
    bad_batch = 14


Verdicts = Array | dict[str, Array]  # Events, or just their "kind" and "value".


def reject(events: Verdicts, where: Array, cause: Cause | Array) -> None:
    """Marks events as invalid, unless an earlier step has ruled them out."""
    if where.any():
        where = where & (events["kind"] < FILTERED)
        np.putmask(events["value"], where, cause)
        np.putmask(events["kind"], where, INVALID)


def predictions_in(parts: Iterable[Array]) -> list[Array]:
    return [events.compress(events["kind"] == PREDICTION) for events in parts]


def concatenate(parts: Sequence[Array]) -> Array:
    if len(parts) == 1:
        return parts[0]
    return np.concatenate(list(map(whole, parts))).view(parts[0].dtype)


@kernel
def _find_runs(events: Array, starts: Array, arrivals_ms: Array) -> int:
    runs = 0
    for index in range(len(events)):
        starts[runs], arrivals_ms[runs] = index, events[index].arrival_ms
        runs += index == 0 or events[index].arrival_ms != events[index - 1].arrival_ms
    starts[runs] = len(events)
    return runs


@kernel
def _copy_runs(events: Array, starts: Array, order: Array, ordered: Array) -> None:
    filled = 0
    for run in order:
        for index in range(starts[run], starts[run + 1]):
            ordered[filled] = events[index]
            filled += 1


def by_arrival(events: Array) -> Array:
    """A stable sort. Neighbours that arrived in the same millisecond move together."""
    if not len(events):
        return events
    starts, arrivals_ms = np.empty((2, len(events) + 1), np.int64)
    arrivals_ms = arrivals_ms[: _find_runs(events, starts, arrivals_ms)]
    delays_ms = arrivals_ms - arrivals_ms.min()
    # NumPy sorts narrow numbers by radix.
    order = np.argsort(delays_ms.astype(np.min_scalar_type(delays_ms.max())), kind="stable")
    ordered = np.empty_like(events)
    _copy_runs(events, starts, order, ordered)
    return ordered


class TextColumn(NamedTuple):
    """Event `i` holds `values[codes[i]]`. None stands for a missing or null field."""

    codes: Array
    values: list[str | None]


@dataclass(frozen=True)
class Block:
    """Events of one stream. A catalog has yet to turn the predictions' texts into codes."""

    events: Array
    models: TextColumn | None = None
    versions: TextColumn | None = None
    segments: dict[str, TextColumn] = field(default_factory=dict)
    # What exactly is wrong, by index, for the first rejected events.
    faults: dict[int, str] = field(default_factory=dict)


class InputId(NamedTuple):
    stream: Stream
    partition: int


PUSHED = -1  # The one partition of a stream that is sent to us, and so cannot be read again.
PUSHED_ORIGIN = "pushed"


class Position(NamedTuple):
    """The next offset to read, and the identity of the log in which that offset counts."""

    origin: str
    offset: int


GapCause = Literal[
    "retention", "topic_added", "topic_replaced", "cluster_replaced", "log_truncated"
]


class Gap(NamedTuple):
    """Records that can no longer be read. With no cause, they were gone before the first start."""

    cause: GapCause | None
    records: int = 0


@dataclass(frozen=True)
class Delivery:
    """What a source has to say about one of its partitions."""

    input: InputId
    position: Position  # After the block.
    block: Block | None = None
    caught_up_ms: int | None = None  # All that had arrived by then has now been delivered.
    gap: Gap | None = None  # Before the block.


class Layout(NamedTuple):
    """A stream's partitions. The clock waits until both streams have named theirs."""

    stream: Stream
    partitions: frozenset[int]
    origin: str = PUSHED_ORIGIN
