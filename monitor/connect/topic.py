"""Reads parts of a topic. It joins no group, commits nothing and creates nothing."""

import contextlib
import heapq
import math
import time
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from itertools import accumulate, count

import numpy as np
from kafka import KafkaConsumer, TopicPartition
from kafka.errors import KafkaError, OffsetOutOfRangeError

from monitor.config.kafka import KafkaConfig
from monitor.config.task import Stream, TaskConfig
from monitor.connect.sample import MOST_RECORDS, Decode, Decoded, Inspector, Stretch
from monitor.core.arrival import TOLERANCE_MS, UNKNOWN
from monitor.core.jit import as_bytes
from monitor.decode.payloads import Payloads
from monitor.errors import UserError
from monitor.sources.files.base import Batch
from monitor.sources.kafka.batches import BadFetchError, new_scratch
from monitor.sources.kafka.clients import open_admin, open_consumer
from monitor.sources.kafka.fetch import RawFetcher
from monitor.sources.kafka.plan import InputError, Logs, plan_starts
from monitor.sources.kafka.problems import explain_error
from monitor.sources.registry.client import RegistryError
from monitor.sources.registry.transcoder import Transcoder

# A stretch is about one fetch: the more stretches are read, the better they stand for the rest.
_STRETCH_BYTES, _STRETCH_RECORDS, _FEWEST_RECORDS = 900_000, 4096, 16
_STALL_S = 20
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2

Spans = dict[TopicPartition, range]


@contextlib.contextmanager
def open_topics(
    config: KafkaConfig, names: Mapping[Stream, str]
) -> Iterator[dict[Stream, "TopicLog"]]:
    """Whatever goes wrong with Kafka or the registry meanwhile becomes a UserError."""
    try:
        with open_admin(config) as admin:
            logs = Logs(admin, names)
            with open_consumer(config, retry_backoff_ms=20) as consumer:
                cluster = _Cluster(config, logs, consumer)
                # Labels first, so that the prediction of each is among those seen.
                yield {stream: TopicLog(cluster, stream) for stream in sorted(names)}
    except (InputError, BadFetchError, RegistryError) as error:
        raise UserError(str(error)) from None
    except (KafkaError, OSError) as error:
        servers = ",".join(map(str, config.bootstrap_servers))
        reason = explain_error(error, config)
        raise UserError(f"cannot read from Kafka at {servers}: {reason}") from None


class _Cluster:
    def __init__(self, config: KafkaConfig, logs: Logs, consumer: KafkaConsumer) -> None:
        self.config, self.logs, self._consumer = config, logs, consumer
        self._fetcher, self._scratch = RawFetcher(consumer), new_scratch()

    def spans(self, stream: Stream) -> Spans:
        """The offsets that can be read. They end before any open transaction."""
        partitions = [p for key, p in self.logs.partitions.items() if key.stream == stream]
        firsts = self._consumer.beginning_offsets(partitions)
        ends = self._consumer.end_offsets(partitions)
        return {partition: range(firsts[partition], ends[partition]) for partition in partitions}

    def offsets_at(self, time_ms: int) -> dict[TopicPartition, int]:
        starts = plan_starts(self.logs, {}, set(), self.config.cluster_id, time_ms, True)
        return {self.logs.partitions[start.input]: start.position.offset for start in starts}

    def read(self, partition: TopicPartition, offsets: range) -> Iterator[Payloads]:
        self._consumer.assign([partition])
        self._consumer.seek(partition, at := offsets.start)
        deadline = time.monotonic() + _STALL_S
        while at < offsets.stop:
            try:
                fetches = self._fetcher.poll(200, 0)
            except OffsetOutOfRangeError:
                return  # Retention has just taken them.
            for _, fetch in fetches:
                at, deadline = fetch.next_offset, time.monotonic() + _STALL_S
                for data, records, _ in fetch.payloads(self._scratch):
                    if len(kept := records[records["offset"] < offsets.stop]):
                        yield Payloads(as_bytes(data.tobytes()), kept)
            if time.monotonic() > deadline:
                raise InputError(
                    f'topic "{partition.topic}", partition {partition.partition}, offset {at}: '
                    f"nothing came for {_STALL_S}s; check the partition's leader"
                )


class TopicLog:
    def __init__(self, cluster: _Cluster, stream: Stream) -> None:
        self.stream, self.name = stream, f"topic {cluster.logs.topics[stream].name}"
        self._cluster, self._spans = cluster, cluster.spans(stream)
        self.size = sum(map(len, self._spans.values()))
        self._stretch = self._records_in_a_fetch()
        self.read_as(None)

    def read_as(self, envelope: str | None, needs_keys: bool = False) -> None:
        self._transcoder = Transcoder(self._cluster.config.schema_registry, envelope)
        self._needs_keys = needs_keys

    @property
    def formats(self) -> str:
        """Of the records read so far."""
        names = {"AVRO": "Avro", "PROTOBUF": "Protobuf", "JSON": "JSON Schema"}
        return " and ".join(sorted(names[kind] for kind in self._transcoder.formats)) or "JSON"

    def newest(self) -> Iterator[Batch]:
        """Goes back through all partitions in step."""
        length = min(self._stretch, max(_FEWEST_RECORDS, MOST_RECORDS // (2 * len(self._spans))))

        def backwards(partition: TopicPartition) -> Iterator[tuple[float, TopicPartition, range]]:
            span = self._spans[partition]
            for stop in range(len(span), 0, -length):
                yield 1 - stop / len(span), partition, span[max(0, stop - length) : stop]

        for _, partition, offsets in heapq.merge(*map(backwards, self._spans)):
            yield from self._read(partition, offsets)

    def eras(self, since_ms: int) -> list[Iterator[Stretch]]:
        cuts = self._cluster.offsets_at(since_ms)
        older = {p: span[: max(0, cuts[p] - span.start)] for p, span in self._spans.items()}
        recent = {p: span[len(older[p]) :] for p, span in self._spans.items()}
        return [self._spread(recent), self._spread(older)]

    def decoder(self, config: TaskConfig) -> Decode:
        inspector = Inspector(config, self.stream, config.classes)

        def decode(batch: Batch) -> Decoded:
            assert isinstance(batch.content, Payloads)
            block = inspector.decode(batch.content)
            # Arrival never runs backwards. That also gives a batch's rows their record's.
            stamps_ms = block.events["arrival_ms"]
            stamps_ms[stamps_ms > time.time() * 1000 + TOLERANCE_MS] = UNKNOWN
            stamps_ms[:] = np.maximum.accumulate(stamps_ms.clip(UNKNOWN))
            return Decoded(block, inspector.fields)

        return decode

    def _spread(self, spans: Spans) -> Iterator[Stretch]:
        """Steps of the golden ratio keep halving the widest gap, and reach each stretch once."""
        partitions, length = list(spans), self._stretch
        firsts = [0, *accumulate(math.ceil(len(span) / length) for span in spans.values())]
        total, size = firsts[-1], sum(map(len, spans.values()))
        step = next(n for n in count(round(total * _GOLDEN_RATIO)) if math.gcd(n, total) == 1)
        for turn in range(total):
            number = turn * step % total
            index = bisect_right(firsts, number) - 1
            offsets = spans[partitions[index]][(number - firsts[index]) * length :][:length]
            yield Stretch(list(self._read(partitions[index], offsets)), len(offsets) / size)

    def _records_in_a_fetch(self) -> int:
        partition, span = max(self._spans.items(), key=lambda item: len(item[1]))
        for _, records, _ in list(self._cluster.read(partition, span[-_FEWEST_RECORDS:])):
            size = max(1, int((records["headers_stop"] - records["key_start"]).mean()))
            return min(_STRETCH_RECORDS, max(_FEWEST_RECORDS, _STRETCH_BYTES // size))
        return _STRETCH_RECORDS

    def _read(self, partition: TopicPartition, offsets: range) -> Iterator[Batch]:
        # All are taken at once, as another read may move the consumer before the next is asked for.
        for raw in list(self._cluster.read(partition, offsets)):
            payloads = self._transcoder.to_json(raw)
            bad_keys = [row for row, why in payloads.reasons.items() if why.startswith("its key")]
            if bad_keys and not self._needs_keys:
                raw.records["key_stop"][bad_keys] = raw.records["key_start"][bad_keys]
                payloads = self._transcoder.to_json(raw)
            yield Batch(raw.records["offset"], payloads, 0)
