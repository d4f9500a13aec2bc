"""Splits fetched bytes into payloads, with no Python object for each record.

The layout is Kafka's message format 2: https://kafka.apache.org/documentation/#recordbatch
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import cramjam
import numpy as np
from crc32c import crc32c
from numpy.lib.stride_tricks import sliding_window_view

from monitor.core.jit import Array, Record, as_bytes, byte_at, inline, kernel
from monitor.decode.headers import read_varint
from monitor.decode.payloads import RECORD, TOMBSTONE, UNREADABLE, Payloads

_HEADER = np.dtype(
    [
        ("base_offset", ">i8"),
        ("length", ">i4"),
        ("leader_epoch", ">i4"),
        ("magic", "i1"),
        ("checksum", ">u4"),
        ("attributes", ">i2"),
        ("last_offset_delta", ">i4"),
        ("base_timestamp", ">i8"),
        ("max_timestamp", ">i8"),
        ("producer_id", ">i8"),
        ("producer_epoch", ">i2"),
        ("base_sequence", ">i4"),
        ("count", ">i4"),
    ]
)
_NATIVE_HEADER = _HEADER.newbyteorder("=")
_HEADER_BYTES = _HEADER.itemsize
_FIELDS: Any = _HEADER.fields
_LENGTH_AT, _LENGTH_FROM, _MAGIC_AT, _CHECKED_FROM = (
    _FIELDS[name][1] for name in ("length", "leader_epoch", "magic", "attributes")
)
_CODEC_MASK, _LOG_APPEND_TIME, _TRANSACTIONAL, _CONTROL = 0x07, 0x08, 0x10, 0x20
_CRC_RESTART = as_bytes(bytes.fromhex("54641f64"))  # Takes a clear CRC32C register to its start.

MAX_UNPACKED_BATCH_BYTES = 64 << 20
_MAX_BATCH_RECORDS = 1 << 22
_PIECE_BYTES = 2 << 20
_PIECE_RECORDS = 1 << 16
_XERIAL_MAGIC, _XERIAL_HEADER_BYTES = b"\x82SNAPPY\x00", 16


class BadFetchError(Exception):
    """The bytes cannot be taken for what the broker holds. Nothing in them may be used."""


class AbortedTransaction(NamedTuple):
    first_offset: int
    producer_id: int


@kernel
def _find_batches(data: Array, starts: Array) -> int:
    """Returns how many whole batches there are, or -1 on meeting one that is not format 2."""
    count = at = 0
    while at + _MAGIC_AT < len(data):
        length = 0
        for index in range(at + _LENGTH_AT, at + _LENGTH_FROM):
            length = length << 8 | byte_at(data, index)
        if byte_at(data, at + _MAGIC_AT) != 2 or _LENGTH_FROM + length < _HEADER_BYTES:
            return -1
        if at + _LENGTH_FROM + length > len(data):
            break  # The broker cuts the last batch off at the size limit.
        starts[count] = at
        count += 1
        at += _LENGTH_FROM + length
    return count


@kernel
def _chain_checksums(data: Array, starts: Array, headers: Array) -> None:
    """Rewrites the unchecked bytes between batches, so that the last checksum covers them all.

    A CRC that is fed the complement of its own value clears its register, and zeros leave it clear.
    It then starts afresh for the next batch. After a corrupt batch it does not, nor ever recovers.
    """
    for batch in range(1, len(starts)):
        gap = data[starts[batch] : starts[batch] + _CHECKED_FROM]
        gap[:] = 0
        for place in range(len(_CRC_RESTART)):
            gap[place] = ~headers[batch - 1].checksum >> 8 * place & 0xFF
            gap[place - len(_CRC_RESTART)] = _CRC_RESTART[place]


@inline
def _read_record(data: Array, at: int, stop: int, header: Record, record: Record) -> int:
    """Returns the index of the next record, or -1 if this one is broken."""
    length, at = read_varint(data, at, stop)
    if not 0 < length <= stop - at:
        return -1
    stop = at + length
    timestamp_delta, at = read_varint(data, at + 1, stop)  # After an unused attributes byte.
    offset_delta, at = read_varint(data, at, stop)
    key_length, key_start = read_varint(data, at, stop)
    if not -1 <= key_length <= stop - key_start:
        return -1
    key_stop = key_start + max(key_length, 0)
    value_length, at = read_varint(data, key_stop, stop)
    if at > stop or not -1 <= value_length <= stop - at:
        return -1
    record.offset = header.base_offset + offset_delta
    record.timestamp_ms = header.base_timestamp + timestamp_delta
    if header.attributes & _LOG_APPEND_TIME:
        record.timestamp_ms = header.max_timestamp
    record.key_start, record.key_stop = key_start, key_stop
    record.start, record.stop = (TOMBSTONE, 0) if value_length < 0 else (at, at + value_length)
    record.headers_start, record.headers_stop = at + max(value_length, 0), stop
    return stop


@kernel
def _split_records(data: Array, headers: Array, bodies: Array, records: Array) -> None:
    """`bodies` has each batch's start and stop. Every record that a header counts gets an entry."""
    filled = 0
    for batch in range(len(headers)):
        header, at, stop = headers[batch], bodies[batch, 0], bodies[batch, 1]
        for number in range(header.count):
            record = records[filled]
            filled += 1
            if at >= 0:
                at = _read_record(data, at, stop, header, record)
            if at < 0:
                record.offset = (
                    header.base_offset + header.last_offset_delta + 1 - header.count + number
                )
                record.timestamp_ms = header.max_timestamp
                record.start, record.stop = UNREADABLE, 0
                record.key_start = record.key_stop = record.headers_start = record.headers_stop = 0


def _copy_into(packed: memoryview, room: memoryview) -> int:
    room[: len(packed)] = packed
    return len(packed)


def _unsnappy_into(packed: memoryview, room: memoryview) -> int:
    """Java frames its snappy blocks; librdkafka sends one bare block."""
    if packed[: len(_XERIAL_MAGIC)] != _XERIAL_MAGIC:
        return int(cramjam.snappy.decompress_raw_into(packed, room))
    at, size = _XERIAL_HEADER_BYTES, 0
    while at < len(packed):
        stop = at + 4 + int.from_bytes(packed[at : at + 4])
        size += cramjam.snappy.decompress_raw_into(packed[at + 4 : stop], room[size:])
        at = stop
    return size


_UNPACKERS: dict[int, Callable[[Any, Any], int]] = {
    0: _copy_into,
    1: cramjam.gzip.decompress_into,
    2: _unsnappy_into,
    3: cramjam.lz4.decompress_into,
    4: cramjam.zstd.decompress_into,
}


def new_scratch() -> memoryview:
    """Room to unpack batches in. Only the part that gets used takes memory."""
    return np.empty(_PIECE_BYTES + MAX_UNPACKED_BATCH_BYTES, np.uint8).data


class Fetch:
    """What the broker returned for one partition. It takes the bytes over."""

    def __init__(self, fetched: Any, offset: int, aborted: Sequence[AbortedTransaction]) -> None:
        self._writable = np.require(np.frombuffer(fetched, np.uint8), requirements="W")
        self._data, self._offset, self._aborted = as_bytes(self._writable), offset, aborted
        starts = np.empty(len(self._data) // _HEADER_BYTES, np.int64)
        count = _find_batches(self._data, starts)
        if count < 0:
            raise BadFetchError(
                f"near offset {offset}, a batch is corrupt or older than Kafka 0.11"
            )
        self._starts = starts[:count]
        self._headers = np.empty(0, _NATIVE_HEADER)
        self.next_offset, self.leader_epoch = offset, -1
        if count:
            raw = sliding_window_view(self._data, _HEADER_BYTES)[self._starts]
            self._headers = raw.view(_HEADER)[:, 0].astype(_NATIVE_HEADER)
            last = self._headers[-1]
            # From the header, as compaction may have removed the batch's last records.
            self.next_offset = max(offset, int(last["base_offset"] + last["last_offset_delta"]) + 1)
            self.leader_epoch = int(last["leader_epoch"])

    def payloads(self, scratch: memoryview) -> Iterator[Payloads]:
        """The committed records, in pieces. Each is valid until the next is asked for."""
        headers, starts = self._headers, self._starts
        stops = starts + _LENGTH_FROM + headers["length"]
        memory = self._data.data
        if not self._is_intact:
            raise BadFetchError(f"near offset {self._offset}, a batch fails its checksum")
        if ((headers["count"] < 0) | (headers["count"] > _MAX_BATCH_RECORDS)).any():
            raise BadFetchError(f"near offset {self._offset}, a batch has too many records")
        bodies = np.stack([starts + _HEADER_BYTES, stops], axis=1)
        if not (is_wanted := self._committed() & (headers["count"] > 0)).all():
            headers, bodies = headers[is_wanted], bodies[is_wanted]
        codecs = headers["attributes"] & _CODEC_MASK
        if not codecs.any():
            yield from self._split(self._data, headers, bodies)
            return
        first, used, unpacked = 0, 0, []
        for index, (codec, (start, stop)) in enumerate(
            zip(codecs.tolist(), bodies.tolist(), strict=True)
        ):
            try:
                size = _UNPACKERS[codec](
                    memory[start:stop], scratch[used : used + MAX_UNPACKED_BATCH_BYTES]
                )
            except (cramjam.DecompressionError, KeyError, ValueError):
                size = 0  # Its checksum held, so fetching it again would not help.
            unpacked.append((used, used + size))
            used += size
            if used >= _PIECE_BYTES or index + 1 == len(headers):
                piece = as_bytes(scratch[:used])
                yield from self._split(piece, headers[first : index + 1], np.array(unpacked))
                first, used, unpacked = index + 1, 0, []

    @cached_property
    def _is_intact(self) -> bool:
        """Checks all the batches in one call, as one for each can cost more than their records."""
        # Even with no batch, so that the warm-up's empty fetch loads the kernel.
        _chain_checksums(self._writable, self._starts, self._headers)
        if not len(self._starts):
            return True
        start = self._starts[0] + _CHECKED_FROM
        stop = self._starts[-1] + _LENGTH_FROM + self._headers["length"][-1]
        return bool(crc32c(self._data.data[start:stop]) == self._headers["checksum"][-1])

    def _committed(self) -> Array:
        """Which batches are neither transaction markers nor part of an aborted transaction."""
        headers = self._headers
        is_control = headers["attributes"] & _CONTROL > 0
        is_committed = ~is_control
        upcoming = sorted(self._aborted, reverse=True)
        aborting: set[int] = set()
        for index in np.flatnonzero(headers["attributes"] & _TRANSACTIONAL) if upcoming else ():
            header = headers[index]
            last_offset = header["base_offset"] + header["last_offset_delta"]
            while upcoming and upcoming[-1].first_offset <= last_offset:
                aborting.add(upcoming.pop().producer_id)
            if is_control[index]:
                aborting.discard(int(header["producer_id"]))
            elif int(header["producer_id"]) in aborting:
                is_committed[index] = False
        return np.asarray(is_committed)

    def _split(self, data: Array, headers: Array, bodies: Array) -> Iterator[Payloads]:
        records = np.empty(headers["count"].sum(), RECORD)
        _split_records(data, headers, bodies, records)
        # A fetch begins with the whole batch that holds its offset.
        if len(records) and records["offset"][0] < self._offset:
            records = records[records["offset"] >= self._offset]
        for start in range(0, len(records), _PIECE_RECORDS):
            yield Payloads(data, records[start : start + _PIECE_RECORDS])
