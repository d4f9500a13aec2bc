import numpy as np
import pytest
from scipy.special import logit
from sklearn import metrics

from monitor.core.scores.codes import decode_scores, encode_scores
from tests.support.engine import Engine
from tests.support.scored import binormal, evaluate, label, play, predict, sigmoid

SHAPES = {
    "probabilities": lambda p: p,
    "two decimals": lambda p: p.round(2),
    "crowded near 0": lambda p: sigmoid(logit(p) / 3 - 25),
    "crowded near 1": lambda p: sigmoid(logit(p) / 3 + 22),
    "crowded near a half": lambda p: sigmoid(logit(p) / 500),
    "crowded, with strays": lambda p: np.where(np.arange(len(p)) % 50, 0.5 + logit(p) / 900, p),
    "logits": logit,
    "credit scores": lambda p: 650 + 12 * logit(p),
    "far from zero": lambda p: -50_000 + logit(p),
}


def scored(shape="probabilities", size=12_000, prevalence=0.3, **settings):
    truth, chances = binormal(np.random.default_rng(1), size, prevalence, separation=1.5)
    scores, engine = SHAPES[shape](chances), Engine(**settings)
    for part in np.array_split(np.arange(size), [300, 900, 5000]):  # The bins widen on the way.
        play(engine, truth[part], prediction=chances[part] >= 0.5, score=scores[part]).wait(60)
    return engine, truth, scores


def test_codes_sort_as_scores_do_and_give_round_decimals_back():
    rng = np.random.default_rng(0)
    scores = np.sort(
        [*rng.normal(size=9999) * 10.0 ** rng.integers(-50, 25, 9999), *rng.random(999)]
    )
    codes = encode_scores(scores).astype(int)
    assert (np.diff(codes) >= 0).all()
    assert 0 < codes[0] < codes[-1] < 2**27
    decimals = [-850, -1, -0.65, 0, 1e-9, 0.07, 0.5, 0.65, 0.9999, 1, 1.5, 720]
    assert decode_scores(encode_scores(np.array(decimals)).astype(int)).tolist() == decimals


@pytest.mark.parametrize("shape", SHAPES)
def test_the_areas_are_close_to_exact_however_the_scores_lie(shape):
    engine, truth, scores = scored(shape)
    total = evaluate(engine)["total"]
    assert total["roc_auc"] == pytest.approx(metrics.roc_auc_score(truth, scores), abs=0.0005)
    exact = metrics.average_precision_score(truth, scores)
    assert total["average_precision"] == pytest.approx(exact, abs=0.012)
    assert (total["calibration_error"] is None) == (scores.min() < 0 or scores.max() > 1)


def test_each_point_of_the_curve_is_the_matrix_at_its_threshold():
    engine, truth, scores = scored()
    thresholds = evaluate(engine, threshold=0.27)["thresholds"]
    curve, chosen = thresholds["curve"], thresholds["chosen"]
    assert 100 < len(curve["threshold"]) < 410
    for index, threshold in enumerate(curve["threshold"]):
        # A score is kept to six digits, so one in a few thousand rounds across an edge.
        assert abs(curve["tp"][index] - ((scores >= threshold) & (truth == 1)).sum()) <= 1
        assert abs(curve["fp"][index] - ((scores >= threshold) & (truth == 0)).sum()) <= 1
    assert (curve["recall"][0], curve["recall"][-1], curve["precision"][-1]) == (1, 0, None)
    assert thresholds["current"]["threshold"] == 0.5
    cells = [chosen[name] for name in ("tn", "fp", "fn", "tp")]
    assert cells == metrics.confusion_matrix(truth, scores >= 0.27).ravel().tolist()


def test_it_finds_the_thresholds_for_a_recall_and_for_the_least_cost():
    engine, truth, scores = scored("two decimals", costs={"1": {"0": 9}, "0": {"1": 1}})
    model = evaluate(engine, target_recall=0.9)
    precisions, recalls, edges = metrics.precision_recall_curve(truth, scores)
    best, found = np.flatnonzero(recalls >= 0.9)[-1], model["thresholds"]["target_recall"]
    assert (found["threshold"], found["precision"]) == (edges[best], precisions[best])
    assert found["precision_change"] == precisions[best] - model["total"]["precision"] < 0
    costs = [np.where(truth, 9 * (scores < edge), scores >= edge).sum() for edge in edges]
    cheapest = model["thresholds"]["least_cost"]
    assert (cheapest["threshold"], cheapest["cost"]) == (edges[np.argmin(costs)], min(costs))


def test_calibration_error_is_the_mean_gap_over_ten_ranges():
    truth, chances = binormal(np.random.default_rng(2), 8000)
    scores = chances**3
    engine = play(Engine(threshold=0.5), truth, score=scores)
    ranges = np.minimum((scores * 10).astype(int), 9)
    exact = sum(abs((scores - truth)[ranges == n].sum()) for n in range(10)) / len(truth)
    assert evaluate(engine)["total"]["calibration_error"] == pytest.approx(exact, abs=0.0005)


def test_a_correction_leaves_no_trace_though_the_bins_have_widened(tmp_path):
    rng, engine = np.random.default_rng(3), Engine(tmp_path, threshold=0.5)
    early = predict(engine, score=rng.random(50))
    label(engine, early, np.ones(50, int))
    truth, scores = binormal(rng, 6000)
    engine = play(engine.wait(1), truth, score=scores).reopen(threshold=0.5)
    engine.send("labels", [{"id": id, "deleted": True} for id in early])
    clean = play(Engine(threshold=0.5), truth, score=scores)
    assert evaluate(engine)["thresholds"] == evaluate(clean)["thresholds"]
    assert evaluate(engine.wait(3700), "1h")["thresholds"] is None


def test_scores_that_later_bunch_into_a_few_bins_give_no_curve():
    engine, truth, scores = scored(size=6000)
    play(engine.wait(3700), truth, prediction=scores >= 0.5, score=0.3 + (scores - 0.5) / 100)
    model = evaluate(engine)
    assert (model["total"]["roc_auc"], model["thresholds"]) == (None, None)
