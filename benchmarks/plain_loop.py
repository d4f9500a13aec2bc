"""What a team would write first: kafka-python's `poll()`, pydantic and dicts.

It keeps nothing on disk, and has no windows, expiry, corrections or metrics, so it does less work
than the daemon. Its consumer fetches as much at a time as the daemon's does.

    python -m benchmarks.plain_loop BROKER PREDICTIONS_TOPIC LABELS_TOPIC EVENTS
"""

import json
import sys
from collections import Counter
from datetime import datetime

from kafka import KafkaConsumer, TopicPartition
from pydantic import BaseModel


class Prediction(BaseModel):
    id: str
    time: datetime
    model: str
    version: str
    prediction: int
    score: float


class Label(BaseModel):
    id: str
    time: datetime
    label: int


def drain(broker, predictions_topic, labels_topic, events):
    consumer = KafkaConsumer(
        bootstrap_servers=broker,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        metrics_enabled=False,
        max_poll_records=2000,
        max_partition_fetch_bytes=1 << 20,
        fetch_max_bytes=4 << 20,
    )
    topics = (predictions_topic, labels_topic)
    consumer.assign(
        [TopicPartition(t, p) for t in topics for p in consumer.partitions_for_topic(t)]
    )
    predictions, labels, matrix = {}, {}, Counter()
    while events:
        for partition, records in consumer.poll(1000).items():
            events -= len(records)
            if partition.topic == predictions_topic:
                for record in records:
                    event = Prediction.model_validate_json(record.value)
                    predictions[event.id] = event.prediction
                    if event.id in labels:
                        matrix[labels[event.id], event.prediction] += 1
            else:
                for record in records:
                    event = Label.model_validate_json(record.value)
                    labels[event.id] = event.label
                    if event.id in predictions:
                        matrix[event.label, predictions[event.id]] += 1
    return matrix


if __name__ == "__main__":
    counts = drain(*sys.argv[1:4], int(sys.argv[4]))
    print(json.dumps([[str(a), str(p), n] for (a, p), n in counts.items()]), flush=True)
    sys.stdin.read()  # Stays, so that it can be measured.
