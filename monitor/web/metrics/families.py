"""The catalogue of metrics. A name that ends in `_total` is a counter; the rest are gauges."""

from typing import NamedTuple


class Family(NamedTuple):
    labels: tuple[str, ...]
    help: str


_TASK = ("task",)
_STREAM = (*_TASK, "stream")
_SERIES = (*_TASK, "model", "version")
_MATRIX = (*_SERIES, "window")
_CLASS = (*_MATRIX, "class")
_SEGMENT = (*_MATRIX, "segment", "value")

_RATIOS = {
    "precision": "Of the pairs predicted as the class, the share that were it.",
    "recall": "Of the pairs that were the class, the share predicted as it.",
    "specificity": "Of the pairs that were not the class, the share not predicted as it.",
    "f1": "The harmonic mean of precision and recall.",
}


def _matrix_families(prefix: str, labels: tuple[str, ...]) -> dict[str, Family]:
    return {
        **{prefix + name: Family((*labels, "class"), text) for name, text in _RATIOS.items()},
        prefix + "accuracy": Family(labels, "The share of pairs predicted rightly."),
        prefix + "confusion": Family((*labels, "actual", "predicted"), "Pairs in the window."),
    }


# These are exported only where the task's `export` names them.
_OPTIONAL = {
    "npv": Family(_CLASS, "Of the pairs not predicted as the class, the share that were not it."),
    "fpr": Family(_CLASS, "Of the pairs that were not the class, the share predicted as it."),
    "prevalence": Family(_CLASS, "The share of pairs that were the class."),
    "mcc": Family(_MATRIX, "The Matthews correlation of predictions with labels."),
    "balanced_accuracy": Family(_MATRIX, "The mean of the classes' recalls."),
    "majority_accuracy": Family(_MATRIX, "The accuracy of always guessing the commonest class."),
    **{
        f"{average}_{name}": Family(_MATRIX, f"The mean {name} of the classes{how}.")
        for average, how in (("macro", ""), ("weighted", ", weighted by their pairs"))
        for name in _RATIOS
    },
    "roc_auc": Family(_MATRIX, "The chance that a positive has a higher score than a negative."),
    "average_precision": Family(_MATRIX, "The area under the precision-recall curve."),
    "calibration_error": Family(
        _MATRIX, "The mean gap between scores and how often they came true."
    ),
}

FAMILIES = {
    **_matrix_families("", _MATRIX),
    "interval": Family((*_CLASS, "metric", "bound"), "The ends of a ratio's 95% Wilson interval."),
    "cost": Family(_MATRIX, "What the window's pairs cost, where the task has costs."),
    **{
        f"estimated_{name}": Family(
            _CLASS, f"The {name} to expect of the window's predictions, from their scores alone."
        )
        for name in ("precision", "recall", "specificity")
    },
    "label_coverage": Family(
        (*_SERIES, "predicted"), "Of the predictions that are old enough, the share with a label."
    ),
    "label_delay_seconds": Family(
        (*_MATRIX, "actual", "predicted", "percentile"), "How long a cell's labels took."
    ),
    "label_warning": Family((*_SERIES, "warning"), "1 while the labels or scores look misleading."),
    "estimates_age_seconds": Family(
        _TASK, "The age of the estimates, the scores of the ranking and the label metrics."
    ),
    **_OPTIONAL,
    "window_coverage": Family(
        (*_TASK, "window"), "The share of the window that was watched without a break."
    ),
    **_matrix_families("segment_", _SEGMENT),
    "segment_window_coverage": Family(
        (*_TASK, "window", "segment"),
        "The window's coverage, times the share of its pairs that have the segment recorded.",
    ),
    "segment_values_full": Family(
        (*_TASK, "segment"),
        "1 if the segment is at its limit, so that new values count as (other).",
    ),
    "alert_firing": Family(
        (*_TASK, "alert", "metric", "window", "model", "version", "class", "segment", "value"),
        "1 while the alert fires.",
    ),
    "baseline": Family(
        (*_TASK, "alert", "metric", "model", "version", "class"),
        "What a drop alert compares with; NaN while it is being learned.",
    ),
    "notifications_total": Family(
        ("receiver", "outcome"),
        "Attempts since the config was loaded: delivered, failed or dropped.",
    ),
    "notifications_pending": Family((*_TASK, "receiver"), "Notifications not yet delivered."),
    "notifications_overflowed_total": Family(
        (*_TASK, "receiver"), "Notifications given up on because too many were waiting."
    ),
    "events_total": Family((*_STREAM, "outcome"), "Events read, by what became of each."),
    "invalid_events_total": Family((*_STREAM, "cause"), "Invalid events, by cause."),
    "joined_total": Family(_STREAM, "Accepted events that met their other half."),
    "waiting": Family(_STREAM, "Accepted events that are waiting for their other half."),
    "expired_total": Family(_STREAM, "Accepted events that never met their other half."),
    "default_labels_total": Family(_TASK, "Predictions that were joined with the default label."),
    "retimed_events_total": Family(
        _STREAM, "Events since the daemon started whose arrival is not their record's timestamp."
    ),
    "gaps_total": Family((*_STREAM, "cause"), "Times that a partition lost unread records."),
    "missed_records_total": Family(_STREAM, "Offsets that are known to have gone unread."),
    "consumer_lag_records": Family(
        (*_STREAM, "topic", "partition"), "Offsets on the broker that are not yet in the counts."
    ),
    "clock_timestamp_seconds": Family(_TASK, "The time up to which all input has been counted."),
    "stale": Family(_TASK, "1 if the clock is too far behind, or the state is not yet open."),
    "input_up": Family(_TASK, "1 if the task's topics can be read."),
    "storage_up": Family(_TASK, "1 if the state can be saved."),
    "wall_clock_skew_seconds": Family(
        _TASK, "How far the wall clock has stepped ahead of the time that the task goes by."
    ),
    "ids_held": Family(_TASK, "Ids in the join, once for each model and version."),
    "state_memory_bytes": Family(_TASK, "Memory taken by the join."),
    "state_disk_bytes": Family(_TASK, "Size of the saved join and windows."),
    "cluster_leader": Family(_TASK, "1 on the replica that exports the task's counts and alerts."),
    "cluster_shards": Family(_TASK, "Shards that this replica has open."),
    "cluster_ids_held": Family(_TASK, "Ids in this replica's shards."),
    "config_last_reload_successful": Family((), "0 if the last reload was refused."),
    "build_info": Family(("version", "python"), "Always 1."),
}
