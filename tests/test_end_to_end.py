"""The daemon as a process, between a real broker and a real Prometheus."""

import json
import random
import signal
import subprocess
import time

import pytest
from confluent_kafka import Consumer, TopicPartition

from tests.services import eventually
from tests.support.examples import binary_matrix, events_for
from tests.support.outside import outside_rows
from tests.support.topics import topic_of

RECALL_FLOOR = [{"metric": "recall", "below": 0.8, "window": "1h"}]
WORKED_EXAMPLES = {
    "first": (
        binary_matrix(tp=45, fn=5, fp=20, tn=930),
        {"precision": 0.6923, "recall": 0.9, "specificity": 0.9789, "accuracy": 0.975},
    ),
    "second": (
        binary_matrix(tp=8, fn=2, fp=7, tn=983),
        {"precision": 0.5333, "recall": 0.8, "f1": 0.64, "accuracy": 0.991},
    ),
}


@pytest.mark.parametrize("transport", ["kafka", "http", "both"])
def test_worked_examples_come_out_exactly(transport, request, new_daemon):
    tasks, broker = {name: {} for name in WORKED_EXAMPLES}, None
    if transport != "http":
        broker, topics = request.getfixturevalue("broker"), request.getfixturevalue("topics")
        tasks = {name: topics.task() for name in WORKED_EXAMPLES}
    if transport == "both":
        del tasks["first"]["labels"], tasks["second"]["predictions"]
    daemon = new_daemon(tasks, broker).start()

    def send(name, stream, events):
        if stream in tasks[name]:
            topics.send(topic_of(tasks[name], stream), events)
        else:
            assert daemon.post(name, stream, events)[0] == 200

    for name, (matrix, ratios) in WORKED_EXAMPLES.items():
        predictions, labels = events_for(matrix)
        send(name, "labels", labels[:300])
        send(name, "predictions", predictions)
        send(name, "labels", labels[300:])
        scrape = daemon.scrape_after(2000, task=name)
        for window in ("5m", "1h", "1d"):
            assert scrape.matrix(window, task=name) == matrix
            assert {
                m: round(scrape.value(m, task=name, window=window), 4) for m in ratios
            } == ratios
        assert scrape.total("joined_total", task=name) == 2000
        assert scrape.total("waiting", task=name) == 0


def test_outside_data_gives_the_known_results_in_prometheus(
    broker, topics, new_daemon, start_prometheus
):
    tasks = {
        "loans": topics.task(12, 5, threshold=0.65, segments=["salary_range"]),
        "soccer": topics.task(2, 7, classes=["home", "draw", "away"]),
    }
    rows = {"loans": outside_rows("car_loan.csv.gz"), "soccer": outside_rows("soccer_538.csv.gz")}
    start_ms, delay = round(time.time() * 1000) - 12 * 3600_000, random.Random(1).randrange
    for name, task in tasks.items():
        predictions = [
            {**row, "label": None, "at": start_ms + 200 * n} for n, row in enumerate(rows[name])
        ]
        labels = [
            {"id": int(row["id"]), "label": row["label"], "at": sent["at"] + delay(-(10**5), 10**7)}
            for row, sent in zip(rows[name], predictions, strict=True)
        ]
        labels.sort(key=lambda label: label["at"])
        topics.send(topic_of(task, "predictions"), predictions, partitioner="consistent_random")
        topics.send(topic_of(task, "labels"), labels, partitioner="murmur2_random")
    prometheus = start_prometheus(new_daemon(tasks, broker).start())
    eventually(lambda: prometheus.value("sum(recallwatch_events_total)") == 2 * 132_390)

    loans, soccer = ('{task="loans", window="1d"}', '{task="soccer", window="1d"}')
    known = binary_matrix(tp=46_144, fn=3_869, fp=2_457, tn=47_530)
    for family in ("recallwatch_confusion", "recallwatch_segment_confusion"):
        cells = prometheus.query(f"sum by (actual, predicted) ({family}{loans})")
        assert {(c["actual"], c["predicted"]): count for c, count in cells} == known
    assert prometheus.value(f"recallwatch_recall{loans}") == 46_144 / 50_013
    assert prometheus.value(f"recallwatch_precision{loans}") == 46_144 / 48_601
    assert prometheus.value(f"recallwatch_specificity{loans}") == 47_530 / 49_987
    assert round(prometheus.value(f"recallwatch_accuracy{soccer}"), 6) == 0.505773
    assert round(prometheus.value(f"avg(recallwatch_recall{soccer})"), 6) == 0.425300
    assert round(prometheus.value(f"avg(recallwatch_f1{soccer})"), 6) == 0.367810
    assert prometheus.value('sum(recallwatch_confusion{window="1d", predicted="draw"})') == 125


def test_a_recall_drop_fires_in_prometheus_and_outlives_a_kill(
    broker, topics, new_daemon, start_prometheus, promtool
):
    task, model = topics.task(alerts=RECALL_FLOOR, segments=["region"]), 'a "b"\\\nc'
    task["predictions"]["fields"] = {"model": f"={model}"}
    daemon = new_daemon({"fraud": task}, broker).start()
    prometheus = start_prometheus(daemon)
    topics.score(task, binary_matrix(tp=90, fn=10, fp=5, tn=400), "healthy")
    eventually(lambda: prometheus.value('recallwatch_recall{window="1h"}') == 0.9)
    assert prometheus.value("recallwatch_alert_firing") == 0
    topics.score(task, binary_matrix(tp=0, fn=100, fp=0, tn=0), "broken")
    eventually(lambda: prometheus.value('recallwatch_recall{window="1h"}') == 0.45)
    ((labels, firing),) = prometheus.query("recallwatch_alert_firing")
    assert (firing, labels["model"], labels["alert"]) == (1, model, "recall_below_0.8")

    daemon.kill()
    scrape = daemon.start().scrape()
    assert scrape.value("alert_firing") == 1
    assert scrape.matrix() == binary_matrix(tp=90, fn=110, fp=5, tn=400)
    assert len(daemon.logs("alert firing")) == 1
    lint = subprocess.run(
        [promtool, "check", "metrics"], input=scrape.text, text=True, capture_output=True
    )
    assert (lint.returncode, lint.stdout + lint.stderr) == (0, "")

    topics.score(task, binary_matrix(tp=900, fn=0, fp=0, tn=0), "mended")
    eventually(lambda: daemon.scrape().value("alert_firing") == 0)
    assert [entry["reason"] for entry in daemon.logs("alert resolved")] == ["recovered"]


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_waiting_ids_windows_and_offsets_survive_together(how, broker, topics, new_daemon):
    task, matrix = topics.task(), binary_matrix(tp=45, fn=5, fp=20, tn=930)
    predictions, labels = events_for(matrix)
    topics.send(topic_of(task, "predictions"), predictions)
    topics.send(topic_of(task, "labels"), labels[:400])
    daemon = new_daemon({"fraud": task}, broker).start()
    assert daemon.scrape_after(1400).value("waiting", stream="predictions") == 600
    assert daemon.stop(how) == (0 if how == signal.SIGTERM else -how)
    topics.send(topic_of(task, "labels"), labels[400:])
    scrape = daemon.start().scrape_after(2000)
    assert scrape.matrix() == matrix
    assert scrape.total("events_total", outcome="accepted") == 2000


def test_invalid_records_are_placed_in_the_log_and_cost_nothing(broker, topics, new_daemon):
    task = topics.task(1, 1)
    good = [json.dumps({"id": n, "prediction": 1}, indent=1).encode() for n in range(2)]
    bad = [b'{"id": 5, "prediction": 0.93}', *[b"\xff{"] * 500]
    topics.send(topic_of(task, "predictions"), [good[0], *bad, good[1]])
    topics.send(topic_of(task, "labels"), [{"id": "0", "label": True}, {"id": 1, "label": " 0 "}])
    daemon = new_daemon({"fraud": task}, broker).start()
    scrape = daemon.scrape_after(505)
    assert scrape.matrix() == binary_matrix(tp=1, fn=0, fp=1, tn=0)
    assert scrape.total("invalid_events_total", cause="malformed_json") == 500
    entries = daemon.logs("invalid event")
    (unknown,) = (entry for entry in entries if entry["cause"] == "unknown_class")
    place = (unknown["topic"], unknown["partition"], unknown["offset"])
    assert place == (topic_of(task, "predictions"), 0, 1)
    assert unknown["detail"].startswith("prediction is 0.93")
    assert len(entries) <= 11


def test_a_first_start_reads_only_the_history_that_it_can_use(broker, topics, new_daemon):
    task = topics.task(1, 1, horizon="2h", windows=["1h"])
    now_ms = round(time.time() * 1000)
    ages_min = {"too old": (300, 290), "left the window": (170, 100), "shown": (160, 50)}
    for side, (stream, field) in enumerate([("predictions", "prediction"), ("labels", "label")]):
        events = [{"id": k, field: 1, "at": now_ms - 60_000 * v[side]} for k, v in ages_min.items()]
        topics.send(topic_of(task, stream), events)
    scrape = new_daemon({"fraud": task}, broker).start().scrape_after(4)
    assert scrape.matrix() == {("1", "1"): 1}
    assert scrape.value("joined_total", stream="labels") == 2


def test_a_tombstone_retracts_a_label_and_lag_tools_see_the_progress(broker, topics, new_daemon):
    task = topics.task(1, 1)
    topics.send(topic_of(task, "predictions"), [{"id": n, "prediction": 1} for n in (7, 8)])
    topics.send(topic_of(task, "labels"), [{"id": n, "label": 1} for n in (7, 8)])
    producer = topics.producer()
    producer.produce(topic_of(task, "labels"), None, "7")
    producer.flush()
    daemon = new_daemon({"fraud": task}, broker).start()
    scrape = daemon.scrape_after(5)
    assert scrape.matrix() == {("1", "1"): 1}
    assert scrape.total("events_total", outcome="deleted") == 1
    assert [sample.value for sample in scrape.select("consumer_lag_records")] == [0, 0]
    lag_tool = Consumer(topics.settings | {"group.id": "recallwatch.fraud"})
    partitions = [TopicPartition(topic_of(task, stream), 0) for stream in ("predictions", "labels")]
    eventually(lambda: [p.offset for p in lag_tool.committed(partitions, 30)] == [2, 3])
    lag_tool.close()
