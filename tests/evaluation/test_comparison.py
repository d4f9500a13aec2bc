import random
from collections import Counter

import numpy as np
import pytest
from scipy.stats import binomtest

from tests.support.engine import Engine
from tests.support.scored import evaluate, label, predict


def test_two_versions_are_compared_on_the_ids_that_both_scored():
    rng, engine = np.random.default_rng(0), Engine()
    truth = rng.integers(2, size=1000)
    old, new = (np.where(rng.random(1000) < right, truth, 1 - truth) for right in (0.8, 0.9))
    ids = predict(engine, prediction=old, version="old")
    predict(engine, ids[:300], prediction=new[:300], version="new")
    predict(label(engine, ids, truth), ids[300:600], prediction=new[300:600], version="new")
    (found,) = evaluate(engine, series=("default", "new"))["comparisons"]
    assert (found["version"], found["pairs"]) == ("old", 600)
    truth, old, new = truth[:600], old[:600], new[:600]
    for test, cases in zip(found["tests"], (truth == 1, truth == 0, truth >= 0), strict=True):
        own, other = (new == truth)[cases], (old == truth)[cases]
        wins, losses = (own & ~other).sum(), (other & ~own).sum()
        assert [test[k] for k in ("own", "other", "only_own")] == [own.mean(), other.mean(), wins]
        assert test["p_value"] == pytest.approx(binomtest(wins, wins + losses).pvalue)
    assert found["tests"][-1]["better"] == "own"


@pytest.mark.parametrize("seed", range(5))
def test_comparisons_follow_corrections_in_any_order(seed):
    rng, engine, truth, answers = random.Random(seed), Engine(), {}, {}
    for _ in range(120):
        id, model, value = rng.randrange(12), rng.choice("abc"), rng.randrange(2)
        engine.now_ms += 1000
        if (action := rng.random()) < 0.6:
            answers[id, model] = value
            engine.predict(id, value, model=model)
        elif action < 0.9:
            truth[id] = value
            engine.label(id, value)
        else:
            truth.pop(id, None)
            engine.label(id, None, deleted=True)
    found = {c["model"]: c for c in evaluate(engine, series=("a", "default"))["comparisons"]}
    for other in "bc":
        shared = [id for id in truth if {(id, "a"), (id, other)} <= answers.keys()]
        tally = Counter(
            (answers[i, "a"] == truth[i], answers[i, other] == truth[i]) for i in shared
        )
        accuracy = found[other]["tests"][-1]
        assert found[other]["pairs"] == len(shared)
        assert (accuracy["only_own"], accuracy["only_other"]) == (tally[1, 0], tally[0, 1])


def test_only_the_first_eight_predictions_of_an_id_are_compared():
    engine = Engine()
    for model in range(10):
        engine.predict(1, 1, model=str(model))
    engine.label(1, 1).wait(1).label(1, 0)
    rivals = [len(evaluate(engine, series=(str(m), "default"))["comparisons"]) for m in range(10)]
    assert rivals == [7] * 8 + [0] * 2
