"""What can happen inside a topic."""

import shutil
import time

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions

from tests.services import eventually
from tests.support.examples import MATRIX, events_for, times
from tests.support.topics import flush, produce, topic_of


def test_each_codec_and_a_state_folder_rebuilt_from_kafka(broker, topics, new_daemon):
    task = topics.task()
    daemon = new_daemon({"fraud": task}, broker).start()
    for codec in ("none", "gzip", "snappy", "lz4", "zstd"):
        topics.score(task, MATRIX, codec, **{"compression.type": codec})
    assert daemon.scrape_after(1000).matrix() == times(5)
    daemon.kill()
    shutil.rmtree(daemon.state_dir)
    assert daemon.start().scrape_after(1000).matrix() == times(5)


def test_a_batch_that_unpacks_past_the_limit_is_counted_as_invalid(broker, topics, new_daemon):
    task = topics.task(1, 1)
    huge = {
        "compression.type": "zstd",
        "message.max.bytes": 10**8,
        "queue.buffering.max.kbytes": 10**6,
    }
    topics.send(topic_of(task, "labels"), [b" " * (65 << 20)], **huge)
    topics.score(task, MATRIX)
    scrape = new_daemon({"fraud": task}, broker).start().scrape_after(201)
    assert scrape.total("invalid_events_total", cause="unreadable_batch") == 1
    assert scrape.matrix() == MATRIX


def test_aborted_open_and_committed_transactions(broker, topics, new_daemon):
    task = topics.task(1, 1, horizon="3s")
    labels_topic = topic_of(task, "labels")
    predictions, labels = events_for(MATRIX)
    producer = topics.producer(**{"transactional.id": labels_topic})
    producer.init_transactions(60)
    daemon = new_daemon({"fraud": task}, broker).start()

    def begin(events):
        producer.begin_transaction()
        produce(producer, labels_topic, events)
        flush(producer)

    begin([label | {"label": 1, "time": "2099-01-01"} for label in labels])
    producer.abort_transaction(30)
    begin(labels)
    opened_at = time.time()
    topics.send(topic_of(task, "predictions"), predictions)

    def has_waited_past_the_horizon():
        scrape = daemon.scrape()
        if not scrape.value("clock_timestamp_seconds") <= opened_at or scrape.matrix():
            pytest.fail("the clock passed an open transaction")
        return time.time() > opened_at + 5

    eventually(has_waited_past_the_horizon)
    assert daemon.scrape().value("consumer_lag_records", stream="labels") == 100
    producer.commit_transaction(30)
    assert daemon.scrape_after(200).matrix() == MATRIX


def test_a_compacted_topic_gives_the_last_labels_and_no_gap(broker, topics, new_daemon):
    compacted = {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}
    task = {
        "predictions": {"topic": topics.create()},
        "labels": {"topic": topics.create(**compacted)},
    }
    predictions, labels = events_for(MATRIX)
    topics.send(topic_of(task, "predictions"), predictions)
    daemon = new_daemon({"fraud": task}, broker).start()
    daemon.scrape_after(100)
    daemon.kill()
    for events in ([label | {"label": 1} for label in labels], labels, labels[:1]):
        topics.send(topic_of(task, "labels"), events)
    eventually(lambda: topics.count(topic_of(task, "labels")) == 101)
    scrape = daemon.start().scrape_after(201)
    assert (scrape.matrix(), scrape.total("gaps_total")) == (MATRIX, 0)


def test_empty_partitions_hold_nothing_up_and_added_ones_are_read(broker, topics, new_daemon):
    task = topics.task(3, 1)
    daemon = new_daemon({"fraud": task}, broker).start()
    (predictions, labels), producer = events_for(MATRIX), topics.producer()
    produce(producer, topic_of(task, "predictions"), predictions, partition=0)
    flush(producer)
    daemon.scrape_after(100)
    grown = topic_of(task, "labels")
    topics.admin.create_partitions([NewPartitions(grown, 4)])[grown].result()
    topics.send(grown, labels)
    scrape = daemon.scrape_after(200)
    assert (scrape.matrix(), scrape.total("gaps_total")) == (MATRIX, 0)
    assert len(scrape.select("consumer_lag_records", stream="labels")) == 4


def test_retention_passing_the_saved_offset_is_counted_once(broker, topics, new_daemon):
    task = topics.task(1, 1, windows=["1s", "1h"])
    labels_topic = topic_of(task, "labels")
    topics.score(task, MATRIX, "read")
    daemon = new_daemon({"fraud": task}, broker).start()
    before = daemon.scrape_after(200)
    daemon.kill()
    topics.score(task, MATRIX, "lost")
    for done in topics.admin.delete_records([TopicPartition(labels_topic, 0, 200)]).values():
        done.result()
    resumed_at = time.time()
    topics.score(task, MATRIX, "after")
    daemon.start().scrape_after(500)
    daemon.kill()
    scrape = daemon.start().scrape()
    assert scrape.matrix() == times(2) != before.matrix()
    assert scrape.value("gaps_total", stream="labels", cause="retention") == 1
    assert scrape.value("missed_records_total", stream="labels") == 100
    watched_s = scrape.value("window_coverage", window="1h") * 3600
    assert watched_s <= scrape.value("clock_timestamp_seconds") - resumed_at + 0.01
    (entry,) = daemon.logs("records will not be read")
    assert (entry["topic"], entry["partition"], entry["records"]) == (labels_topic, 0, 100)


@pytest.mark.parametrize("while_running", [True, False])
def test_a_recreated_topic_is_read_from_its_start(while_running, broker, topics, new_daemon):
    task = topics.task(1, 3)
    topics.score(task, MATRIX, "old")
    daemon = new_daemon({"fraud": task}, broker).start()
    daemon.scrape_after(200)
    if not while_running:
        daemon.kill()
    topics.delete(topic_of(task, "labels"))
    topics.create(2, topic_of(task, "labels"))
    topics.score(task, times(3), "new")  # Past the old offsets, which thus look valid.
    if not while_running:
        daemon.start()
    eventually(lambda: daemon.scrape().matrix() == times(4))
    assert daemon.scrape().value("gaps_total", stream="labels", cause="topic_replaced") == 2
    assert daemon.logs("records will not be read")[0]["cause"] == "topic_replaced"


def test_a_misspelt_topic_is_named_and_never_created(broker, topics, new_daemon):
    task = topics.task()
    typo = task["labels"]["topic"] = topic_of(task, "labels") + "z"
    daemon = new_daemon({"fraud": task}, broker).start(wait=False)
    problem = f'fraud: topic "{typo}" does not exist; create it, or mend labels.topic\n'
    eventually(lambda: daemon.request("/-/ready") == (503, problem))
    assert typo not in topics.admin.list_topics(timeout=10).topics
    topics.create(1, typo)
    daemon.wait_until_ready()


@pytest.mark.campaign
def test_a_topic_that_is_deleted_while_it_is_read_is_not_made_again(broker, topics, new_daemon):
    task = topics.task()
    daemon = new_daemon({"fraud": task}, broker).start()
    topics.delete(topic_of(task, "labels"))
    eventually(lambda: "does not exist" in daemon.request("/-/ready")[1], 30)
    topics.create(name=topic_of(task, "labels"))
