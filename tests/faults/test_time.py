"""Backlogs, wrong timestamps and a wall clock that steps."""

import itertools
import re
import time
from pathlib import Path

import pytest

from tests.services import eventually
from tests.support.examples import MATRIX, events_for, times
from tests.support.oracle import Event, Oracle
from tests.support.rigged import with_wall_clock_offset
from tests.support.topics import flush, produce, topic_of

HOUR_MS = 3600_000
STREAMS = ("predictions", "labels")


def now_ms():
    return round(time.time() * 1000)


def lopsided(big_stream, ids, start_ms, horizon_ms):
    """Ten horizons of events, a hundred on one side for each on the other, in order of arrival.

    A fifth of the pairs are too far apart to join, and recall is 0 for a while in the middle.
    """
    events = []
    for number in range(ids):
        at_ms = start_ms + 10 * horizon_ms * number // ids
        values = {"labels": "1", "predictions": "0" if 0.3 < number / ids < 0.6 else "1"}
        events.append(Event(big_stream, at_ms, str(number), values.pop(big_stream)))
        if number % 100 == 0:
            apart_ms = horizon_ms * (-1, 1, 0, 1, 4)[number // 100 % 5] // 2
            ((stream, value),) = values.items()
            events.append(Event(stream, at_ms + apart_ms, str(number), value))
    return sorted(events, key=lambda event: event.arrival)


def write(producer, task, events):
    for event in events:
        payload = {"id": event.id, event.stream[:-1]: event.value, "at": event.arrival}
        produce(producer, topic_of(task, event.stream), [payload])
    flush(producer)


def expected_matrix(events, horizon_ms):
    oracle, matrix = Oracle(events, events[-1].arrival, horizon_ms), {}
    for *_, actual, predicted in oracle.window(HOUR_MS):
        matrix[actual, predicted] = matrix.get((actual, predicted), 0) + 1
    return matrix


@pytest.mark.parametrize("big_stream", STREAMS)
def test_a_lopsided_backlog_of_ten_horizons(
    big_stream, broker, topics, new_daemon, is_campaign, note
):
    alert = {"metric": "recall", "below": 0.8, "window": "1m"}
    task = topics.task(4, 3, horizon="1m", windows=["1m", "1h"], alerts=[alert])
    events = lopsided(
        big_stream, 4_000_000 if is_campaign else 100_000, now_ms() - 13 * 60_000, 60_000
    )
    write(topics.producer(), task, events)
    daemon = new_daemon({"fraud": task}, broker).start()
    scrape = daemon.scrape_after(len(events))
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    peak_mb = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) // 1000
    assert scrape.matrix() == expected_matrix(events, 60_000)
    assert daemon.logs("alert firing") == []
    assert peak_mb < 420
    note(f"{len(events):,} events, {peak_mb} MB peak")


@pytest.mark.campaign
@pytest.mark.parametrize("big_stream", STREAMS)
def test_a_backlog_gives_the_counts_that_it_gave_live(big_stream, broker, topics, new_daemon):
    alert = {"metric": "recall", "below": 0.8, "window": "5s"}
    task = topics.task(4, 3, horizon="3s", windows=["5s", "1h"], alerts=[alert])
    live, producer = new_daemon({"fraud": task}, broker).start(), topics.producer()
    events = lopsided(big_stream, 100_000, now_ms() + 3000, 3000)
    for tick, part in itertools.groupby(events, lambda event: event.arrival // 50):
        eventually(lambda due_ms=50 * (tick + 1): now_ms() >= due_ms, interval_s=0.005)
        write(producer, task, part)
    replay = new_daemon({"fraud": task}, broker).start()
    matrices = [daemon.scrape_after(len(events)).matrix() for daemon in (live, replay)]
    assert matrices == [expected_matrix(events, 3000)] * 2
    assert [len(daemon.logs("alert firing")) for daemon in (live, replay)] == [1, 0]


def strays(true_ms):
    """librdkafka reads a timestamp of 0 as "now", so 1 stands in for it."""
    return [true_ms + 2 * HOUR_MS, 4_070_908_800_000, 1, -1, true_ms // 1000, true_ms * 1000]


@pytest.mark.parametrize("age_ms", [0, 3 * HOUR_MS], ids=["live", "on replay"])
def test_stray_timestamps_affect_no_other_event(age_ms, broker, topics, new_daemon):
    task = topics.task(1, 1, horizon="10m", windows=["90m", "1d"])
    daemon = new_daemon({"fraud": task}, broker)
    if not age_ms:
        daemon.start()
    # Predictions alone get the strays: were they believed, the labels would be too far off.
    predictions, labels = events_for(MATRIX)
    true_ms = now_ms() - age_ms
    wrong = dict(zip(range(10, 100, 15), strays(true_ms), strict=True))
    topics.send(
        topic_of(task, "predictions"),
        [e | {"at": wrong.get(n, true_ms)} for n, e in enumerate(predictions)],
    )
    topics.send(topic_of(task, "labels"), [event | {"at": true_ms} for event in labels])
    if age_ms:
        daemon.start()
    scrape = daemon.scrape_after(200)
    assert (scrape.matrix("1d"), scrape.matrix("90m")) == (MATRIX, {} if age_ms else MATRIX)
    assert scrape.value("retimed_events_total", stream="predictions") >= 6
    assert scrape.value("clock_timestamp_seconds") <= time.time()


def test_the_wall_clock_stepping_an_hour_each_way(broker, topics, new_daemon, tmp_path):
    offset = tmp_path / "offset"
    offset.symlink_to("0")
    task = {"predictions": {"topic": topics.create(2)}, "horizon": "10m"}
    daemon = new_daemon({"fraud": task}, broker).start(command=with_wall_clock_offset(offset))
    for count, offset_s in enumerate((3600, 0, -3600), 1):
        predictions, labels = events_for(MATRIX, f"{offset_s}-")
        topics.send(topic_of(task, "predictions"), predictions)
        daemon.scrape_after(200 * count - 100)
        (tmp_path / "next").symlink_to(str(offset_s))
        (tmp_path / "next").replace(offset)
        daemon.post("fraud", "labels", labels)
        scrape = daemon.scrape_after(200 * count)
        assert scrape.matrix("5m") == times(count)
        assert scrape.value("wall_clock_skew_seconds") == pytest.approx(offset_s, abs=5)
    daemon.kill()
    scrape = daemon.start(command=with_wall_clock_offset(offset)).scrape()
    assert sum(scrape.matrix("5m").values()) == 300


def test_a_first_start_reads_a_topic_whose_timestamps_are_all_wrong(broker, topics, new_daemon):
    task, (predictions, labels) = topics.task(), events_for(MATRIX)
    topics.send(topic_of(task, "predictions"), predictions)
    topics.send(topic_of(task, "labels"), [label | {"at": now_ms() // 1000} for label in labels])
    scrape = new_daemon({"fraud": task}, broker).start().scrape_after(200)
    assert (scrape.matrix(), scrape.value("retimed_events_total", stream="labels")) == (MATRIX, 100)


def test_history_behind_the_clock_of_a_task_that_gains_a_topic_is_a_gap(broker, topics, new_daemon):
    topic, daemon = topics.create(), new_daemon({"fraud": {}}, broker).start()
    daemon.post("fraud", "labels", {"id": 1, "label": 1})
    topics.send(topic, [{"id": n, "label": 1, "at": now_ms() - HOUR_MS} for n in range(7)])
    daemon.config["tasks"]["fraud"]["labels"] = {"topic": topic}
    daemon.reload()
    eventually(lambda: daemon.scrape().value("missed_records_total") == 7)
    assert "move the task's state folder" in daemon.logs("records will not be read")[0]["remedy"]
