"""No row is lost or misplaced, whatever ids and times the files have."""

import random
from datetime import UTC, datetime

import pytest

from monitor.report import spool, timeline
from monitor.sources.files import base, csv_file
from tests.support.reports import at, chunked, chunks, counted, only, problems, total, traffic

ROWS = traffic(500)
PREDICTIONS = only(ROWS, "id", "time", "prediction")


def shuffled(rows):
    return random.Random(1).sample(rows, len(rows))


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    for module in (base, csv_file):
        monkeypatch.setattr(module, "BLOCK_BYTES", 8192)
    monkeypatch.setattr(timeline, "_FETCHED_AT_ONCE", 333)


@pytest.mark.parametrize("name", ["rows.csv", "rows.jsonl"])
@pytest.mark.parametrize(
    "rows",
    [
        pytest.param(ROWS, id="sorted"),
        pytest.param(ROWS[::-1], id="descending"),
        pytest.param(shuffled(ROWS), id="shuffled"),
        pytest.param(only(shuffled(ROWS), "time", "prediction", "label"), id="no ids"),
        pytest.param(only(ROWS, "id", "prediction", "label"), id="no times"),
        pytest.param(only(ROWS, "prediction", "label"), id="neither"),
        pytest.param([row | {"time": at()} for row in ROWS], id="one time"),
        pytest.param([row | {"time": at(days=row["id"] // 99)} for row in ROWS], id="dates"),
        pytest.param([row | {"time": row["id"]} for row in ROWS[::-1]], id="from zero"),
    ],
)
def test_chunks_are_cut_in_order_of_time_and_then_of_the_file(write, report, name, rows):
    result = report(write(name, rows), "--chunk=70", step=130)
    assert chunks(result) == chunked(ROWS, 70)
    assert problems(result) == {}


def test_a_shuffled_file_is_gathered_from_all_over_the_spool(write, report, monkeypatch):
    monkeypatch.setattr(spool, "_STRETCH", 999)
    rows = traffic(10_000)
    assert chunks(report(write("a.csv", shuffled(rows)), "--chunk=999")) == chunked(rows, 999)


@pytest.mark.parametrize("year", [1955, 1999, 2100])
def test_times_of_any_age_are_given_back_as_they_were(write, report, year):
    start = datetime(year, 3, 1, tzinfo=UTC)
    rows = [row | {"time": at(start, hours=row["id"])} for row in ROWS]
    result = report(write("a.csv", rows), "--every=1d")
    assert chunks(result) == chunked(rows, 24)
    assert [c["start"] for c in result["models"][0]["chunks"]] == [
        at(start, days=day) for day in range(21)
    ]
    assert (result["start"], result["end"]) == (rows[0]["time"], rows[-1]["time"])


def test_a_file_with_no_times_shows_none(write, report, refusal):
    path = write("a.csv", only(ROWS, "prediction", "label"))
    result = report(path, "--chunk=300")
    assert [result["start"], *(c["start"] for c in result["models"][0]["chunks"])] == [None] * 3
    assert "has no times for --every" in refusal(path, "--every=1d")


def test_a_row_with_no_time_stays_beside_its_neighbour(write, report):
    rows = [row | {"time": ""} if row["id"] % 100 == 0 else row for row in ROWS]
    result = report(write("a.csv", rows), "--chunk=7")
    assert chunks(result) == chunked(ROWS, 7)
    assert problems(result) == {("predictions", "no_time"): (5, ["row 2", "row 102", "row 202"])}


@pytest.mark.parametrize(
    "predictions",
    [PREDICTIONS, only(ROWS, "id", "prediction"), [row | {"time": at()} for row in PREDICTIONS]],
)
def test_labels_with_no_times_come_with_their_predictions(write, report, predictions):
    labels = write("labels.csv", only(sorted(ROWS, key=lambda row: row["label"]), "id", "label"))
    config = write("config.yaml", "tasks: {fraud: {horizon: 1m}}")
    result = report(
        write("a.csv", predictions), "--labels", labels, "--chunk=70", "--config", config
    )
    assert chunks(result) == chunked(ROWS, 70)


def test_predictions_with_no_times_come_with_their_labels(write, report):
    predictions = write("a.csv", only(shuffled(ROWS), "id", "prediction"))
    labels = write("labels.csv", only(ROWS, "id", "time", "label"))
    assert chunks(report(predictions, "--labels", labels, "--chunk=70")) == chunked(ROWS, 70)


def test_late_labels_join_unless_a_horizon_is_given(write, report):
    late = [row | {"time": at(days=400 * (row["id"] >= 490), hours=9)} for row in ROWS]
    files = (
        write("a.csv", PREDICTIONS),
        "--labels",
        write("b.csv", only(late, "id", "time", "label")),
    )
    assert total(report(*files)) == counted(ROWS)
    result = report(*files, "--horizon=7d")
    assert total(result) == counted(ROWS[:490])
    lost = 10, ["row 492", "row 493", "row 494"]
    assert problems(result) == {(side, "past_horizon"): lost for side in ("predictions", "labels")}


def test_a_joined_file_may_say_when_each_label_came(write, report):
    rows = [row | {"label_time": at(days=9, minutes=-row["id"])} for row in ROWS]
    for kept in (rows, only(rows, "time", "prediction", "label", "label_time")):
        assert chunks(report(write("a.csv", kept), "--chunk=70")) == chunked(ROWS[::-1], 70)


def test_rows_that_never_join_are_listed(write, report):
    labels = write("b.jsonl", only(ROWS[2:], "id", "time", "label"))
    result = report(write("a.csv", PREDICTIONS[:-1]), "--labels", labels)
    assert total(result) == counted(ROWS[2:-1])
    assert problems(result) == {
        ("predictions", "never_joined"): (2, ["row 2", "row 3"]),
        ("labels", "never_joined"): (1, ["line 498"]),
    }


@pytest.mark.parametrize(("name", "blank"), [("a.csv", ""), ("a.csv", "NA"), ("a.jsonl", None)])
def test_an_empty_label_is_no_class_and_no_fault(write, report, name, blank):
    rows = [row | {"label": blank} if row["id"] % 2 else row for row in ROWS]
    result = report(write(name, rows), "--chunk=70")
    assert chunks(result) == chunked(ROWS[::2], 70)
    assert {key: count for key, (count, _) in problems(result).items()} == {
        ("predictions", "never_joined"): 250
    }


def test_each_version_has_chunks_of_its_own_and_rivals_are_compared(write, report):
    old = [row | {"model": "m", "version": "1"} for row in ROWS]
    new = [row | {"version": "2", "prediction": row["label"]} for row in old[100:]]
    result = report(write("a.csv", [row | {"label": ""} for row in new] + old), "--chunk=70")
    assert [chunks(result, 0), chunks(result, 1)] == [chunked(old, 70), chunked(new, 70)]
    assert result["models"][0]["comparisons"][0]["pairs"] == 400
    assert problems(result) == {}


def test_a_repeated_id_counts_once_and_is_listed(write, report):
    changed = ROWS[3] | {"label": 1 - ROWS[3]["label"], "time": at(days=30)}
    rows = [*ROWS, ROWS[0], changed]
    path = write("a.csv", rows)
    result = report(path, "--chunk=70")
    assert chunks(result) == chunked([*ROWS[:3], changed, *ROWS[4:]], 70)
    assert problems(result) == {
        ("predictions", "repeated"): (2, ["row 502", "row 503"]),
        ("labels", "repeated"): (1, ["row 503"]),
    }
    assert total(report(path, "--no-ids")) == counted(rows)


def test_silence_becomes_the_default_label(write, report):
    config = write("config.yaml", "tasks: {fraud: {default_label: {value: 0, after: 1h}}}")
    files = write("a.csv", PREDICTIONS), "--config", config, "--labels"
    positives = [row for row in ROWS if row["label"]]
    untimed = write("untimed.csv", only(positives, "id", "label"))
    assert chunks(report(*files, untimed, "--chunk=70")) == chunked(ROWS, 70)
    timed = write("timed.csv", only(positives, "id", "time", "label"))
    early = report(*files, timed)
    assert total(early) == counted([row for row in ROWS if row["label"] or row["id"] < 440])
    assert early["models"][0]["total"]["precision"] is None
    complete = report(*files, timed, "--labels-complete")
    assert total(complete) == counted(ROWS)
    assert complete["models"][0]["total"]["precision"] > 0.8
