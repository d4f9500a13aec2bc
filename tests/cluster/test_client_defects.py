"""What `Membership` is built around, shown on a real broker. If one is mended, its test fails."""

import threading
import uuid

import pytest
from confluent_kafka.admin import NewPartitions
from kafka import ConsumerRebalanceListener, KafkaConsumer

from tests.services import eventually

pytestmark = pytest.mark.campaign


class Listener(ConsumerRebalanceListener):
    def __init__(self, broker, topic, group, action=lambda consumer, assigned: None):
        self.consumer = KafkaConsumer(
            bootstrap_servers=broker.address,
            group_id=group,
            enable_auto_commit=False,
            heartbeat_interval_ms=200,
            metadata_max_age_ms=300,
        )
        self.consumer.subscribe([topic], listener=self)
        self.generations, self._action = [], action

    @property
    def join(self):
        return self.consumer._coordinator._join_task

    def on_partitions_revoked(self, revoked):
        pass

    def on_partitions_assigned(self, assigned):
        self.generations.append(self.consumer.group_metadata().generation_id)
        self._action(self.consumer, assigned)

    def poll_until(self, is_done, timeout_ms=500, timeout_s=30):
        eventually(
            lambda: self.consumer.poll(timeout_ms) is not None and bool(is_done()),
            timeout_s,
            interval_s=0,
        )


def test_a_join_that_ends_between_polls_is_thrown_away(broker, topics):
    member = Listener(broker, topics.create(2), uuid.uuid4().hex)
    with member.consumer as consumer:
        member.poll_until(
            lambda: consumer.group_metadata().member_id and member.join, timeout_ms=50
        )
        eventually(lambda: member.join.is_done)
        member.poll_until(lambda: member.generations, timeout_ms=5000)
    assert member.generations == [2]


def test_a_listener_cannot_make_a_blocking_call(broker, topics):
    errors = []

    def ask(consumer, assigned):
        try:
            consumer.end_offsets(list(assigned))
        except Exception as error:
            errors.append((threading.current_thread(), error))

    member = Listener(broker, topics.create(2), uuid.uuid4().hex, ask)
    with member.consumer:
        member.poll_until(lambda: errors)
    assert errors[0][0] is not threading.current_thread()


def test_a_consumer_wedges_if_partitions_are_added_and_a_poll_ends_in_the_rebalance(broker, topics):
    member = Listener(broker, topic := topics.create(2), uuid.uuid4().hex)
    with member.consumer as consumer:
        member.poll_until(lambda: member.generations)
        topics.admin.create_partitions([NewPartitions(topic, 4)])[topic].result()
        member.poll_until(lambda: member.join, timeout_ms=0)
        eventually(lambda: member.join.is_done)
        with pytest.raises(AssertionError):
            member.poll_until(lambda: len(consumer.assignment()) == 4, timeout_s=15)
