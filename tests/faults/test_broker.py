"""The broker is down, restarted, out of reach, or another one altogether."""

import contextlib
import signal
import time

import pytest
from kafka import TopicPartition

from monitor.config.kafka import KafkaConfig
from monitor.sources.kafka.clients import open_consumer
from tests.services import eventually
from tests.services.proxy import Proxy
from tests.support.examples import MATRIX, events_for, times
from tests.support.topics import Topics, topic_of


@pytest.fixture(scope="module")
def network(new_broker):
    """A broker of its own, which the daemon reaches through a proxy."""
    with contextlib.closing(Proxy()) as proxy, new_broker(proxy_port=proxy.port) as broker:
        proxy.forward_to(broker.behind_proxy)
        yield broker, proxy, Topics(broker)


def expect_unreachable(daemon):
    eventually(lambda: "cannot read from Kafka" in daemon.request("/-/ready")[1], 60)
    assert daemon.request("/-/healthy")[0] == 200
    assert daemon.scrape().value("input_up") == 0


@pytest.mark.campaign
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_a_broker_that_is_down_at_start_and_again_later(how, network, new_daemon):
    broker, _, topics = network
    task = topics.task()
    topics.score(task, MATRIX, "before")
    daemon = new_daemon({"fraud": task}, broker)
    for round_number in (1, 2):
        broker.stop(how)
        if round_number == 1:
            daemon.start(wait=False)
        expect_unreachable(daemon)
        broker.start()
        topics.score(task, MATRIX, f"round {round_number}-")
        scrape = daemon.scrape_after(200 * (round_number + 1))
        assert (scrape.matrix(), scrape.total("gaps_total")) == (times(round_number + 1), 0)
        daemon.wait_until_ready()


def test_an_outage_longer_than_the_horizon_is_not_silence(network, new_daemon, note):
    _, proxy, topics = network
    task = topics.task(horizon="8s", default_label={"value": 0, "after": "8s"})
    predictions, labels = events_for(MATRIX)
    daemon = new_daemon({"fraud": task}, proxy).start()
    topics.send(topic_of(task, "predictions"), predictions)
    daemon.scrape_after(100)
    proxy.is_cut, cut_at = True, time.time()
    topics.send(topic_of(task, "labels"), [label for label in labels if label["label"] == "1"])
    expect_unreachable(daemon)
    note(f"unready after {time.time() - cut_at:.0f} s")
    scrape = daemon.scrape()
    assert time.time() - 8 > cut_at > scrape.value("clock_timestamp_seconds")
    assert (scrape.matrix(), scrape.value("waiting", stream="predictions")) == ({}, 100)
    proxy.is_cut = False
    eventually(lambda: daemon.scrape().matrix() == MATRIX)
    assert daemon.scrape().value("default_labels_total") == 50

    proxy.is_cut = True
    assert daemon.stop(timeout_s=10) == 0
    proxy.is_cut = False


def test_a_link_too_slow_for_a_whole_fetch_still_delivers(network):
    _, proxy, topics = network
    partition, records = TopicPartition(topics.create(1), 0), []
    for _ in range(20):
        topics.send(partition.topic, [{"id": n, "padding": "x" * 1000} for n in range(100)])
    config, proxy.bytes_per_s = KafkaConfig(bootstrap_servers=[proxy.address]), 1_000_000
    with open_consumer(config, request_timeout_ms=1000) as consumer:
        consumer.assign([partition])
        consumer.seek(partition, 0)
        while len(records) < 500:
            records += eventually(lambda: consumer.poll(100).get(partition, False), 20)
    proxy.bytes_per_s = None
    assert [record.offset for record in records] == list(range(len(records)))


def test_another_cluster_is_refused_until_the_config_names_it(broker, topics, network, new_daemon):
    other, _, other_topics = network
    task = topics.task(2, 2)
    for stream in ("predictions", "labels"):
        other_topics.create(2, topic_of(task, stream))
    topics.score(task, MATRIX, "first")
    daemon = new_daemon({"fraud": task}, broker).start()
    daemon.scrape_after(200)
    daemon.stop()
    other_topics.score(task, MATRIX, "second")
    daemon.config["kafka"]["bootstrap_servers"] = [other.address]
    daemon.start(wait=False)
    remedy = f"set kafka.cluster_id to {other.cluster_id} if the move is intended"
    eventually(lambda: remedy in daemon.request("/-/ready")[1])
    assert daemon.scrape().matrix() == MATRIX

    daemon.config["kafka"]["cluster_id"] = other.cluster_id
    daemon.reload()
    scrape = daemon.scrape_after(400)
    assert (scrape.matrix(), scrape.total("gaps_total", cause="cluster_replaced")) == (times(2), 4)
