import numpy as np
import pytest
from sklearn import metrics
from sklearn.isotonic import IsotonicRegression

from tests.support.engine import Engine
from tests.support.scored import binormal, evaluate, label, play, predict

HOURS_S = 7200


def estimated(engine):
    return evaluate(engine)["total"]["estimated"]


@pytest.mark.parametrize("classes", [[0, 1], [1, 0]])
def test_it_is_the_isotonic_calibration_applied_to_recent_scores(classes, tmp_path):
    rng, settings = np.random.default_rng(0), {"threshold": 0.3, "classes": classes}
    truth, chances = binormal(rng, 8000)
    scores = (chances**2).round(2)  # Not calibrated.
    engine = (
        play(Engine(tmp_path, **settings), truth, score=scores).wait(HOURS_S).reopen(**settings)
    )
    recent = rng.choice(scores[scores < 0.8], 3000)
    predict(engine, score=recent)
    expected, flagged = np.empty(3000), recent >= 0.3
    for side in (False, True):
        known = (scores >= 0.3) == side
        fitted = IsotonicRegression().fit(scores[known], truth[known])
        expected[flagged == side] = fitted.predict(recent[flagged == side])
    assert estimated(engine) == {
        "recall": pytest.approx(expected[flagged].sum() / expected.sum()),
        "precision": pytest.approx(expected[flagged].mean()),
        "specificity": pytest.approx((1 - expected)[~flagged].sum() / (1 - expected).sum()),
        "predictions": 3000,
    }


def test_it_follows_a_shift_among_many_classes():
    rng, names = np.random.default_rng(1), ["a", "b", "c", "d"]

    def cases(size, taste):
        chances = rng.dirichlet(taste, size)
        truth = (rng.random((size, 1)) > chances.cumsum(axis=1)).sum(axis=1)
        return np.take(names, truth), np.take(names, chances.argmax(axis=1)), chances**1.5

    engine = Engine(classes=names, predictions={"fields": {"scores": "p"}})
    truth, _, scores = cases(20_000, [0.4] * 4)
    before = evaluate(play(engine, truth, p=scores))["total"]
    truth, predicted, scores = cases(20_000, [1.5, 0.8, 0.4, 0.4])
    predict(engine.wait(HOURS_S), p=scores)
    realized = metrics.recall_score(truth, predicted, average=None)
    guesses = [estimated(engine)["classes"][name]["recall"] for name in names]
    assert guesses == pytest.approx(realized, abs=0.045)
    assert abs(before["classes"]["d"]["recall"] - realized[3]) > 0.25


def test_it_calibrates_only_on_predictions_whose_misses_are_in():
    rng, engine = np.random.default_rng(2), Engine(threshold=0.5)
    for size, is_old in ((3000, True), (9000, False)):
        truth, scores = binormal(rng, size)
        ids, is_missed = np.array(predict(engine, score=scores)), (truth == 1) & (scores < 0.5)
        label(engine, ids[~is_missed], truth[~is_missed])
        if is_old:
            label(engine.wait(HOURS_S), ids[is_missed], truth[is_missed]).wait(HOURS_S)
    total = evaluate(engine)["total"]
    assert total["recall"] == 1
    realized = metrics.recall_score(truth, scores >= 0.5)
    assert total["estimated"]["recall"] == pytest.approx(realized, abs=0.03)


@pytest.mark.parametrize("labelled", ["few", "flagged", "positives"])
def test_there_is_no_estimate_from_labels_that_cannot_calibrate(labelled):
    truth, scores = binormal(np.random.default_rng(3), 3000)
    kept = {"few": np.arange(3000) < 150, "flagged": scores >= 0.5, "positives": truth == 1}
    engine = Engine(threshold=0.5)
    ids = np.array(predict(engine, score=scores))
    assert estimated(label(engine, ids[kept[labelled]], truth[kept[labelled]])) is None
    assert estimated(label(engine, ids, truth))["predictions"] == 3000


def test_it_uses_what_the_prediction_says_beyond_the_score():
    truth, scores = binormal(np.random.default_rng(4), 3000)
    total = evaluate(play(Engine(), truth, prediction=scores >= 0.5, score=[0.5] * 3000))["total"]
    assert total["estimated"]["recall"] == pytest.approx(total["recall"])


def test_it_follows_a_new_threshold_before_any_label_comes():
    truth, scores = binormal(np.random.default_rng(5), 9000)
    engine = play(Engine(), truth, prediction=scores >= 0.8, score=scores).wait(HOURS_S)
    predict(engine, prediction=scores >= 0.2, score=scores)
    realized = metrics.precision_score(truth, scores >= 0.2)
    assert estimated(engine)["precision"] == pytest.approx(realized, abs=0.01)


def test_there_is_none_if_only_flagged_cases_have_a_score():
    truth, scores = binormal(np.random.default_rng(6), 3000)
    sent = np.where(scores >= 0.5, scores, None)
    model = evaluate(play(Engine(), truth, prediction=scores >= 0.5, score=sent))
    assert (model["total"]["estimated"], model["total"]["roc_auc"]) == (None, None)
    assert model["labels"]["warnings"][0]["warning"] == "odd_scores"


@pytest.mark.parametrize(
    "change",
    [{"positive": 0}, {"classes": [0, 1, 2]}, {"default_label": {"value": 0, "after": "1m"}}],
)
def test_nothing_is_drawn_from_scores_or_labels_under_other_rules(change, tmp_path):
    truth, scores = binormal(np.random.default_rng(7), 2000)
    engine = play(Engine(tmp_path), truth, prediction=scores >= 0.5, score=scores)
    waiting = predict(engine, prediction=scores >= 0.5, score=scores)
    engine = label(engine.reopen(**change), waiting, truth).wait(120)
    predict(engine, prediction=scores >= 0.5, score=scores)
    total = evaluate(engine)["total"]
    assert (total["pairs"], total["estimated"], total["roc_auc"]) == (4000, None, None)
