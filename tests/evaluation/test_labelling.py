import numpy as np
import pytest

from tests.support.engine import Engine
from tests.support.scored import binormal, evaluate, label, play, predict

TRUTH, SCORES = binormal(np.random.default_rng(0), 4000)
FLAGGED = SCORES >= 0.5
QUARTER = np.arange(4000) % 4 == 0


def labels_of(engine):
    return evaluate(engine, "1d")["labels"]


def warned(engine):
    return [found["warning"] for found in labels_of(engine)["warnings"]]


@pytest.mark.parametrize(
    ("kept", "warnings"),
    [
        (TRUTH >= 0, []),
        (QUARTER, []),
        (FLAGGED, ["only_flagged"]),
        (TRUTH == 1, ["only_positives"]),
        ((TRUTH == 1) & FLAGGED, ["only_positives", "only_flagged"]),
        ((TRUTH == 0) | QUARTER, ["uneven_coverage"]),
    ],
)
def test_it_says_which_cases_go_without_labels(kept, warnings):
    engine = Engine(threshold=0.5)
    label(engine, np.array(predict(engine, score=SCORES))[kept], TRUTH[kept])
    assert warned(engine) == warnings
    assert labels_of(engine)["coverage"]["1"] == {
        "predictions": FLAGGED.sum(),
        "labelled": kept[FLAGGED].sum(),
        "share": kept[FLAGGED].mean(),
    }


def test_it_times_each_cell_and_says_when_misses_come_later():
    engine, is_missed = Engine(threshold=0.5), (TRUTH == 1) & ~FLAGGED
    ids = np.array(predict(engine, score=SCORES))
    label(engine.wait(60), ids[~is_missed], TRUTH[~is_missed])
    label(engine.wait(7140), ids[is_missed], TRUTH[is_missed])
    medians = {(d["actual"], d["predicted"]): d["median"] for d in labels_of(engine)["delays"]}
    expected = dict.fromkeys([("0", "0"), ("0", "1"), ("1", "1")], 60) | {("1", "0"): 7200}
    assert medians == pytest.approx(expected, rel=0.045)
    assert warned(engine) == ["late_misses"]


def test_coverage_leaves_out_predictions_that_are_too_young_for_a_label():
    engine = Engine(threshold=0.5, horizon="5h")
    ids = predict(engine, score=SCORES)
    predict(label(engine.wait(3 * 3600), ids, TRUTH), score=SCORES)
    assert [cell["share"] for cell in labels_of(engine)["coverage"].values()] == [1, 1]


def test_confidence_is_not_mistaken_for_the_positive_class_score():
    engine = play(Engine(), TRUTH, prediction=FLAGGED, score=np.maximum(SCORES, 1 - SCORES))
    model = evaluate(engine)
    assert warned(engine) == ["odd_scores"]
    assert (model["thresholds"], model["total"]["roc_auc"], model["total"]["estimated"]) == (
        None,
    ) * 3
