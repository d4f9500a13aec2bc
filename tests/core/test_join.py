"""The rules of the join, one to a test."""

import math

from tests.support.engine import START_MS, Engine, cells_of
from tests.support.examples import binary_matrix

HIT, MISS, FALSE_ALARM = ("1", "1"), ("1", "0"), ("0", "1")
SILENCE = {"horizon": "1h", "default_label": {"value": 0, "after": "10m"}}


def test_either_side_may_come_first_up_to_exactly_the_horizon():
    engine = Engine(horizon="10s").predict("a", 1).label("b", 1).predict("c", 1).label("d", 1)
    engine.wait(10).label("a", 1).predict("b", 1)
    engine.wait(0.001).label("c", 1).predict("d", 1)
    assert engine.matrix() == {HIT: 2}
    assert engine.outcomes("labels") == {"accepted": 4, "joined": 2, "expired": 1}


def test_one_label_scores_every_model_before_it_and_after_it():
    engine = Engine().predict(7, 1, model="old").label("7", 1).predict(7.0, 0, model="new")
    assert cells_of(engine.snapshot, "1h") == {("old", None, *HIT): 1, ("new", None, *MISS): 1}


def test_a_repeat_changes_nothing_even_a_horizon_after_the_original():
    #   0s predict    8s label    15s predict again
    engine = Engine(horizon="10s").predict(1, 1).wait(8).label(1, 1).wait(7).predict(1, 1)
    assert engine.matrix() == {HIT: 1}
    assert engine.outcomes("predictions")["duplicate"] == 1


def test_the_latest_time_wins_whatever_the_order_of_arrival():
    engine = Engine().predict(1, 1).label(1, 0, time="2027-01-02").label(1, 1, time="2027-01-01")
    assert engine.matrix() == {FALSE_ALARM: 1}


def test_a_correction_stays_in_the_bucket_where_the_pair_was_first_counted():
    #   0m pair    4m correction    6m
    #              |-------- 5m window --------|  holds the correction, but not the pair
    engine = Engine().predict(1, 1).label(1, 1).wait(240).label(1, 0)
    assert engine.matrix("5m") == {FALSE_ALARM: 1}
    assert engine.wait(120).label(1, 1).matrix("5m") == {}
    assert engine.matrix("1h") == {HIT: 1}


def test_a_deleted_label_retracts_all_its_pairs():
    engine = Engine().predict(1, 1, model="a").predict(1, 0, model="b").label(1, 1)
    assert engine.label(1, None, deleted=True).matrix() == {}


def test_a_payload_time_moves_neither_the_clock_nor_the_pair():
    engine = Engine().predict(1, 1, time="2099-01-01").label(1, 1, time="2001-01-01")
    assert (engine.snapshot.clock_ms, engine.matrix("5m")) == (START_MS, {HIT: 1})


def test_silence_becomes_a_label_and_a_real_one_overrides_it():
    engine = Engine(**SILENCE).predict(1, 1).wait(599)
    assert engine.matrix() == {}
    assert engine.wait(1).matrix() == {FALSE_ALARM: 1}
    assert engine.wait(60).label(1, 1).matrix() == {HIT: 1}
    assert engine.label(1, None, deleted=True).matrix() == {FALSE_ALARM: 1}


def test_ratios_that_need_defaults_are_undefined_until_those_fill_the_window():
    engine = Engine(**SILENCE)
    for minute in range(17):
        engine.predict(f"fraud{minute}", 1).label(f"fraud{minute}", 1).predict(minute, 1)
        assert engine.ratio("recall", "5m") == 1
        for metric in ("precision", "specificity", "f1", "accuracy"):
            assert math.isnan(engine.ratio(metric, "5m")) == (minute < 15), (metric, minute)
        engine.wait(60)
    assert engine.ratio("precision", "5m") < 0.6
    engine.predict("x", 1, version="2").label("x", 1)
    assert math.isnan(engine.ratio("precision", "5m", row=1))


def test_a_prediction_clock_window_shows_a_cohort_once_the_delay_has_passed():
    #   0m predict    7m label    |-- 10m to 15m: on show --|
    window = {"name": "mature", "span": "5m", "clock": "prediction", "delay": "10m"}
    engine = Engine(windows=[window]).predict(1, 1).wait(420).label(1, 1)
    assert [engine.wait(s).matrix("mature") for s in (179, 7, 290, 10)] == [
        {},
        {HIT: 1},
        {HIT: 1},
        {},
    ]


def test_undefined_is_not_zero():
    engine = Engine().score(binary_matrix(tp=0, fn=3, fp=0, tn=0))
    assert engine.ratio("recall") == engine.ratio("f1") == 0
    assert math.isnan(engine.ratio("precision"))
    assert math.isnan(engine.ratio("specificity"))


def test_many_ids_grow_the_table_and_expiry_frees_it_for_reuse():
    engine, matrix = Engine(horizon="1m"), binary_matrix(tp=70_000, fn=3, fp=2, tn=1)
    assert engine.score(matrix).matrix("5m") == matrix
    memory_bytes = engine.snapshot.memory_bytes
    assert engine.wait(400).snapshot.ids_held == 0
    assert engine.score(matrix).matrix("5m") == matrix
    assert engine.snapshot.memory_bytes <= memory_bytes * 1.1


def test_a_deletion_with_no_time_takes_the_label_that_it_finds_and_no_other():
    engine = Engine().predict(1, 1).label(1, 1, time="2020-01-01").label(1, None, deleted=True)
    assert engine.label(1, 1, time="2020-01-01").matrix() == {}
    assert engine.label(1, 0, time="2020-01-02").matrix() == {FALSE_ALARM: 1}
    assert engine.label(1, 1, time="2099-01-01").label(1, None, deleted=True).matrix() == {}


def test_a_repeated_label_joins_a_prediction_that_the_original_was_too_old_for():
    engine = Engine(horizon="10s").label(1, 1).wait(8).predict(1, 1, model="a")
    assert engine.wait(4).predict(1, 1, model="b").matrix() == {HIT: 1}
    assert engine.label(1, 1).matrix() == {HIT: 2}


def test_a_late_prediction_is_not_shown_as_mature_before_its_default_is_in():
    window = {"name": "mature", "span": "5m", "clock": "prediction", "delay": "10m"}
    engine = Engine(windows=[window], **SILENCE).wait(3600)
    made_ms = engine.now_ms - 240_000
    engine.predict(1, 1, time=made_ms).predict(2, 1, time=made_ms).label(1, 1)
    seen = [engine.wait(60).matrix("mature") for _ in range(20)]
    assert [m for m in seen if m] == [{HIT: 1, FALSE_ALARM: 1}] * 5
