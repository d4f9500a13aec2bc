"""A report's chunks as a careful user would compute them with pandas and scikit-learn.

It reads with pandas' fastest engine, and takes every ratio from one matrix for each chunk. It does
not join, estimate or judge alerts. With `least`, it leaves out the total, average precision and
calibration too.
"""

import json
import sys

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, confusion_matrix, roc_auc_score


def scores_of(rows, is_whole):
    actual, predicted, scores = (rows[name].to_numpy() for name in ("label", "prediction", "score"))
    tn, fp, fn, tp = confusion_matrix(actual, predicted, labels=[0, 1]).ravel().tolist()
    found = {
        "start": rows["time"].iloc[0].isoformat(),
        "precision": tp / (tp + fp),
        "recall": tp / (tp + fn),
        "specificity": tn / (tn + fp),
        "f1": 2 * tp / (2 * tp + fp + fn),
        "accuracy": (tp + tn) / len(rows),
        "roc_auc": roc_auc_score(actual, scores),
    }
    if is_whole:
        found["average_precision"] = average_precision_score(actual, scores)
        gaps = np.bincount((scores * 10).astype(int).clip(0, 9), actual - scores)
        found["calibration_error"] = abs(gaps).sum() / len(rows)
    return found


path, size, is_whole = sys.argv[1], int(sys.argv[2]), sys.argv[3] == "all"
frame = pd.read_csv(path, engine="pyarrow", usecols=["time", "prediction", "score", "label"])
if not frame["time"].is_monotonic_increasing:
    frame = frame.sort_values("time", kind="stable")
if is_whole:
    scores_of(frame, is_whole)
starts = range(0, len(frame), size)
print(json.dumps([scores_of(frame.iloc[start : start + size], is_whole) for start in starts]))
