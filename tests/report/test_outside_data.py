import csv
import statistics

import pytest

from tests.support.outside import DATA


def outside(name):
    if not (DATA / name).exists():
        pytest.skip(f"{name} is not distributed with the project; set OUTSIDE_DATA to its folder")
    return DATA / name


def later_half_error(pairs):
    """Between the mean estimate and the mean realized recall."""
    return abs(statistics.mean(a["recall"] - b["recall"] for a, b in pairs[len(pairs) // 2 :]))


def test_car_loans_match_the_published_figures(report):
    result = report(outside("car_loan.csv.gz"), "--chunk=5000")
    (model,) = result["models"]
    published = csv.DictReader(outside("car_loan.published.csv").read_text().splitlines())
    for chunk, figures in zip(model["chunks"], published, strict=True):
        for name in ("precision", "recall", "specificity", "f1", "accuracy", "roc_auc"):
            tolerance = 0.002 if name == "roc_auc" else 1e-6
            assert chunk[name] == pytest.approx(float(figures[name]), abs=tolerance)
    assert later_half_error([(chunk["estimated"], chunk) for chunk in model["chunks"]]) < 0.015
    (alert,) = result["alerts"] + model["alerts"]
    assert alert["alert"] == "recall_drop"
    assert 75_000 < alert["pairs"] < 85_000


def test_soccer_recall_is_estimated_for_each_class(report):
    (model,) = report(outside("soccer_538.csv.gz"), "--chunk=4049")["models"]
    figures = [model["total"][name] for name in ("accuracy", "recall", "f1")]
    assert figures == pytest.approx([0.505773, 0.425300, 0.367810], abs=1e-6)
    later = model["chunks"][1:]
    assert later_half_error([(chunk["estimated"], chunk) for chunk in later]) < 0.015
    for name in ("home", "draw", "away"):
        pairs = [(chunk["estimated"]["classes"][name], chunk["classes"][name]) for chunk in later]
        assert later_half_error(pairs) < 0.015
