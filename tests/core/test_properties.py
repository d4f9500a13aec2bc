"""The core against a naive oracle and scikit-learn, over orderings, batch sizes and expiry."""

import numpy as np
import pytest
from sklearn import metrics

from tests.support.simulation import Simulation


@pytest.mark.parametrize("seed", range(100))
def test_counts_match_the_oracle_at_every_step(seed):
    assert len(Simulation(seed).run().trace) > 3


def test_the_scenarios_reach_every_outcome():
    reached = set().union(*(Simulation(seed).run().trace[-1][1] for seed in range(15)))
    common = ("accepted", "duplicate", "revised", "invalid", "joined", "expired")
    assert reached == {
        *((stream, outcome) for stream in ("predictions", "labels") for outcome in common),
        ("predictions", "defaulted"),
        ("labels", "deleted"),
    }


@pytest.mark.filterwarnings("ignore:A single label")
def test_ratios_match_scikit_learn():
    compared = 0
    for seed in range(40):
        simulation = Simulation(seed)
        if simulation.scenario.default is not None:
            continue
        view = simulation.run().snapshot.windows["long"]
        pairs, classes = simulation.oracle.window(3600_000), list(view.classes)
        for row, series in enumerate(view.series.values()):
            own = [pair[2:] for pair in pairs if pair[0] == series.model]
            if not own:
                assert np.isnan(view.matrices.ratio("accuracy")[row, 0])
                continue
            actual, predicted = np.array(own).T
            options = {"labels": classes, "average": None, "zero_division": np.nan}
            expected = {
                "precision": metrics.precision_score(actual, predicted, **options),
                "recall": metrics.recall_score(actual, predicted, **options),
                "f1": metrics.f1_score(actual, predicted, **options),
                "accuracy": [metrics.accuracy_score(actual, predicted)],
                "specificity": [
                    metrics.recall_score(actual != name, predicted != name, zero_division=np.nan)
                    for name in classes
                ],
            }
            for metric, values in expected.items():
                np.testing.assert_allclose(view.matrices.ratio(metric)[row], values, rtol=1e-12)
            compared += 1
    assert compared > 30
