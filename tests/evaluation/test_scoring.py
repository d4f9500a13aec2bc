import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from tests.support.engine import Engine
from tests.support.scored import evaluate, play


def close(value):
    return None if np.isnan(value) else pytest.approx(value, abs=1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_scores_of_many_classes_agree_with_scikit_learn(seed):
    rng, size = np.random.default_rng(seed), 3 + 4 * (seed % 3)
    # The last class never occurs, and the one before it is never predicted.
    truth = rng.integers(size - 1, size=400)
    predicted = np.where(rng.random(400) < 0.6, truth, rng.integers(size, size=400))
    predicted[predicted == size - 2] = 0
    total = evaluate(play(Engine(classes=list(range(size))), truth, prediction=predicted))["total"]
    options = {"labels": range(size), "zero_division": np.nan}
    names = ("precision", "recall", "f1")
    for average in ("macro", "weighted"):
        scores = metrics.precision_recall_fscore_support(
            truth, predicted, average=average, **options
        )
        assert [total[average][name] for name in names] == [close(value) for value in scores[:3]]
    assert total["recall"] == total["macro"]["recall"]
    *ratios, support = metrics.precision_recall_fscore_support(truth, predicted, **options)
    tables = metrics.multilabel_confusion_matrix(truth, predicted, labels=range(size))
    for code, ((tn, fp), (fn, _)) in enumerate(tables):
        own = total["classes"][str(code)]
        assert [own[name] for name in names] == [close(values[code]) for values in ratios]
        assert (own["support"], own["specificity"]) == (support[code], close(tn / (tn + fp)))
        assert own["npv"] == (close(tn / (tn + fn)) if tn + fn else None)
    assert total["mcc"] == close(metrics.matthews_corrcoef(truth, predicted))
    with pytest.warns(UserWarning, match="not in y_true"):
        assert total["balanced_accuracy"] == close(
            metrics.balanced_accuracy_score(truth, predicted)
        )
    assert total["majority_accuracy"] == close(np.bincount(truth).max() / 400)


def test_a_binary_task_gives_the_positive_class_with_intervals_and_cost():
    engine = Engine(costs={"1": {"0": 50}, "false": {"true": 2}})
    total = evaluate(engine.score({(1, 1): 40, (1, 0): 10, (0, 1): 20, (0, 0): 930}))["total"]
    assert total["confusion"] == {"0": {"0": 930, "1": 20}, "1": {"0": 10, "1": 40}}
    assert total["cost"] == 10 * 50 + 20 * 2
    shares = {
        "precision": (40, 60),
        "recall": (40, 50),
        "specificity": (930, 950),
        "fpr": (20, 950),
        "npv": (930, 940),
        "prevalence": (50, 1000),
        "accuracy": (970, 1000),
        "majority_accuracy": (950, 1000),
    }
    assert total["intervals"].keys() == shares.keys()
    for name, (hits, trials) in shares.items():
        assert total[name] == close(hits / trials)
        interval = binomtest(hits, trials).proportion_ci(method="wilson")
        assert total["intervals"][name] == pytest.approx(list(interval))


def test_what_is_undefined_is_null():
    total = evaluate(Engine().score({(0, 0): 5}))["total"]
    undefined = ("precision", "recall", "f1", "mcc", "balanced_accuracy", "cost", "roc_auc")
    assert [total[name] for name in undefined] == [None] * len(undefined)
    assert (total["intervals"]["recall"], total["estimated"]) == (None, None)


def test_nothing_rests_on_default_labels_that_have_not_matured():
    engine = Engine(default_label={"value": 0, "after": "10m"}, costs={"1": {"0": 1}})
    model = evaluate(play(engine, [1, 1, 0], prediction=[1, 0, 0], score=[0.9, 0.2, 0.1]))
    defined = {name for name, value in model["total"].items() if isinstance(value, float)}
    assert (defined, model["thresholds"]) == ({"recall"}, None)
    assert set(model["total"]["macro"].values()) == {None}


def test_segments_and_buckets_each_add_up_to_the_window():
    engine = Engine(segments=["region"]).score({(1, 1): 3, (1, 0): 1}, region="eu").wait(180)
    model = evaluate(engine.score({(1, 0): 2}, region="us"))
    recalls = {value: scores["recall"] for value, scores in model["segments"]["region"].items()}
    assert recalls == {"eu": 0.75, "us": 0}
    assert [chunk["recall"] for chunk in model["chunks"][-5:]] == [None, 0.75, None, None, 0]
    assert model["chunks"][-1]["start"] == "2027-01-16T00:03:00.000Z"
