"""Fills two topics with a fraud model's recent history."""

import random
import time
import uuid
from collections import Counter, deque
from dataclasses import dataclass
from datetime import UTC, datetime

from tests.support.topics import flush, topic_of

PARTITIONS = 6
HISTORY_MS = 30 * 60_000
PREDICTION = (
    '{"id":"%s","time":"%s","model":"fraud-detector","version":"2026.11.3",'
    '"prediction":%d,"score":%.6f,"region":"%s"}'
)
LABEL = '{"id":"%s","time":"%s","label":%d,"source":"review"}'


@dataclass
class Backlog:
    task: dict
    events: int
    matrix: dict


def write_backlog(topics, ids, spoil=None, **producer_settings):
    """Each id gets a prediction and, a tenth of the history later, a label.

    `spoil` may return something to send after each event.
    """
    task = topics.task(PARTITIONS, PARTITIONS)
    producer = topics.producer(**{"linger.ms": 50, **producer_settings})
    rng, matrix, pending, events = random.Random(ids), Counter(), deque(), 0
    start_ms, steps = round(time.time() * 1000) - HISTORY_MS, ids + ids // 10

    def send(stream, key, text, at_ms):
        nonlocal events
        for payload in filter(None, (text, spoil and spoil(text))):
            producer.produce(topic_of(task, stream), payload, key, timestamp=at_ms)
            events += 1

    for step in range(steps):
        if step % 100 == 0:
            at_ms = start_ms + HISTORY_MS * step // steps
            stamp = datetime.fromtimestamp(at_ms / 1000, UTC).isoformat(timespec="milliseconds")
            stamp = stamp.replace("+00:00", "Z")
        if step % 200_000 == 0:
            flush(producer)
        if step < ids:
            key, actual = str(uuid.UUID(int=rng.getrandbits(128))), rng.random() < 0.05
            predicted = rng.random() < (0.9 if actual else 0.02)
            score, region = (predicted + rng.random()) / 2, rng.choice(("eu-west", "us-east"))
            send("predictions", key, PREDICTION % (key, stamp, predicted, score, region), at_ms)
            pending.append((key, actual))
            matrix[str(int(actual)), str(int(predicted))] += 1
        if step >= steps - ids:
            key, actual = pending.popleft()
            send("labels", key, LABEL % (key, stamp, actual), at_ms)
    flush(producer)
    return Backlog(task, events, dict(matrix))
