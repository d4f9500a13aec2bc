import json
import random
from datetime import UTC, datetime, timedelta, timezone

import mmh3
import numpy as np
import pytest

from monitor.config.task import TaskConfig
from monitor.core.events import FILTERED, INVALID, NO_TIME
from monitor.decode.decoder import Decoder, explain
from tests.support.engine import payloads_of


def decode(events, stream="predictions", **settings):
    config = TaskConfig.model_validate(settings)
    return Decoder(config, stream, config.classes).decode(payloads_of(events))


def outcome(event, **settings):
    """The class code, or the cause of rejection."""
    block = decode([event], **settings)
    return (
        explain(block, 0)[0].name
        if block.events["kind"][0] == INVALID
        else block.events["value"][0]
    )


def key_of(raw_id):
    events = decode([b'{"prediction": 1, "id": %s}' % raw_id.encode()]).events
    return None if events["kind"][0] == INVALID else (events["key_low"][0], events["key_high"][0])


def test_ids_are_hashed_with_murmur3():
    ids = ["x" * n + "é" * (n % 3) for n in range(1, 70)]
    events = decode([{"id": text, "prediction": 1} for text in ids]).events
    expected = [mmh3.hash64(text, signed=False) for text in ids]
    assert events[["key_low", "key_high"]].tolist() == [(a, b % 2**32) for a, b in expected]


def test_spellings_of_one_id_agree_and_long_ids_keep_every_digit():
    assert key_of("7") == key_of('"7"') == key_of("7.0") == key_of(r'"\u0037"')
    assert key_of('"é/"') == key_of(r'"\u00e9\/"')
    assert key_of("18446744073709551615") == key_of('"18446744073709551615"')
    assert len({key_of(str(2**63 + n)) for n in range(3)} | {key_of('"07"'), key_of("7")}) == 5


@pytest.mark.parametrize("raw", ["null", '""', "true", "7.5", "1e19", "[7]", "{}", r'"\ud800"'])
def test_what_cannot_be_an_id_is_rejected(raw):
    assert key_of(raw) is None


def test_an_id_of_several_fields_keeps_them_apart():
    fields = {"fields": {"id": ["a", "b.c"]}}
    parts = [("1", "23"), (1, 23), ("12", "3"), ("23", "1"), ("é", 1)]
    events = [{"a": a, "b": {"c": c}, "prediction": 1} for a, c in parts]
    events.append('{"a": "é", "b.c": "1", "prediction": 1}'.encode())
    keys = decode(events, predictions=fields, labels=fields).events["key_low"].tolist()
    assert [keys.index(key) for key in keys] == [0, 0, 2, 3, 4, 4]


def test_a_field_is_taken_only_from_its_own_path():
    event = {"x": {"id": 1, "prediction": 1}, "y": [{"prediction": 1}], "id": 2, "prediction": 0}
    assert outcome(event) == 0
    assert outcome({"x": {"id": 1}, "note": '"id": 1', "prediction": 0}) == "bad_id"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        *((value, 1) for value in (1, 1.0, "1", True, " True ", "1e0")),
        *((value, 0) for value in (0, -0.0, "0.00", False, "FALSE")),
        *((value, "unknown_class") for value in (0.93, 2, "", "yes", [1], {"a": 1}, "1" * 999)),
        *((value, "no_class") for value in (None, float("nan"))),
    ],
)
def test_classes_are_normalised(value, expected):
    assert outcome({"id": 1, "prediction": value}) == expected


def test_names_match_whatever_their_case_or_padding():
    assert outcome({"id": 1, "prediction": " STRASSE\t"}, classes=["Café", "Straße"]) == 1


def test_a_score_alone_is_positive_from_the_threshold_up():
    threshold = 0.6500000000000001
    scores = [threshold, np.nextafter(threshold, 0), "0.9", 1e-300, 7, -1]
    events = [{"id": 1, "score": score} for score in scores]
    events.append({"id": 1, "score": 0.99, "prediction": "no"})
    block = decode(events, classes=["yes", "no"], positive="yes", threshold=threshold)
    assert block.events["value"].tolist() == [0, 1, 0, 1, 0, 1, 1]
    assert outcome({"id": 1, "score": 0.9}) == "no_class"
    assert outcome({"id": 1, "score": "high"}, threshold=0.5) == "no_class"


def test_times_match_the_standard_library():
    rng, texts, expected = random.Random(0), [], []
    for _ in range(2000):
        time_ms = rng.randrange(10**11, 5 * 10**12)
        zone = timezone(timedelta(minutes=rng.randrange(-720, 840, 15)))
        moment = datetime.fromtimestamp(0, zone) + timedelta(milliseconds=time_ms)
        naive = moment.astimezone(UTC).replace(tzinfo=None)
        forms = [moment.isoformat(), str(naive), f"{naive.isoformat()}Z", time_ms, str(time_ms)]
        forms += [
            f"{moment:%Y-%m-%d %H:%M:%S.%f %z}",
            f"{naive} UTC",
            time_ms / 1000,
            time_ms * 1000,
            time_ms * 10**6,
        ]
        texts += forms
        expected += [time_ms] * len(forms)
    payloads = [json.dumps({"id": 1, "prediction": 1, "time": text}).encode() for text in texts]
    payloads[::2] = [payload.replace(b"+", rb"\u002B") for payload in payloads[::2]]
    assert decode(payloads).events["time_ms"].tolist() == expected


@pytest.mark.parametrize(
    "time",
    [
        "2027-02-29",
        "2027-13-01",
        "01/02/2027",
        "2027-01-02T24:00",
        "2027-01-02T1",
        "9999-12-31",
        "now",
        True,
        1e30,
    ],
)
def test_a_time_that_is_not_one_is_rejected(time):
    assert outcome({"id": 1, "prediction": 1, "time": time}) == "bad_time"


def test_time_is_optional():
    events = [{"id": 1, "prediction": 1} | time for time in ({}, {"time": None}, {"time": ""})]
    assert decode(events).events["time_ms"].tolist() == [NO_TIME] * 3


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        (b"", "malformed_json"),
        (b'{"id": 1, "prediction": 1} x', "malformed_json"),
        (b'[{"id": 1, "prediction": 1}]', "not_an_object"),
        (b'{"id": 1, "prediction": 1, "x": ' + b"[" * 64 + b"]" * 64 + b"}", "too_deep"),
        ({"id": 1, "prediction": 1, "x": "a" * 2**20}, "too_large"),
        ({"id": 1, "prediction": 1, "model": "\ud800"}, "bad_name"),
        ({"id": 1, "prediction": 1, "version": "v" * 201}, "bad_name"),
        (b'{"id": 1, "prediction": 1, "model": "\xff"}', "bad_name"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_event_costs_its_neighbours_nothing(event, cause):
    good = {"id": 1, "prediction": 1, "feature": float("-inf")}
    block = decode([good, event, good])
    assert (block.events["kind"] == INVALID).tolist() == [False, True, False]
    assert explain(block, 1)[0].name == cause


def test_sampling_keeps_the_same_ids_on_both_sides():
    events = [{"id": n, "prediction": 1, "label": 1} for n in range(20_000)]
    kept = [
        decode(events, s, sample=0.1).events["kind"] != FILTERED for s in ("predictions", "labels")
    ]
    assert (kept[0] == kept[1]).all()
    assert kept[0].mean() == pytest.approx(0.1, abs=0.007)
