"""The compacted `state` log, which all follow: each part's head, and the leader's arrays."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from kafka import TopicPartition

from monitor.cluster.messages import Head, LeaderHead, RouterHead, ShardHead, pack, unpack
from monitor.cluster.topics import Record, cut
from monitor.core.arrays import ArrayKey, Arrays
from monitor.core.jit import Array

ItemKey = tuple[str | int, ...]  # An ArrayKey, or a kind of head and its slot.
LEADER = ("leader", 0)


class Lead(NamedTuple):
    head: LeaderHead
    arrays: Arrays


class State:
    """An item is cut into pieces, whose first is written last and says how many there are."""

    def __init__(self, partition: TopicPartition, topics: str) -> None:
        self.partition, self.topics, self.offset = partition, topics, 0
        self.lead = Lead(LeaderHead(), {})  # Replaced whole, so any thread may read it.
        self.routers: dict[int, RouterHead] = {}
        self._shards: dict[int, bytes] = {}  # Parsed only on a takeover.
        self._arrays: dict[ArrayKey, Array] = {}
        self._pieces: dict[ItemKey, dict[int, bytes]] = {}  # All but the first.

    def shard(self, number: int) -> ShardHead | None:
        text = self._shards.get(number)
        return ShardHead.model_validate_json(text) if text else None

    def read(self, record: Any) -> None:
        *name, number = json.loads(record.key)
        key, self.offset = tuple(name), record.offset + 1
        if number and record.value is None:
            self._pieces.get(key, {}).pop(number, None)
        elif number:
            self._pieces.setdefault(key, {})[number] = record.value
        elif record.value is None:
            self._arrays.pop(key, None)
            self._pieces.pop(key, None)
        else:
            rest = [self._pieces.get(key, {}).get(n, b"") for n in range(1, record.value[0])]
            if all(rest):  # Or else it was compacted in part, and a newer one follows.
                self._take(key, b"".join([record.value[1:], *rest]))

    def head_records(self, key: ItemKey, head: Head) -> Iterator[Record]:
        return self._records(key, pack(head))

    def array_records(self, arrays: Arrays, before: Arrays) -> Iterator[Record]:
        for key in before.keys() - arrays.keys():
            yield from self._records(key, None)
        for key, array in arrays.items():
            if array is not before.get(key):
                yield from self._records(key, array.tobytes())

    def _records(self, key: ItemKey, value: bytes | None) -> Iterator[Record]:
        pieces: dict[int, bytes | memoryview | None] = dict.fromkeys(self._pieces.get(key, ()))
        first = None
        if value is not None:
            start, *rest = cut(value)
            first, pieces = bytes([1 + len(rest)]) + start, pieces | dict(enumerate(rest, 1))
        for number, piece in (*pieces.items(), (0, first)):
            yield Record(self.partition, json.dumps([*key, number]).encode(), piece)

    def _take(self, key: Any, value: bytes) -> None:
        if len(key) > len(LEADER):
            self._arrays[key] = np.frombuffer(value, np.uint8)
        elif key == LEADER:  # It follows its arrays.
            self.lead = Lead(LeaderHead.model_validate_json(unpack(value)[0]), dict(self._arrays))
        elif key[0] == "router":
            self.routers = self.routers | {key[1]: RouterHead.model_validate_json(unpack(value)[0])}
        else:
            self._shards[key[1]] = unpack(value)[0]
