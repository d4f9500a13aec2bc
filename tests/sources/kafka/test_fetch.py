"""Holds the raw fetch path to kafka-python's stock `poll()`, on a real broker."""

import json
import random
import time

import pytest
from kafka import KafkaConsumer, TopicPartition

from monitor.decode.headers import find_headers
from monitor.decode.payloads import TOMBSTONE
from monitor.sources.kafka.batches import BadFetchError, Fetch, new_scratch
from monitor.sources.kafka.fetch import RawFetcher
from tests.services import eventually
from tests.support.fuzz import CHECKSUM_AT, build_batch
from tests.support.topics import AT_ONCE, flush, produce


def read(broker, topic, raw, start=0, **settings):
    partition, records, scratch = TopicPartition(topic, 0), [], new_scratch()
    with KafkaConsumer(
        bootstrap_servers=broker.address,
        isolation_level="read_committed",
        fetch_max_wait_ms=20,
        retry_backoff_ms=10,
        **settings,
    ) as consumer:
        consumer.assign([partition])
        consumer.seek(partition, start)
        end = consumer.end_offsets([partition])[partition]
        fetcher = RawFetcher(consumer) if raw else None
        # Two more polls come back empty, and must leave the position alone.
        for _ in range(2):
            while True:
                if raw:
                    for _, fetch in fetcher.poll(50, 20):
                        records += unpack(fetch, scratch)
                else:
                    polled = consumer.poll(50).get(partition, [])
                    records += [
                        (
                            r.offset,
                            r.timestamp,
                            r.key or b"",
                            dict(r.headers).get("h", b""),
                            r.value,
                        )
                        for r in polled
                    ]
                if consumer.position(partition) >= end:
                    break
        return records, consumer.position(partition)


def unpack(fetch, scratch):
    for payloads in fetch.payloads(scratch):
        data, headers = payloads.data, find_headers(payloads, ["h"])[:, 0].tolist()
        for record, (header_start, header_stop, _) in zip(
            payloads.records.tolist(), headers, strict=True
        ):
            offset, timestamp, start, stop, key_start, key_stop, *_ = record
            value = None if start == TOMBSTONE else data[start:stop].tobytes()
            key, header = data[key_start:key_stop], data[header_start:header_stop]
            yield offset, timestamp, key.tobytes(), header.tobytes(), value


def compare(broker, topic, **options):
    ours = read(broker, topic, raw=True, **options)
    assert ours == read(broker, topic, raw=False, **options)
    return ours[0]


def numbered(count, first=0):
    now_ms = round(time.time() * 1000)
    return [
        {"id": n, "at": now_ms - n % 7 * 999, "pad": "ab" * (n % 90)} for n in range(first, count)
    ]


def test_a_flipped_bit_in_any_batch_fails_the_checksum():
    rng, scratch = random.Random(0), new_scratch()
    batches = [build_batch(rng, codec=0) for _ in range(4)]
    whole = Fetch(b"".join(batches), 0, [])
    assert list(unpack(whole, scratch)) == list(unpack(whole, scratch)) != []
    for number, batch in enumerate(batches):
        for at in range(CHECKSUM_AT, len(batch)):
            spoilt = [bytearray(each) for each in batches]
            spoilt[number][at] ^= 1 << at % 8
            with pytest.raises(BadFetchError, match="checksum"):
                list(unpack(Fetch(b"".join(spoilt), 0, []), scratch))


def test_an_empty_partition(broker, topics):
    assert compare(broker, topics.create()) == []


@pytest.mark.parametrize(
    ("codec", "by_broker"),
    [
        *((codec, False) for codec in ("none", "gzip", "snappy", "lz4", "zstd")),
        ("snappy", True),
        *(pytest.param(c, True, marks=pytest.mark.campaign) for c in ("gzip", "lz4", "zstd")),
    ],
)
def test_each_codec_from_mid_batch_with_the_last_batch_cut_off(codec, by_broker, broker, topics):
    # The broker frames its output as Java producers do, which differs from librdkafka.
    topic = topics.create(**({"compression.type": codec} if by_broker else {}))
    settings = {"compression.type": "none" if by_broker else codec, "batch.num.messages": 400}
    topics.send(topic, numbered(3000), **settings)
    records = compare(
        broker, topic, start=13, max_partition_fetch_bytes=9000 if codec != "none" else 90_000
    )
    assert [json.loads(value)["id"] for *_, value in records] == list(range(13, 3000))


def test_mixed_codecs_that_unpack_to_several_pieces(broker, topics):
    topic = topics.create()
    for codec in ("zstd", "none", "gzip"):
        size = 10 if codec == "none" else 50_000
        topics.send(topic, [b"x" * size] * 100, **{"compression.type": codec})
    assert len(compare(broker, topic)) == 300


@pytest.mark.parametrize("timestamps", ["CreateTime", "LogAppendTime"])
def test_nulls_headers_newlines_and_timestamps(timestamps, broker, topics):
    topic, producer = (
        topics.create(**{"message.timestamp.type": timestamps}),
        topics.producer(**AT_ONCE),
    )
    values = [b"a\nb", None, b"", b"\n"]
    for n, value in enumerate(values):
        headers = [("h", b"v" * 200), ("empty", None)][:n]
        producer.produce(
            topic, value, b"key" if n % 2 else None, headers=headers, timestamp=10**12 - n
        )
    flush(producer)
    records = compare(broker, topic)
    assert [record[-1] for record in records] == values
    assert (records[0][1] == 10**12) == (timestamps == "CreateTime")


@pytest.mark.parametrize("fetch_bytes", [pytest.param(1, marks=pytest.mark.campaign), 1 << 20])
def test_interleaved_transactions_aborted_committed_and_open(fetch_bytes, broker, topics):
    topic = topics.create()
    one, two = (topics.producer(**{"transactional.id": f"{topic}-{n}"}) for n in range(2))

    def begin(producer, value):
        producer.begin_transaction()
        produce(producer, topic, [value] * 2)
        flush(producer)

    for producer in (one, two):
        producer.init_transactions(60)
    begin(one, b"aborted")
    begin(two, b"committed")
    topics.send(topic, [b"plain"])
    one.abort_transaction(30)
    begin(one, b"committed")
    two.commit_transaction(30)
    begin(two, b"aborted")
    one.commit_transaction(30)
    two.abort_transaction(30)
    begin(one, b"open")

    def check():
        records = compare(broker, topic, max_partition_fetch_bytes=fetch_bytes)
        assert [r[-1] for r in records] == [b"committed"] * 2 + [b"plain"] + [b"committed"] * 2

    eventually(check, 20)
    one.abort_transaction(30)


def test_compaction_gaps_and_empty_batches(broker, topics):
    compacted = {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}
    topic = topics.create(**compacted)
    # An idempotent producer's last batch is kept, with no records, once all of them are replaced.
    topics.send(topic, [{"id": n} for n in range(10)], **{"enable.idempotence": True})
    for ids in (range(10), range(5, 15), [99], [100]):
        topics.send(topic, [{"id": n} for n in ids])
    eventually(lambda: len(read(broker, topic, raw=False)[0]) == 17)
    for start, fetch_bytes in ((0, 1), (0, 1 << 20), (17, 1 << 20)):
        records = compare(broker, topic, start=start, max_partition_fetch_bytes=fetch_bytes)
        assert [r[0] for r in records] == [
            n for n in (*range(10, 15), *range(20, 32)) if n >= start
        ]
