"""Sending without the half second that an idempotent producer waits for its id."""

from tests.support.topics import AT_ONCE, flush


def publish(topics, topic, messages):
    """Sends the messages of a recipe, with their keys and headers."""
    producer = topics.producer(**AT_ONCE)
    for value, key, headers in (message.encoded() for message in messages):
        producer.produce(topic, value, key, headers=headers)
    flush(producer)
