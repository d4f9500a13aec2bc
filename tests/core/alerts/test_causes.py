import numpy as np
import pytest

from monitor.notify.messages import details
from tests.support.engine import Engine
from tests.support.scored import evaluate, play, sigmoid

REGIONS = np.array(["north", "south", "east", "west"])
HEALTHY = {"mix": [0.4, 0.3, 0.2, 0.1], "skill": [3.4, 3.4, 3.4, 1.2], "shift": 0}
FAULTS = {
    "segment": {"skill": [3.4, 0.3, 3.4, 1.2]},
    "mix": {"mix": [0.2, 0.15, 0.1, 0.55]},
    "threshold": {"shift": -1.4},
    "ranking": {"skill": [2.0, 2.0, 2.0, 0.4]},
}


def run(engine, rng, steps, size, mix, skill, shift, **fields):
    for _ in range(steps):
        region, truth = rng.choice(4, size, p=mix), (rng.random(size) < 0.3).astype(int)
        scores = sigmoid(rng.normal(truth * np.take(skill, region)) - 1.7 + shift)
        play(
            engine,
            truth,
            score=scores,
            region=REGIONS[region],
            device=rng.choice(3, size),
            **fields,
        )
        engine.now_ms += 10_000
    return engine


def broken(kind, seed, engine=None, **fields):
    rng = np.random.default_rng(seed)
    engine = run(
        engine or Engine(threshold=0.5, segments=["device", "region"]), rng, 8, 800, **HEALTHY
    )
    assert not engine.is_firing
    while not engine.is_firing:
        run(engine, rng, 1, 60, **(HEALTHY | FAULTS[kind]), **fields)
    return engine, rng


@pytest.mark.parametrize("kind", FAULTS)
def test_a_planted_cause_is_named_when_the_alert_fires_and_later(kind):
    engine, rng = broken(kind, seed=0)
    assert engine.notices[0].cause.kind == kind
    assert engine.notices[0].cause.summary in details(engine.notices[0])
    (alert,) = evaluate(run(engine, rng, 3, 1000, **(HEALTHY | FAULTS[kind])))["alerts"]
    cause = alert["cause"]
    assert cause["kind"] == kind
    assert cause["within"] + cause["mix"] == pytest.approx(1)
    if planted := {"segment": "south", "mix": "west"}.get(kind):
        assert (cause["segment"]["field"], cause["segment"]["value"]) == ("region", planted)
    if kind == "threshold":
        assert cause["ranking"]["threshold"] == pytest.approx(sigmoid(-1.4), abs=0.03)


def test_a_new_version_is_compared_with_the_one_before(tmp_path):
    engine, _ = broken("threshold", 1, Engine(tmp_path, threshold=0.5), version="2")
    assert engine.notices[0].cause.kind == "threshold"
    (alert,) = evaluate(engine.reopen(threshold=0.5), series=("default", "2"))["alerts"]
    assert alert["cause"] == engine.notices[0].cause.model_dump()


@pytest.mark.campaign
@pytest.mark.parametrize("kind", FAULTS)
def test_planted_causes_are_nearly_always_named_at_once(kind, note):
    named = [broken(kind, seed)[0].notices[0].cause.kind for seed in range(100)]
    note(str({name: named.count(name) for name in set(named)}))
    assert named.count(kind) >= 90


def test_an_earlier_drop_is_no_part_of_before():
    engine, rng = broken("segment", 2)
    run(engine, rng, 3, 1000, **(HEALTHY | FAULTS["segment"]))
    run(engine, rng, 6, 1000, **HEALTHY)
    run(engine, rng, 1, 1000, **(HEALTHY | FAULTS["segment"]))
    assert engine.transitions == ["firing", "recovered", "firing"]
    assert engine.notices[-1].cause.segment.before > 0.92
