"""What a team would write first: kafka-python's `poll()`, pydantic and dicts.

It keeps nothing on disk, and has no windows, expiry, corrections or metrics, so it does less work
than the daemon.
"""

from collections import Counter
from datetime import datetime

from kafka import KafkaConsumer, TopicPartition
from pydantic import BaseModel

from benchmarks.peers import Job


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


def open_consumer(broker):
    return KafkaConsumer(
        bootstrap_servers=broker,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        metrics_enabled=False,
        max_poll_records=2000,
        max_partition_fetch_bytes=1 << 20,
        fetch_max_bytes=4 << 20,
    )


def drain(job):
    consumer = open_consumer(job.broker)
    topics = (job.predictions, job.labels)
    consumer.assign(
        [TopicPartition(t, p) for t in topics for p in consumer.partitions_for_topic(t)]
    )
    predictions, labels, counts, events = {}, {}, Counter(), 0
    while events < job.events:
        polled = consumer.poll(1000)
        if polled and not job.has_time():
            break
        for partition, records in polled.items():
            events += len(records)
            if partition.topic == job.predictions:
                for record in records:
                    event = Prediction.model_validate_json(record.value)
                    predictions[event.id] = cell = event.model, event.version, event.prediction
                    if event.id in labels:
                        counts[cell, labels[event.id]] += 1
            else:
                for record in records:
                    event = Label.model_validate_json(record.value)
                    labels[event.id] = event.label
                    if event.id in predictions:
                        counts[predictions[event.id], event.label] += 1
    job.finish(events, counts)


if __name__ == "__main__":
    drain(Job.given())
