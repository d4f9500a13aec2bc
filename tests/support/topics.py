"""Writes to the broker with librdkafka, which shares no code with the daemon's client."""

import json
import uuid

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from tests.services import eventually
from tests.support.examples import events_for

# An idempotent producer first waits half a second for its id.
AT_ONCE = {"enable.idempotence": False, "max.in.flight": 1}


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

    def count(self, name):
        """How many records the first partition holds."""
        consumer = Consumer(self.settings | {"group.id": "count", "enable.partition.eof": True})
        consumer.assign([TopicPartition(name, 0, OFFSET_BEGINNING)])
        records = 0
        while not consumer.poll(30).error():
            records += 1
        consumer.close()
        return records

    def task(self, predictions=3, labels=2, **settings):
        """A task's config, on two new topics with so many partitions."""
        streams = {"predictions": predictions, "labels": labels}
        return {stream: {"topic": self.create(n)} for stream, n in streams.items()} | settings

    def producer(self, **settings):
        defaults = {"enable.idempotence": True, "queue.buffering.max.messages": 0}
        return Producer(self.settings | defaults | settings)

    def score(self, task, matrix, prefix="e", **settings):
        """Sends new ids that make up `matrix`."""
        for stream, events in zip(
            ("predictions", "labels"), events_for(matrix, prefix), strict=True
        ):
            self.send(topic_of(task, stream), events, **settings)

    def send(self, topic, events, **settings):
        """Keys an event by its id. Its `at` becomes the record's timestamp."""
        producer = self.producer(**AT_ONCE | settings)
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
