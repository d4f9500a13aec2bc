"""Fills two co-partitioned topics with a model's recent history."""

import itertools
import json
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from benchmarks.small_batches import SmallBatchProducer
from tests.support.topics import flush, topic_of

HISTORY_MS = 30 * 60_000
# Longer than `stale_after`, so that the daemon is not ready until it has read the whole backlog.
ENDED_MS_AGO = 90_000
IDS_PER_STEP = 100  # They share a timestamp.
BYTES_PER_FLUSH = 64 << 20
VERSION = "2026.11.3"
SEGMENTS = {
    "region": ("eu-west", "us-east", "us-west", "ap-south"),
    "channel": ("web", "app", "phone", "store", "partner"),
    "tier": ("free", "plus", "business"),
}
PREDICTION = b'{"id":"%b","time":"%b",%b,%b"prediction":%d,"score":0.%06d}'
LABEL = b'{"id":"%b","time":"%b","label":%d,"source":"review"}'


@dataclass(frozen=True)
class Workload:
    partitions: int = 6
    models: int = 1
    classes: int = 2
    segments: tuple = ()
    features: int = 0
    corrected: bool = False  # Each label is sent twice, and half of the first ones are wrong.
    spoil: Callable | None = None  # Makes an invalid copy of an event.
    spoil_one_in: int = 1
    compression: str = "none"
    small_batches: bool = False


USUAL = Workload()


@dataclass
class Backlog:
    task: dict
    workload: Workload
    events: int
    cells: Counter  # By (model, version, *segment values, predicted, actual), all as text.

    @property
    def matrix(self):
        matrix = Counter()
        for (*_, predicted, actual), n in self.cells.items():
            matrix[actual, predicted] += n
        return dict(matrix)


class History:
    """Seeded ids, each with a prediction and a label, written out a slice at a time."""

    def __init__(self, ids, workload=USUAL):
        rng, self._workload = np.random.default_rng(ids), workload
        self._uuids = _uuids(rng, ids)
        models = [f"fraud-detector-{n}" if n else "fraud-detector" for n in range(workload.models)]
        values = {"model": models, "version": [VERSION]}
        values |= {name: SEGMENTS[name] for name in workload.segments or ["region"]}
        self._names = list(itertools.product(*values.values()))
        self._name_texts = [_members(dict(zip(values, n, strict=True))) for n in self._names]
        self._name = rng.integers(len(self._names), size=ids)
        self._features = _feature_texts(rng, workload.features)
        if workload.classes == 2:
            self._actual = (rng.random(ids) < 0.05).astype(int)
            self._predicted = (rng.random(ids) < np.where(self._actual, 0.9, 0.02)).astype(int)
        else:
            self._actual, guess = rng.integers(workload.classes, size=(2, ids))
            self._predicted = np.where(rng.random(ids) < 0.8, self._actual, guess)
        self._millionths = rng.integers(500_000, size=ids) + 500_000 * (self._predicted > 0)
        self._first_label = self._actual
        if workload.corrected:
            self._first_label = (self._actual + rng.integers(2, size=ids)) % workload.classes

    def keys(self, ids):
        return self._uuids[ids].tolist()

    def predictions(self, ids, stamp):
        columns = (self._uuids, self._name, self._predicted, self._millionths)
        names, features = self._name_texts, self._features
        return [
            PREDICTION % (key, stamp, names[name], features[score % len(features)], guess, score)
            for key, name, guess, score in zip(*(c[ids].tolist() for c in columns), strict=True)
        ]

    def labels(self, ids, stamp):
        return self._labels(ids, stamp, self._first_label)

    def corrections(self, ids, stamp):
        return self._labels(ids, stamp, self._actual)

    def _labels(self, ids, stamp, classes):
        labels = zip(self.keys(ids), classes[ids].tolist(), strict=True)
        return [LABEL % (key, stamp, label) for key, label in labels]

    def cells(self):
        shape = len(self._names), self._workload.classes, self._workload.classes
        counts = np.bincount(
            np.ravel_multi_index((self._name, self._predicted, self._actual), shape)
        )
        cells = Counter()
        for cell in np.flatnonzero(counts):
            name, *classes = np.unravel_index(cell, shape)
            names = self._names[name][: 2 + len(self._workload.segments)]
            cells[*names, *map(str, classes)] += int(counts[cell])
        return cells


def _uuids(rng, count):
    digits = np.frombuffer(rng.bytes(16 * count).hex().encode(), np.uint8).reshape(count, 32)
    return np.ascontiguousarray(np.insert(digits, [8, 12, 16, 20], ord("-"), 1)).view("S36")[:, 0]


def _members(values):
    return json.dumps(values, separators=(",", ":"))[1:-1].encode()


def _feature_texts(rng, count):
    if not count:
        return [b""]
    rows = rng.normal(size=(1000, count)).round(5).tolist()
    features = ({f"feature_{n}": value for n, value in enumerate(row)} for row in rows)
    return [_members({"features": row}) + b"," for row in features]


def stamp_of(at_ms):
    stamp = datetime.fromtimestamp(at_ms / 1000, UTC).isoformat(timespec="milliseconds")
    return stamp.replace("+00:00", "Z").encode()


def write_backlog(topics, ids, workload=USUAL):
    """Each id gets a prediction and, about a tenth of the history later, a label."""
    settings = {"classes": list(range(workload.classes)), "segments": list(workload.segments)}
    task = topics.task(workload.partitions, workload.partitions, **settings)
    if workload.small_batches:
        producer = SmallBatchProducer(topics, workload.partitions)
    else:
        producer = topics.producer(**{"linger.ms": 50, "compression.type": workload.compression})
    history, produce = History(ids, workload), producer.produce
    waves = [("predictions", history.predictions), ("labels", history.labels)]
    if workload.corrected:
        waves.append(("labels", history.corrections))
    lag = ids // 10 // IDS_PER_STEP * IDS_PER_STEP
    length, events, unflushed = ids + lag * (len(waves) - 1), 0, 0
    start_ms = round(time.time() * 1000) - ENDED_MS_AGO - HISTORY_MS
    for position in range(0, length, IDS_PER_STEP):
        at_ms = start_ms + HISTORY_MS * position // length
        for wave, (stream, write) in enumerate(waves):
            if not 0 <= (first := position - wave * lag) < ids:
                continue
            step, topic = slice(first, first + IDS_PER_STEP), topic_of(task, stream)
            keys, values = history.keys(step), write(step, stamp_of(at_ms))
            if workload.spoil:
                keys += keys[:: workload.spoil_one_in]
                values += map(workload.spoil, values[:: workload.spoil_one_in])
            for key, value in zip(keys, values, strict=True):
                produce(topic, value, key, timestamp=at_ms)
            events += len(values)
            unflushed += len(values) * len(values[0])
        if unflushed > BYTES_PER_FLUSH:
            flush(producer)
            unflushed = 0
    flush(producer)
    return Backlog(task, workload, events, history.cells())
