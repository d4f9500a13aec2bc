import random

import pytest
from scipy.stats import binom

from monitor.core.scores.matrices import chance_of_at_most
from tests.support.engine import Engine
from tests.support.examples import binary_matrix


def watching(metric="recall", below=0.8, **settings):
    return Engine(alerts=[{"metric": metric, "below": below, "window": "1h"}], **settings)


def positives(hits, trials):
    return binary_matrix(tp=hits, fn=trials - hits, fp=0, tn=0)


@pytest.mark.parametrize(
    ("hits", "trials", "fires"),
    [
        (3, 5, False),
        (0, 200, True),
        (0, 4, False),
        (0, 5, True),
        (780, 1000, False),
        (750, 1000, True),
    ],
)
def test_it_fires_on_evidence_and_not_on_the_reading(hits, trials, fires):
    assert watching().score(positives(hits, trials)).is_firing == fires


@pytest.mark.parametrize(
    ("metric", "value"),
    [("precision", 0.75), ("recall", 0.6), ("specificity", 0.9), ("f1", 2 / 3), ("accuracy", 0.8)],
)
def test_each_ratio_can_have_a_floor(metric, value):
    matrix = binary_matrix(tp=1200, fn=800, fp=400, tn=3600)
    assert watching(metric, value + 0.04).score(matrix).is_firing
    assert not watching(metric, value).score(matrix).is_firing


@pytest.mark.parametrize(
    ("names", "subject"),
    [
        ({}, "recall"),
        ({"model": "cards"}, "recall of cards"),
        ({"version": "7"}, "recall of version 7"),
    ],
)
def test_a_summary_names_only_what_the_events_name(names, subject):
    (notice,) = watching().score(positives(0, 9), **names).notices
    assert notice.summary.startswith(f"{subject} for class 1 is 0.000 in window 1h")


def test_each_class_of_a_multiclass_task_is_judged():
    engine = watching(classes=["a", "b", "c"]).score({("a", "a"): 50, ("b", "a"): 50})
    assert [key.class_name for key in engine.snapshot.mail.firing] == ["b"]


def test_silence_never_resolves_it_and_nor_does_a_trickle():
    engine = watching(horizon="1h").score(positives(0, 200))
    for _ in range(10):
        engine.wait(86_400)
    for _ in range(30):
        engine.score(positives(1, 1)).wait(1200)
    assert engine.transitions == ["firing"]
    assert engine.score(positives(50, 50)).transitions == ["firing", "recovered"]


def test_a_small_window_over_a_high_floor_resolves_by_staying_there():
    engine = watching(below=0.99).score(positives(0, 3))
    for _ in range(14):
        engine.wait(600).score(positives(5, 5))
    assert engine.transitions == ["firing", "recovered"]


def test_a_model_that_hovers_at_the_floor_does_not_flap():
    engine, rng, crossings, was_under = (
        watching().score(positives(0, 50)),
        random.Random(3),
        0,
        True,
    )
    for _ in range(600):
        engine.wait(120).score(positives(sum(rng.random() < 0.8 for _ in range(5)), 5))
        crossings += was_under != (engine.ratio("recall") < 0.8)
        was_under = engine.ratio("recall") < 0.8
    assert crossings > 30
    assert len(engine.transitions) <= 2


def test_a_rolled_back_version_stops_firing_once_its_window_is_empty():
    engine = watching().score(positives(0, 50), version="bad")
    for _ in range(7):
        assert engine.is_firing
        engine.wait(600).score(positives(9, 10), version="good")
    assert engine.transitions == ["firing", "replaced"]


def test_the_binomial_tail_matches_scipy():
    for hits, trials, rate in [(0, 1, 0.5), (3, 5, 0.8), (79_700, 100_000, 0.8), (1, 10**7, 1e-6)]:
        assert chance_of_at_most(hits, trials, rate) == pytest.approx(binom.cdf(hits, trials, rate))
