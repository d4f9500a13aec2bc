import random

from tests.support.engine import Engine
from tests.support.examples import binary_matrix, events_for
from tests.support.traffic import DAY_S, HOUR_S

FEW = binary_matrix(tp=50, fn=0, fp=0, tn=50)


def changes(engine):
    return [(notice.alert.alert, notice.reason or "firing") for notice in engine.notices]


def steady(engine, minutes, labels=True, prefix=""):
    for _ in range(minutes):
        predictions, truth = events_for(FEW, f"{engine.now_ms}-")
        engine.send("predictions", predictions)
        if labels:
            engine.send("labels", [event | {"id": prefix + event["id"]} for event in truth])
        engine.wait(60)
    return engine


def test_a_steady_label_feed_is_missed_within_minutes_and_silence_resolves_nothing():
    engine = steady(steady(Engine(), 30), 4, labels=False)
    assert changes(engine) == []
    assert changes(steady(engine, 1, labels=False)) == [("labels_stalled", "firing")]
    assert engine.notices[0].summary == "no valid labels for 6m; they usually pause for 60s at most"
    assert len(steady(engine.label("stray", 1), 60, labels=False).notices) == 1
    assert changes(steady(engine, 1))[1:] == [("labels_stalled", "recovered")]
    # One outage does not become the rhythm.
    assert changes(steady(engine, 6, labels=False))[2:] == [("labels_stalled", "firing")]


def test_a_nightly_feed_is_missed_only_after_some_nights():
    engine = Engine().wait(2 * HOUR_S)
    for _ in range(6):
        steady(engine, 10)
        for _ in range(24):
            engine.wait(HOUR_S - 25)
    assert changes(engine.wait(1.5 * DAY_S)) == []
    assert [name for name, _ in changes(engine.wait(DAY_S))] == [
        "labels_stalled",
        "predictions_stopped",
    ]


def test_a_sparse_random_feed_pages_nobody():
    engine, rng = Engine(), random.Random(0)
    for number in range(600):
        engine.wait(rng.expovariate(1 / 1200)).predict(number, 1).label(number, 1)
    assert changes(engine) == []


def test_labels_that_are_all_invalid_count_as_stalled():
    engine = steady(Engine(), 30)
    for _ in range(6):
        steady(engine, 1, labels=False).label("x", "garbage")
    assert changes(engine) == [("labels_stalled", "firing")]


def test_a_feed_that_never_starts_is_missed_after_a_horizon():
    engine = steady(Engine(horizon="20m"), 20, labels=False)
    assert changes(engine) == []
    assert changes(steady(engine, 1, labels=False)) == [("labels_stalled", "firing")]


def test_the_daemons_own_downtime_is_not_an_http_senders_silence(tmp_path):
    engine = steady(Engine(tmp_path / "task"), 30)
    engine.now_ms += HOUR_S * 1000
    assert changes(steady(engine.reopen(), 2)) == []


def test_labels_that_stop_matching():
    engine = steady(steady(Engine(), 30), 4, prefix="new-format-")
    assert changes(engine) == []
    assert changes(steady(engine, 2, prefix="new-format-")) == [("labels_unmatched", "firing")]
    assert (
        engine.notices[0].summary
        == "0% of the last 500 labels matched a prediction; usually 100% do"
    )
    assert changes(steady(engine, 1))[1:] == [("labels_unmatched", "recovered")]


def test_labels_that_never_matched_are_reported_after_a_horizon():
    engine = steady(Engine(horizon="20m"), 20, prefix="other-")
    assert changes(engine) == []
    assert changes(steady(engine, 5, prefix="other-")) == [("labels_unmatched", "firing")]


def test_labels_that_come_first_or_mostly_have_no_prediction_are_normal():
    first, mostly_unscored, rng = Engine(), Engine(), random.Random(0)
    for hour in range(48):
        predictions, labels = events_for(FEW, f"{hour}-")
        first.send("labels", labels).wait(1800).send("predictions", predictions).wait(1800)
        scored = [event for event in predictions if rng.random() < 0.05]
        mostly_unscored.send("predictions", scored).send("labels", labels).wait(3600)
    assert changes(first) == changes(mostly_unscored) == []
