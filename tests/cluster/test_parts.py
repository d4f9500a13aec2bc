"""Routers, shards and the leader over logs in memory, stopped at random, against the oracle."""

import bisect
from types import SimpleNamespace

import numpy as np
import pytest
from kafka import TopicPartition

from monitor.cluster import topics
from monitor.cluster.leader import Leader
from monitor.cluster.messages import Counted, LeaderHead, Routed, RouterHead, pack, unpack_rows
from monitor.cluster.router import Router
from monitor.cluster.shard import Shard, first_head
from monitor.cluster.state import LEADER, State
from monitor.cluster.topics import Assembler, records_of
from monitor.config.task import STREAMS, TaskConfig
from monitor.core.catalog import Names
from monitor.core.events import Delivery, InputId, Layout, Position
from monitor.decode.decoder import Decoder
from tests.support.engine import START_MS, payloads_of
from tests.support.scenario import TICK_MS, Scenario
from tests.support.simulation import check_against_oracle

SHARDS, SHARES = 3, ([0], [1, 2])
ANY = TopicPartition("any", 0)


def append(log, records):
    for _, key, value, _ in records:
        log.append(SimpleNamespace(offset=len(log), key=key, value=value and bytes(value)))


class Follower:
    def __init__(self, part, log, header):
        self.part, self._log, self._header = part, log, header
        self._offset, self.assembler = part.backlog.read, Assembler()

    def read(self, most):
        for record in self._log[self._offset :][:most]:
            self._offset += 1
            if message := self.assembler.message(record, self._header):
                self.part.receive(message)
        return self.part.backlog.has_caught_up


class Cluster:
    def __init__(self, seed):
        self.scenario = scenario = Scenario(seed)
        self.random, self.config = scenario.random, TaskConfig.model_validate(scenario.settings())
        self.inputs = {InputId(s, p): [] for s in STREAMS for p in range(self.random.randint(1, 4))}
        for event in scenario.events:
            keys = [key for key in self.inputs if key.stream == event.stream]
            self.inputs[self.random.choice(keys)].append((event, scenario.encode(event)))
        self.decoders = {s: Decoder(self.config, s, self.config.classes) for s in STREAMS}
        self.events, self.rows = ([[] for _ in range(SHARDS)] for _ in range(2))
        self.counts, self.state, self.now_ms, self.running = [], State(ANY, ""), START_MS, {}

    def save(self, records):
        append(log := [], records)
        for record in log:
            self.state.read(record)

    def route(self, number, most):
        names = self.state.lead.head.ledger.names.model_copy(update={"classes": self.classes})
        if ("router", number) not in self.running:
            heads = {slot: self.state.routers.get(slot, RouterHead()) for slot in SHARES[number]}
            router = Router(self.config, SHARDS, heads, names)
            for stream in STREAMS:
                numbers = frozenset(key.partition for key in self.inputs if key.stream == stream)
                router.declare(Layout(stream, numbers, "log"), self.now_ms)
            offsets = {k: p.offset for head in heads.values() for k, p in head.ledger.positions}
            self.running["router", number] = router, offsets
        router, offsets = self.running["router", number]
        for key in filter(router.owns, self.inputs):
            log, start, block = self.inputs[key], offsets.get(key, 0), None
            end = bisect.bisect_right(log, self.now_ms, key=lambda record: record[0].arrival)
            offsets[key] = stop = min(end, start + most())
            if stop > start:
                events, payloads = zip(*log[start:stop], strict=True)
                timestamps = [event.arrival for event in events]
                block = self.decoders[key.stream].decode(payloads_of(payloads, start, timestamps))
            caught_up_ms = self.now_ms if stop == end else None
            router.deliver(Delivery(key, Position("log", stop), block, caught_up_ms), self.now_ms)
        messages, heads = router.take({}, names)
        for log, message in zip(self.events, messages, strict=True):
            append(log, records_of(ANY, b"%d" % number, message))
        for slot, head in heads.items():
            self.save(self.state.head_records(("router", slot), head))

    def join(self, number, most):
        if ("shard", number) not in self.running:
            head = self.state.shard(number) or first_head(number, self.classes)
            shard = Shard(self.config, head, map(unpack_rows, self.rows[number]), None)
            self.running["shard", number] = Follower(shard, self.events[number], Routed)
        follower = self.running["shard", number]
        if follower.read(most()):
            message, rows, head = follower.part.take(follower.assembler.unfinished, most())
            append(self.counts, records_of(ANY, b"%d" % number, message))
            self.rows[number] += [rows] * bool(rows)
            self.save(self.state.head_records(("shard", number), head))

    def lead(self, _number, most):
        if LEADER not in self.running:
            leader = Leader(self.config, SHARDS, *self.state.lead)
            self.running[LEADER] = Follower(leader, self.counts, Counted)
        follower, state = self.running[LEADER], self.state
        if follower.read(most()):
            unfinished = follower.assembler.unfinished
            self.snapshot, head, arrays = follower.part.take(state.routers.values(), unfinished, 0)
            self.save(list(state.array_records(arrays, state.lead.arrays)))
            self.save(state.head_records(LEADER, head))

    @property
    def classes(self):
        return list(self.config.classes)

    @property
    def turns(self):
        routers = [(self.route, number) for number in range(len(SHARES))]
        return [*routers, *((self.join, number) for number in range(SHARDS)), (self.lead, 0)]

    def stumble(self, steps):
        rng = self.random
        for _ in range(steps):
            self.now_ms += TICK_MS * rng.choices([0, 1, 5, 40, 400], [40, 20, 20, 5, 1])[0]
            turn, number = rng.choice(self.turns)
            turn(number, lambda: rng.choice([0, 1, 3, 20, 1000]))
            if self.running and rng.random() < 0.15:
                del self.running[rng.choice(list(self.running))]

    def check(self):
        for turn, number in self.turns:
            turn(number, lambda: 10**9)
        assert self.snapshot.clock_ms == self.now_ms
        counted = [event for event in self.scenario.events if event.arrival <= self.now_ms]
        check_against_oracle(self.snapshot, self.scenario, counted)


@pytest.mark.parametrize("seed", range(10))
def test_the_totals_are_the_oracles_whatever_stops(seed, monkeypatch, is_campaign):
    monkeypatch.setattr(topics, "RECORD_BYTES", 700)  # So that messages are cut into pieces.
    for round in range(50 if is_campaign else 1):
        cluster = Cluster(seed + 10 * round)
        while cluster.now_ms < cluster.scenario.events[-1].arrival:
            cluster.stumble(25)
            cluster.check()
        cluster.now_ms += 3 * cluster.scenario.horizon_ms
        cluster.check()
        assert cluster.snapshot.ids_held == 0


def test_messages_of_different_writers_may_be_mixed(monkeypatch):
    monkeypatch.setattr(topics, "RECORD_BYTES", 50)
    header = Routed(names=Names(), layouts={}, progress_ms=[])
    parts = [records_of(ANY, b"%d" % n, pack(header, [np.full(20, n)])) for n in (1, 2)]
    append(log := [], (record for pair in zip(*parts, strict=True) for record in pair))
    assembler = Assembler()
    (message,) = filter(None, (assembler.message(record, Routed) for record in log[1:]))
    assert (message.first_offset, message.arrays[0].view(int).tolist()) == (1, [2] * 20)


def test_an_item_that_shrinks_leaves_no_pieces_behind(monkeypatch):
    monkeypatch.setattr(topics, "RECORD_BYTES", 100)
    cluster, key, compacted = Cluster(0), ("window", "1h", 5), {}
    for arrays in ({key: np.arange(90)}, {key: np.arange(20)}, {}):
        state = cluster.state
        records = [*state.array_records(arrays, state.lead.arrays)]
        cluster.save([*records, *state.head_records(LEADER, LeaderHead())])
        assert [bytes(a) for a in state.lead.arrays.values()] == [bytes(a) for a in arrays.values()]
        compacted |= {record.key: record.value for record in records}
    assert set(compacted.values()) == {None}
