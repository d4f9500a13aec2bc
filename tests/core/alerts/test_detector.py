"""One detector on coin flips. `make bench` measures its rates; these hold it to the broad facts."""

import numpy as np
import pytest

from monitor.core.alerts.detector import Detector
from tests.support.flips import Flips, wandering


def misses(seed, count, recall):
    return np.random.default_rng(seed).random(count) > recall


def settled(seed, given=None):
    flips = Flips(given)
    assert list(flips.pages(misses(seed, 20_000, 0.9), every=250)) == []
    return flips


def test_young_baselines_are_not_trusted_more_than_they_deserve():
    # Some of these start with a lucky thousand.
    assert sum(len(list(Flips().pages(misses(seed, 5000, 0.9), 20))) for seed in range(60)) == 0


@pytest.mark.parametrize(("recall", "within"), [(0.85, 1300), (0.7, 110), (0.0, 12)])
@pytest.mark.parametrize("given", [None, 0.9])
def test_a_drop_fires_soon(recall, within, given):
    delays = [
        next(settled(seed, given).pages(misses(100 + seed, 9000, recall))) for seed in range(9)
    ]
    assert np.median(delays) <= within


def test_a_given_baseline_needs_no_history():
    assert next(Flips(0.9).pages(misses(0, 100, 0.5))) < 60
    assert list(Flips().pages(misses(0, 5000, 0.5), 50)) == []


@pytest.mark.parametrize("recall", [0.87, 0.7])
def test_a_lasting_drop_is_never_absorbed_and_never_flaps(recall):
    flips = settled(1)
    assert len(list(flips.pages(misses(2, 600_000, recall), every=200))) == 1
    assert flips.detector.is_firing
    assert flips.detector.stretch.baseline == pytest.approx(0.9, abs=0.006)


@pytest.mark.parametrize("length", [20_000, 500_000])
def test_a_slow_decline_is_not_absorbed(length):
    flips, recalls = settled(3), np.linspace(0.9, 0.7, length)
    assert recalls[next(flips.pages(misses(4, length, recalls), every=100))] > 0.84


def test_an_incident_leaves_the_baseline_as_it_was_and_the_next_is_caught():
    flips = settled(5)
    for seed in range(4):
        assert len(list(flips.pages(misses(10 + seed, 2000, 0.6), 20))) == 1
        assert list(flips.pages(misses(20 + seed, 20_000, 0.9), 20)) == []
        assert not flips.detector.is_firing
    assert flips.detector.baseline(2**62) == pytest.approx(0.9, abs=0.004)


def test_wander_is_learned_and_a_real_drop_still_fires():
    rng, flips = np.random.default_rng(0), Flips()
    recalls = 0.9 + wandering(rng, 500_000, memory=1000, spread=0.025)
    pages = list(flips.pages(misses(1, len(recalls), recalls), every=100))
    assert [n for n in pages if n > 50_000] == []
    # It is wander that coin flips would not explain: blocks of 1,000 go five deviations under.
    assert recalls.reshape(-1, 1000).mean(axis=1).min() < 0.9 - 5 * 0.0095
    assert next(flips.pages(misses(2, 5000, 0.65), every=20)) < 1000


def test_a_saved_detector_carries_on_as_it_would_have():
    flips, copy = settled(6), Flips()
    copy.detector, copy.seen = Detector(saved=flips.detector.save()), flips.seen
    later = np.append(misses(7, 3000, 0.8), misses(8, 3000, 0.9))
    assert list(flips.pages(later)) == list(copy.pages(later)) != []
    assert flips.detector.save().tobytes() == copy.detector.save().tobytes()
