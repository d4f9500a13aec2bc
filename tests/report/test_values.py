"""Columns, classes and cells, as people and their tools write them."""

import uuid
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from monitor.sources.files import base, csv_file
from tests.support.recipes import capture, ground_truth
from tests.support.reports import counted, only, problems, total, traffic

ROWS = traffic(60)


@pytest.mark.parametrize(
    ("predicted", "actual", "classes"),
    [
        ("1 1.0 0", "True false 1", ["0", "1"]),
        ("1 1 1", "1 1 1", ["0", "1"]),
        ("0 1 1", "0 1 2", ["0", "1", "2"]),
        ("0 1 1 0 0.93", "0 1 -1 ? 1", ["0", "1"]),
        ("-1 1 1", "-1 1 -1", ["-1", "1"]),
        ("ok bad ok", "ok bad Pending", ["bad", "ok"]),
        ("ok bad unknown", "ok bad unknown", ["bad", "ok", "unknown"]),
        ("0 1 kg 34", "0 1 kg 34", ["0", "1"]),
        ("10 2 3+ 2 3+", "2 10 3+ None 2", ["2", "10", "3+"]),
        ("none Low low", "low HIGH NA", ["HIGH", "low", "none"]),
    ],
)
def test_classes_are_inferred(write, report, predicted, actual, classes):
    pairs = zip(predicted.split(), actual.split(), strict=True)
    path = write("a.csv", [{"prediction": one, "label": other} for one, other in pairs])
    assert report(path)["models"][0]["classes"] == classes


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_a_class_that_first_appears_late_is_counted(write, report, monkeypatch, name):
    for module in (base, csv_file):
        monkeypatch.setattr(module, "BLOCK_BYTES", 256)
    rows = [{"prediction": c, "label": c} for c in "a" * 80 + "ab" * 40 + "c"]
    for part in (rows, rows[80:]):
        assert total(report(write(name, part))) == counted(part)


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("prediction,label\n", [], "it has no rows"),
        ("prediction,label", [], "it has no rows"),
        ("prediction,label\n1,\n", [], "no prediction has a label"),
        ("prediction,truth\n1,1\n", [], 'has no column "label", but has prediction, truth'),
        ("score,label\n0.9,1\n", [], "give --score and --threshold"),
        ("score,label\n90%,1\n", ["--threshold=0.5"], 'the score is "90%", and must be a number'),
        ("prediction,label\n0.9,1\n", [], "the predictions are scores, not classes"),
        ("prediction,label\n1,yes\n0,no\n", [], "spell the classes differently"),
        pytest.param("prediction,label\n" + "1,1\n-1,1\n-1,0\n" * 9, [], "differently", id="-1"),
        pytest.param("prediction,label\n" + "0,1\n1,2\n" * 10, [], "differently", id="from 1"),
        ("prediction,label\na,b\nc,a\n", ["--positive=a"], "these are a, b, c"),
        ("prediction,label\n0,1\n", ["--positive=x"], '--positive: positive: "x" is not one'),
        ("prediction,label\n0,1\n", ["--segment=land"], 'has no column "land"'),
        ("time,prediction,label\n01/02/2024,0,1\n", [], "'%d/%m/%Y' or '%m/%d/%Y'"),
        ('{"time": "1/2/2024", "prediction": 0, "label": 1}', [], "write it as RFC 3339"),
        ("time,prediction,label\nnoon,0,1\n", [], 'row 2: time is "noon"'),
        ("time,prediction,label\n2024-01-01,0,1\n0001-01-01,0,1\n", [], "row 3: its time"),
    ],
)
def test_what_is_unclear_is_refused_with_the_reason(write, refusal, content, flags, message):
    assert message in refusal(write("a.csv", content), *flags)


def test_flags_name_the_columns(write, report):
    predictions = write("a.csv", "Txn;P Fraud;Land\n1;0,9;NA\n2;.5;NA\n3;0,49;EU\n007;1;EU\n")
    labels = write("b.csv", "key,truth\n1.0,fraud\n2,ok\n3,fraud\n7,ok\n")
    flags = "--id txn --label-id key --score p_fraud --label truth --segment land"
    result = report(
        predictions, "--labels", labels, *flags.split(), "--positive=fraud", "--threshold=0.5"
    )
    assert total(result) == {("fraud", "fraud"): 1, ("ok", "fraud"): 1, ("fraud", "ok"): 1}
    segments = result["models"][0]["segments"]["land"]
    assert {value: scores["pairs"] for value, scores in segments.items()} == {"EU": 1, "NA": 2}


def test_a_word_for_no_value_may_be_given_a_meaning(write, report):
    config = write("config.yaml", "tasks: {fraud: {labels: {aliases: {none: 0}}}}")
    path = write("a.csv", "prediction,label\n1,None\n1,NA\n")
    assert total(report(path, "--config", config)) == {("0", "1"): 1}


def test_the_highest_class_score_is_the_prediction(write, report):
    path = write("a.csv", "score_cat,score_Dog,score_eel,label\n.2,.7,.1,dog\n.1,.1,.8,cat\n")
    assert total(report(path)) == {("Dog", "Dog"): 1, ("cat", "eel"): 1}


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("13/02/2024 06:30", []),
        ("2/13/2024 6:30:00 AM", []),
        ("13.02.2024 06:30:00", []),
        ("2024-02-13 06:30:00.000 UTC", []),
        ("1707805800", []),
        ("13 Feb 2024 06:30:00", []),
        ("45335.270833", []),
        ("202402130630", []),
        ("20240213063000", []),
        ("Feb 13 2024 07:30 +0100", ["--time-format=%b %d %Y %H:%M %z"]),
    ],
)
def test_times_are_read_as_tools_write_them(write, report, text, flags):
    path = write("a.csv", f"time,prediction,label\n{text},1,1\n")
    assert report(path, *flags)["start"] == "2024-02-13T06:30:00.000Z"


def test_eight_digits_are_a_date_and_not_seconds(write, report):
    result = report(
        write("a.csv", "time,prediction,label\n20240228,1,1\n20240229,1,1\n20240230,1,1")
    )
    assert result["end"] == "2024-02-29T00:00:00.000Z"
    assert problems(result) == {("predictions", "bad_time"): (1, ["row 4"])}


def test_each_bad_row_is_counted_and_costs_no_other(write, report):
    lines = ["1,1,.9,1", "2,1,.9", "", "3,x,.9,1", ",1,.9,1", "4,0,high,0", "5,0,.1,?", "6,0,.1,1"]
    result = report(write("a.csv", "\n".join(["id,prediction,score,label", *lines])))
    assert total(result) == {("1", "1"): 1, ("0", "0"): 1, ("1", "0"): 1}
    assert [source["rows"] for source in result["inputs"]] == [8, 7]
    assert {key: places for key, (_, places) in problems(result).items()} == {
        ("predictions", "ragged"): ["row 3"],
        ("predictions", "empty"): ["row 4"],
        ("predictions", "unknown_class"): ["row 5"],
        ("predictions", "bad_id"): ["row 6"],
        ("predictions", "no_score"): ["row 7"],
        ("predictions", "never_joined"): ["row 8"],
        ("labels", "unknown_class"): ["row 8"],
    }


def test_a_broken_line_of_json_costs_only_itself(write, report):
    path = write("a.jsonl", ROWS)
    path.write_text(path.read_text().replace('"id": 5,', '"id": 5'))
    result = report(path)
    assert total(result) == counted(ROWS[:5] + ROWS[6:])
    assert problems(result) == {("predictions", "malformed_json"): (1, ["line 6"])}


@pytest.mark.parametrize(
    ("ids", "texts"),
    [
        (pa.array([2**63 + 1, 2**63 + 2], pa.uint64()), [2**63 + 1, 2**63 + 2]),
        (pa.array([1e15, 7.0]), [10**15, 7]),
        (pa.array([Decimal("7.00"), Decimal("8.00")]), [7, 8]),
        (
            pa.array([uuid.UUID(int=n).bytes for n in (1, 99)], pa.uuid()),
            map(str, (uuid.UUID(int=1), uuid.UUID(int=99))),
        ),
        (pa.array(["a", "b"], pa.large_string()).dictionary_encode(), "ab"),
    ],
)
def test_parquet_ids_join_with_the_same_ids_as_text(tmp_path, write, report, ids, texts):
    pq.write_table(pa.table({"id": ids, "prediction": [True, False]}), tmp_path / "a")
    labels = write("b.csv", [{"id": text, "label": 1} for text in texts])
    assert total(report(tmp_path / "a", "--labels", labels)) == {("1", "1"): 1, ("1", "0"): 1}


@pytest.mark.parametrize(
    ("time", "expected"),
    [
        (
            pa.array([1707805800123456789], pa.timestamp("ns", "Asia/Tokyo")),
            "2024-02-13T06:30:00.123Z",
        ),
        (pa.array([datetime(1971, 1, 1, 0, 0, 1, 1000)]), "1971-01-01T00:00:01.001Z"),
        (pa.array([datetime(1960, 1, 1)]), "1960-01-01T00:00:00.000Z"),
        (pa.array([date(2024, 2, 13)]), "2024-02-13T00:00:00.000Z"),
        (pa.array([1707805800.5]), "2024-02-13T06:30:00.500Z"),
    ],
)
def test_parquet_times_keep_their_meaning(tmp_path, report, time, expected):
    pq.write_table(pa.table({"time": time, "prediction": [1], "label": [1]}), tmp_path / "a")
    assert report(tmp_path / "a")["start"] == expected


def test_parquet_floats_are_scores_and_labels_with_gaps(tmp_path, write, report):
    scores = pa.array([0.65, 0.64, 0.9, 0.9], pa.float32())
    lists = [[0.35, 0.65], [0.36, 0.64], [0.1, 0.9], None]
    table = pa.table({"score": scores, "p": lists, "label": [1.0, 0.0, float("nan"), None]})
    pq.write_table(table, tmp_path / "a")
    config = write("config.yaml", "tasks: {fraud: {predictions: {fields: {scores: p, score: x}}}}")
    for flags in ([], ["--config", config]):
        result = report(tmp_path / "a", "--threshold=0.65", *flags)
        assert total(result) == {("1", "1"): 1, ("0", "0"): 1}


def test_sagemaker_files_are_read_through_a_config(write, report):
    captures = [capture(f"id{row['id']}", f"{row['prediction'] * 0.8 + 0.1}\n") for row in ROWS]
    truths = [ground_truth(f"id{row['id']}", row["label"]) for row in ROWS]
    config = write(
        "config.yaml",
        """
        web: {token_file: /no/such/secret}
        tasks:
          other:
          churn: {threshold: 0.5, predictions: {envelope: sagemaker}, labels: {envelope: sagemaker}}
        """,
    )
    files = [write(f"{n}.jsonl", [m.value for m in ms]) for n, ms in enumerate((captures, truths))]
    result = report(files[0], "--labels", files[1], "--config", config, "--task=churn")
    assert total(result) == counted(ROWS)


def test_a_column_named_deleted_deletes_only_in_a_file_of_labels(write, report):
    rows = [row | {"deleted": True} for row in ROWS]
    assert total(report(write("a.csv", rows))) == counted(ROWS)
    labels = [row | {"deleted": ""} for row in ROWS] + rows[:1]
    result = report(
        write("a.csv", ROWS), "--labels", write("b.csv", only(labels, "id", "label", "deleted"))
    )
    assert total(result) == counted(ROWS[1:])
