"""A Python loop tuned to win: confluent-kafka, msgspec and dicts, with no garbage collector.

It skips invalid events, ignores repeats and follows corrected labels. It keeps nothing on disk,
has no windows and checks no checksums. Several of them can share co-partitioned topics.
"""

import gc
from collections import defaultdict

from confluent_kafka import OFFSET_BEGINNING, Consumer, Message, TopicPartition

from benchmarks.peers import Job
from benchmarks.peers.structs import decode_all, decoders

RECORDS_PER_CALL = 2000


def batches(job):
    """Yields whether a list of values holds labels, and the list. Each topic has a consumer."""
    settings = {
        "bootstrap.servers": job.broker,
        "group.id": "unused",
        "enable.auto.commit": False,
        "enable.auto.offset.store": False,
        "fetch.queue.backoff.ms": 5,  # By default it rests for a second whenever its queue fills.
        "fetch.wait.max.ms": 10,
        "queued.min.messages": 20_000,
    }
    consumers, unread = {}, {}
    for topic in (job.predictions, job.labels):
        numbers = range(job.shard, job.partitions, job.shards)
        share = [TopicPartition(topic, number, OFFSET_BEGINNING) for number in numbers]
        consumer = Consumer(settings)
        unread[topic] = sum(consumer.get_watermark_offsets(partition)[1] for partition in share)
        consumers[topic] = consumer, share
    for consumer, share in consumers.values():
        consumer.assign(share)
    while any(unread.values()):
        for topic, (consumer, _) in consumers.items():
            if messages := unread[topic] and consumer.consume(
                min(RECORDS_PER_CALL, unread[topic]), 0.1
            ):
                unread[topic] -= len(messages)
                yield topic == job.labels, list(map(Message.value, messages))


def drain(job):
    gc.disable()
    of_predictions, of_labels, cell_of = decoders(job)
    # An id's state is one small number, so that a join is one lookup and allocates nothing: the
    # cell's number times `stride`, plus the label and one. Zero in either place means not yet seen.
    stride, state, counts, events = job.classes + 1, {}, defaultdict(int), 0
    cells = defaultdict(lambda: (len(cells) + 1) * stride)
    find_or_add = state.setdefault
    for are_labels, values in batches(job):
        if not job.has_time():
            break
        events += len(values)
        if are_labels:
            for event in decode_all(of_labels, values):
                label = event.label + 1
                old = find_or_add(event.id, label)
                if (old_label := old % stride) != label:
                    state[event.id] = new = old - old_label + label
                    counts[new] += 1
                    if old_label:
                        counts[old] -= 1
        else:
            for event in decode_all(of_predictions, values):
                cell = cells[cell_of(event)]
                old = find_or_add(event.id, cell)
                if old < stride:
                    state[event.id] = new = cell + old
                    counts[new] += 1
    pairs = {
        (cell, actual): counts[number + actual + 1]
        for cell, number in cells.items()
        for actual in range(job.classes)
    }
    job.finish(events, pairs)


if __name__ == "__main__":
    drain(Job.given())
