"""Writes to the broker with librdkafka, which shares no code with the daemon's client."""

import json
import uuid

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from tests.services import eventually


class Topics:
    def __init__(self, broker):
        self.settings = {"bootstrap.servers": broker.address, "log_level": 0}
        self.admin = AdminClient(self.settings)

    def create(self, partitions=1, name=None, **config):
        name = name or f"t-{uuid.uuid4().hex[:12]}"
        config = {"retention.ms": "-1"} | config
        self.admin.create_topics([NewTopic(name, partitions, 1, config=config)])[name].result()
        eventually(
            lambda: len(self.admin.list_topics(timeout=10).topics[name].partitions) == partitions
        )
        return name

    def delete(self, name):
        self.admin.delete_topics([name])[name].result()
        eventually(lambda: name not in self.admin.list_topics(timeout=10).topics)

    def task(self, predictions=3, labels=2, **settings):
        """A task's config, on two new topics with so many partitions."""
        streams = {"predictions": predictions, "labels": labels}
        return {stream: {"topic": self.create(n)} for stream, n in streams.items()} | settings

    def producer(self, **settings):
        defaults = {"enable.idempotence": True, "queue.buffering.max.messages": 0}
        return Producer(self.settings | defaults | settings)

    def send(self, topic, events, **settings):
        """Keys an event by its id. Its `at` becomes the record's timestamp."""
        producer = self.producer(**settings)
        produce(producer, topic, events)
        flush(producer)


def produce(producer, topic, events, **options):
    for event in events:
        if isinstance(event, bytes):
            producer.produce(topic, event, **options)
        else:
            value, key = json.dumps(event).encode(), str(event.get("id"))
            producer.produce(topic, value, key, timestamp=event.get("at", 0), **options)


def flush(producer):
    assert producer.flush(120) == 0


def topic_of(task, stream):
    return task[stream]["topic"]
