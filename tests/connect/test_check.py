"""`check --connect` on the real broker, with topics whose truth is known by construction."""

import functools
import itertools
import random
import re
import time
import uuid
from types import SimpleNamespace

import pytest
import yaml

from monitor.config.load import read_yaml
from monitor.config.values import DAY_MS, HOUR_MS, MINUTE_MS
from monitor.connect import profile, sample, survey, topic
from tests.services import free_port
from tests.support.topics import AT_ONCE, flush, produce

COUNT, STEP_MS, DELAY_MS = 6000, 2 * MINUTE_MS, 5 * HOUR_MS  # 720 a day, for over eight days.
NOW_MS = int(time.time() * 1000)


@functools.cache
def history():
    """A fifth of the labels are for payments that the model never saw."""
    rng, predictions, labels = random.Random(1), [], []
    for n in range(COUNT):
        id, at = str(uuid.UUID(int=rng.getrandbits(128))), NOW_MS - (COUNT - n) * STEP_MS
        actual = int(rng.random() < 0.3)
        predicted = actual if rng.random() < 0.9 else 1 - actual
        shared = {"user": f"u{rng.randrange(300)}", "at": at}
        event = {"id": id, "model": "m", "prediction": predicted, "score": round(rng.random(), 4)}
        predictions.append(event | shared | {"region": rng.choice(["eu", "us"]), "row": n})
        if at + DELAY_MS < NOW_MS:
            id = id if n % 5 else f"other-{n}"
            spellings = {"upper": id.upper(), "prefixed": f"txn-{id}", "bare": id.replace("-", "")}
            event = {"id": id, "label": actual, "word": ["ok", "chargeback"][actual], "row": n + 7}
            labels.append(event | spellings | shared | {"at": at + DELAY_MS})
    return predictions, labels


@pytest.fixture(scope="module")
def names(topics):
    names = topics.create(3), topics.create(2)
    for name, events in zip(names, history(), strict=True):
        topics.send(name, events, **{"compression.type": "lz4", "batch.num.messages": 50})
    return names


@pytest.fixture
def check(cli, broker, names, tmp_path):
    def run(*flags, predictions=(), labels=(), kafka=(), **task):
        task["predictions"] = {"topic": names[0]} | dict(predictions)
        task["labels"] = {"topic": names[1]} | dict(labels)
        kafka = {"bootstrap_servers": [broker.address]} | dict(kafka)
        (tmp_path / "c.yaml").write_text(yaml.safe_dump({"kafka": kafka, "tasks": {"t": task}}))
        result = cli("check", "--connect", "c.yaml", *flags)
        result.problems = re.findall("PROBLEM +(.*)", result.out)
        return result

    return run


@pytest.fixture(autouse=True)
def short_profiles(monkeypatch):
    """Looking over each field of thousands of messages is most of a check's time."""
    monkeypatch.setattr(profile, "_MESSAGES", 500)


@pytest.fixture
def slow_clock(monkeypatch):
    """Each look at it takes a second, so --seconds sets how many stretches are read."""
    monkeypatch.setattr(survey, "time", SimpleNamespace(monotonic=itertools.count().__next__))


def test_it_shows_the_events_the_share_the_delay_and_the_memory(check):
    result = check(horizon="100d", segments=["region"])
    assert (result.code, result.problems) == (0, []), result.out
    assert "the newest 6,000 of 6,000 records, in JSON: 6,000 valid" in result.out
    assert re.search(r'id like "[a9-]{36}", class [01], score [\d.]+, model m, region', result.out)
    assert " 80% of labels join a prediction\n" in result.out
    assert "half within 5h, 99% within 5h, at most 5h; the horizon is 100d" in result.out
    # 720 predictions and 144 lone labels a day, each of 64 bytes.
    assert re.search("about 8[67],000 ids will be held, in 6 MB", result.out)
    assert "at 720 predictions a day" in result.out
    assert check("--min-joined", "0.9").code == 1


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"labels": {"fields": {"id": "user"}}}, "set labels.fields.id to id,"),
        ({"predictions": {"fields": {"id": "absent"}}}, "set predictions.fields.id to id"),
        ({"horizon": "1h"}, "100% of the labels .* more than 1h from it; set horizon: 12h"),
        ({"labels": {"fields": {"label": "word"}}}, r"unknown_class.*Seen: ok \(.*chargeback \("),
        ({"labels": {"where": {"kind": "x"}}}, "all labels are filtered out"),
        (
            {"predictions": {"fields": {"id": "user"}}, "labels": {"fields": {"id": "user"}}},
            "ids are reused",
        ),
    ],
)
def test_it_says_why_events_do_not_join(settings, expected, check):
    result = check(**settings)
    assert result.code == 1
    assert any(re.search(expected, problem) for problem in result.problems), result.out


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        ("upper", "in case"),
        ("prefixed", 'in their prefix.*"txn-[a9]'),
        pytest.param("bare", "in punctuation", marks=pytest.mark.campaign),
    ],
)
def test_it_says_how_ids_differ_and_quotes_none(field, expected, check, topics):
    labels = [{"id": e[field], "label": e["label"], "at": e["at"]} for e in history()[1][-300:]]
    topics.send(name := topics.create(), labels)
    result = check(labels={"topic": name})
    assert result.code == 1
    assert re.match(f"the ids differ {expected}", result.problems[0]), result.out
    assert not [event for event in labels if event["id"] in result.out]


def test_counters_that_overlap_by_chance_are_doubted(check):
    result = check(predictions={"fields": {"id": "row"}}, labels={"fields": {"id": "row"}})
    assert "no more than by chance" in result.out
    assert "set predictions.fields.id to id and labels.fields.id to id" in result.problems[0]


def test_the_share_is_honest_when_only_part_can_be_read(check, slow_clock, monkeypatch):
    monkeypatch.setattr(topic, "_STRETCH_RECORDS", 50)
    monkeypatch.setattr(sample, "MOST_RECORDS", 3000)
    result = check("--seconds", "105")
    found = re.search(r"about (.*)% of labels join a prediction \((.*)% to (.*)%\)", result.out)
    estimate, low, high = map(float, found.groups())
    assert low < 80 < high
    assert estimate == pytest.approx(80, abs=10)
    assert re.search(r"spread over 4\d(\.\d)?% of the recent predictions", result.out)
    assert result.code == 0


@pytest.mark.campaign
def test_a_second_model_does_not_make_the_share_look_surer(check, topics, slow_clock, monkeypatch):
    predictions = history()[0][::2]  # So 40% of labels join, each with two models.
    for model, name in itertools.product("ab", [topics.create(2)]):
        producer = topics.producer(**AT_ONCE)
        produce(
            producer, name, [e | {"model": model} for e in predictions], partition=ord(model) % 2
        )
        flush(producer)
    monkeypatch.setattr(topic, "_STRETCH_RECORDS", 100)
    result = check("--seconds", "60", "--min-joined", "0", predictions={"topic": name})
    low, high = map(float, re.search(r"\((.*)% to (.*)%\)", result.out).groups())
    assert low < 40 < high


def test_a_customer_s_id_does_not_win_for_being_found_more_often(
    cli, broker, names, slow_clock, monkeypatch
):
    monkeypatch.setattr(topic, "_STRETCH_RECORDS", 50)
    monkeypatch.setattr(sample, "MOST_RECORDS", 1000)
    result = cli("init", *names, "--kafka", broker.address, "--task", "t", "--seconds", "40")
    task = read_yaml(result.folder / "recallwatch.yaml")["tasks"]["t"]
    assert "id" not in task["predictions"]["fields"] | task["labels"]["fields"], result.out


def test_labels_from_before_the_predictions_begin_are_not_held_against_them(check, topics):
    topics.send(name := topics.create(), history()[0][-1000:])
    result = check(predictions={"topic": name})
    assert " 80% of labels join" in result.out
    assert "5,000 more came too near the predictions' start" in result.out


def test_an_open_transaction_is_neither_read_nor_waited_for(check, topics):
    topics.send(name := topics.create(), history()[1][-200:])
    producer = topics.producer(**{"transactional.id": name})
    producer.init_transactions()
    producer.begin_transaction()
    produce(producer, name, [b"not committed"])
    flush(producer)
    result = check(labels={"topic": name})
    producer.abort_transaction()
    assert (result.code, "records, in JSON: 200 valid\n" in result.out) == (0, True), result.out


def test_it_changes_nothing_on_the_broker(check, cli, broker, topics, names):
    def state():
        groups = topics.admin.list_consumer_groups().result()
        listed = topics.admin.list_topics(timeout=10).topics
        return {group.group_id for group in groups.valid}, set(listed)

    before = state()
    assert check().code == cli("init", *names, "--kafka", broker.address).code == 0
    missing = check(labels={"topic": "never-made"})
    assert (missing.code, 'topic "never-made" does not exist' in missing.err) == (1, True)
    assert state() == before


def test_what_cannot_be_sampled_is_named(check, topics):
    assert "is empty" in check(labels={"topic": topics.create()}).problems[0]
    assert "kafka.cluster_id is other" in check(kafka={"cluster_id": "other"}).err


@pytest.mark.campaign
def test_a_broker_that_is_down_is_named(check):
    result = check(kafka={"bootstrap_servers": [f"127.0.0.1:{free_port()}"]})
    assert (result.code, "the connection was refused" in result.err) == (1, True)


def test_init_takes_the_horizon_from_the_delays_and_the_id_from_the_values(cli, broker, names):
    assert COUNT * STEP_MS > 7 * DAY_MS
    result = cli("init", *names, "--kafka", broker.address, "--task", "t")
    task = read_yaml(result.folder / "recallwatch.yaml")["tasks"]["t"]
    assert (task["horizon"], task["segments"]) == ("12h", ["region"])
    # `row` has more values in common than `id`, but pairs the wrong events.
    assert task["labels"]["fields"] == {"time": "at"}
    assert "GUESS" not in result.out
