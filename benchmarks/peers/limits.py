"""Single stages, on one thread, which nothing built on them can outrun. They count nothing."""

import itertools
import sys

from kafka import TopicPartition

from benchmarks.peers import Job
from benchmarks.peers.structs import decode_all, decoders
from benchmarks.peers.tuned_loop import batches
from monitor.config.kafka import KafkaConfig
from monitor.config.task import STREAMS, TaskConfig
from monitor.decode.decoder import Decoder
from monitor.sources.kafka.batches import new_scratch
from monitor.sources.kafka.clients import open_consumer
from monitor.sources.kafka.fetch import RawFetcher
from monitor.warmup import warm_up

SAMPLE_EVENTS = 100_000  # Of each stream. The parsers go round and round them.


def _fetches(job, topics):
    """Yields each of the daemon's fetches, after how many records it holds."""
    with open_consumer(KafkaConfig(bootstrap_servers=[job.broker])) as consumer:
        offsets = {TopicPartition(t, n): 0 for t in topics for n in range(job.partitions)}
        consumer.assign(list(offsets))
        consumer.seek_to_beginning()
        fetcher, ends = RawFetcher(consumer), consumer.end_offsets(list(offsets))
        while offsets != ends:
            for partition, fetch in fetcher.poll(1000, 10):
                yield fetch.next_offset - offsets[partition], fetch
                offsets[partition] = fetch.next_offset


def _sample(sized):
    total = 0
    for size, item in sized:
        yield size, item
        if (total := total + size) >= SAMPLE_EVENTS:
            return


def fetch_librdkafka(job):
    return (len(values) for _, values in batches(job))


def fetch_recallwatch(job):
    return (records for records, _ in _fetches(job, [job.predictions, job.labels]))


def parse_msgspec(job):
    of_predictions, of_labels, _ = decoders(job)
    sample = list(_sample((len(values) / 2, (side, values)) for side, values in batches(job)))
    for _, (are_labels, values) in itertools.cycle(sample):
        yield len(decode_all(of_labels if are_labels else of_predictions, values))


def parse_recallwatch(job):
    """With the checksums, the splitting of batches, times, scores and the hashing of ids."""
    config, scratch, sample = TaskConfig(), new_scratch(), []
    for stream in STREAMS:
        decoder = Decoder(config, stream, config.classes)
        sample += [(decoder, fetch) for _, fetch in _sample(_fetches(job, [getattr(job, stream)]))]
    while True:
        blocks = (decoder.decode(p) for decoder, fetch in sample for p in fetch.payloads(scratch))
        yield sum(len(block.events) for block in blocks)


STAGES = {
    "fetch-librdkafka": fetch_librdkafka,
    "fetch-recallwatch": fetch_recallwatch,
    "parse-msgspec": parse_msgspec,
    "parse-recallwatch": parse_recallwatch,
}


def main(job, name):
    warm_up()
    steps, events = STAGES[name](job), 0
    next(steps)
    while job.has_time() and (step := next(steps, 0)):
        events += step
    job.finish(events, {})


if __name__ == "__main__":
    main(Job.given(), sys.argv[2])
