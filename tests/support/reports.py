"""Rows for reports, and plain counts to compare them with."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta

START = datetime(2024, 1, 1, tzinfo=UTC)


def at(start=START, **later):
    return (start + timedelta(**later)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def traffic(count, recall=lambda _: 0.9, seed=0):
    """A row a minute, half of them positive."""
    chance, rows = random.Random(seed).random, []
    for number in range(count):
        label = int(chance() < 0.5)
        prediction = int(chance() < (recall(number) if label else 0.1))
        rows.append({"id": number, "time": at(minutes=number), "prediction": prediction})
        rows[-1]["label"] = label
    return rows


def only(rows, *keys):
    return [{key: row[key] for key in keys} for row in rows]


def counted(rows):
    return Counter((str(row["label"]), str(row["prediction"])) for row in rows)


def chunked(rows, size):
    return [counted(rows[start : start + size]) for start in range(0, len(rows), size)]


def cells(scores):
    confusion = scores["confusion"]
    return Counter({(a, p): n for a in confusion for p, n in confusion[a].items() if n})


def total(report):
    (model,) = report["models"]
    return cells(model["total"])


def chunks(report, model=0):
    return [cells(chunk) for chunk in report["models"][model]["chunks"]]


def problems(report):
    """The count and the examples' places, by stream and problem."""
    return {
        (source["stream"], one["problem"]): (one["rows"], [e["place"] for e in one["examples"]])
        for source in report["inputs"]
        for one in source["problems"]
    }
