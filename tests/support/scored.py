"""A simulated model with scores, and its evaluation through the engine."""

import itertools

import numpy as np

from monitor.evaluation.live import describe_window
from monitor.evaluation.model import Question

_IDS = itertools.count()


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


def binormal(rng, size, prevalence=0.3, separation=2.5):
    """True classes, and scores that are calibrated probabilities."""
    truth = (rng.random(size) < prevalence).astype(int)
    evidence = rng.normal(truth * separation)
    odds = np.log(prevalence / (1 - prevalence))
    return truth, sigmoid(separation * evidence - separation**2 / 2 + odds)


def predict(engine, ids=None, **columns):
    """Sends one prediction for each row of the columns, and returns their ids."""
    size = max(len(column) for column in columns.values() if not isinstance(column, str))
    ids = list(itertools.islice(_IDS, size)) if ids is None else ids
    columns = {
        k: [v] * size if isinstance(v, str) else np.asarray(v).tolist() for k, v in columns.items()
    }
    rows = zip(ids, *columns.values(), strict=True)
    engine.send("predictions", [dict(zip(["id", *columns], row, strict=True)) for row in rows])
    return ids


def label(engine, ids, truth):
    pairs = zip(np.asarray(ids).tolist(), np.asarray(truth).tolist(), strict=True)
    return engine.send("labels", [{"id": id, "label": value} for id, value in pairs])


def play(engine, truth, **columns):
    return label(engine, predict(engine, **columns), truth)


def evaluate(engine, window="1h", series=("default", "default"), **question):
    view = engine.snapshot.windows[window]
    (code,) = (code for code, known in view.series.items() if known == series)
    return describe_window(engine.snapshot, view, code, Question(**question))
