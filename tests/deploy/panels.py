"""What each panel should show, worked out in Python from the samples that Prometheus holds.

A result maps a set of labels to a value.
"""

import math
from collections import defaultdict

from tests.deploy.grafana import RATE_INTERVAL

RATIOS = ("recall", "precision", "specificity")
ALERT = "task alert window model version class segment value"


class Samples:
    """One job's, at one moment."""

    def __init__(self, prometheus, time, job):
        self._query = lambda expression: prometheus.query(expression, time=time)
        self._job = job

    def _read(self, name, wanted):
        """Each defined series once, whichever replicas have it."""
        expression = name if "(" in name or name.startswith("process") else f"recallwatch_{name}"
        replicas = defaultdict(dict)
        for labels, value in self._query(expression):
            fits = (
                labels.get(k, "") in (v if isinstance(v, list) else [v]) for k, v in wanted.items()
            )
            if labels["job"] == self._job and all(fits) and not math.isnan(value):
                instance = labels.pop("instance")
                replicas[frozenset(labels.items())][instance] = value
        return replicas

    def each(self, name, shown, **wanted):
        replicas = self._read(name, wanted)
        result = {only(key, shown): max(values.values()) for key, values in replicas.items()}
        assert len(result) == len(replicas), f"{shown} does not tell the series of {name} apart"
        return result

    def total(self, name, shown="", **wanted):
        series = {key: max(values.values()) for key, values in self._read(name, wanted).items()}
        return grouped(series, shown, sum)

    def of_replicas(self, name, shown, **wanted):
        series = {
            key | {("instance", instance)}: value
            for key, values in self._read(name, wanted).items()
            for instance, value in values.items()
        }
        return grouped(series, shown, sum)

    def behind(self, task):
        clocks = self._read("clock_timestamp_seconds", {"task": task})
        scrapes = self._read("timestamp(recallwatch_clock_timestamp_seconds)", {"task": task})
        scraped_at = {only(key, "task"): times for key, times in scrapes.items()}
        return {
            only(key, "task"): max(
                0, min(scraped_at[only(key, "task")][i] - t for i, t in at.items())
            )
            for key, at in clocks.items()
        }


def rate(name):
    return f"rate(recallwatch_{name}[{RATE_INTERVAL}])"


def only(key, shown):
    return frozenset(pair for pair in key if pair[0] in shown.split())


def grouped(series, shown, combine):
    groups = defaultdict(list)
    for key, value in series.items():
        groups[only(key, shown)].append(value)
    return {key: combine(values) for key, values in groups.items()}


def lowest(series, count):
    return dict(sorted(series.items(), key=lambda item: item[1])[:count])


def within(series, keys):
    return {key: value for key, value in series.items() if key in keys}


def nonzero(series):
    return {key: value for key, value in series.items() if value}


def zeros(series):
    return grouped(series, "", lambda values: values.count(0))


def by_class(series):
    renamed = {"actual": "class"}
    return {frozenset((renamed.get(k, k), v) for k, v in key): n for key, n in series.items()}


def fleet(samples, task, window):
    score, scope = "task model version window class", {"task": task, "window": window}
    recall = samples.each("recall", score, **scope)
    worst, alerts = lowest(recall, 20), samples.each("alert_firing", ALERT, task=task)
    beside = {
        "recall": recall,
        "at least": samples.each("interval", score, metric="recall", bound="lower", **scope),
        "at most": samples.each("interval", score, metric="recall", bound="upper", **scope),
        "out of": by_class(samples.total("confusion", score.replace("class", "actual"), **scope)),
        "precision": samples.each("precision", score, **scope),
    }
    models = samples.total("confusion", "task model", task=task)
    return {
        ("Alerts firing", "now"): grouped(alerts, "", sum),
        ("Stale tasks", "now"): samples.total("stale", task=task),
        ("Label warnings", "now"): samples.total("label_warning", task=task),
        ("Models watched", "now"): grouped(models, "", len),
        ("Firing now", "rows"): nonzero(alerts),
        **{("Worst recall", name): within(series, worst) for name, series in beside.items()},
        ("Lowest recall of each model", "recall"): grouped(recall, "task model window", min),
        ("Alerts over time", "firing"): grouped(alerts, "task", sum),
    }


def model(samples, **score):
    def but(*labels):
        return {label: value for label, value in score.items() if label not in labels}

    task, matrix, version = score["task"], but("class"), but("class", "window")
    of_class = {**matrix, "actual": score["class"]}
    alerts = samples.each("alert_firing", ALERT, task=task, model=[score["model"], ""])
    scored = samples.total("confusion", "actual", **matrix)
    if len(scored) == 2:
        scored = samples.total("confusion", "actual", **of_class)
    segments = samples.each("segment_recall", "segment value", **score)
    worst = lowest(segments, 15)
    shown = {
        ("Alerts firing", "now"): grouped(alerts, "", sum),
        ("Alerts", "annotation"): nonzero(alerts),
        ("Window watched", "now"): samples.each(
            "window_coverage", "window", task=task, window=score["window"]
        ),
        ("Behind by", "now"): samples.behind(task),
        ("Confusion matrix", "cells"): samples.each("confusion", "actual predicted", **matrix),
        ("Classes", "f1"): samples.each("f1", "class", **matrix),
        ("Classes", "out of"): by_class(scored),
        ("Versions side by side", "pairs"): samples.total(
            "confusion", "version", **but("version", "class")
        ),
        ("Versions side by side", "cost"): samples.each(
            "cost", "version", **but("version", "class")
        ),
        ("Worst segments", "recall"): worst,
        ("Worst segments", "out of"): within(
            samples.total("segment_confusion", "segment value", **of_class), worst
        ),
        ("Worst segments", "precision"): within(
            samples.each("segment_precision", "segment value", **score), worst
        ),
        ("Recall by segment", "recall"): lowest(segments, 5),
        ("Label coverage", "coverage"): samples.each("label_coverage", "predicted", **version),
        ("Label delay", "delay"): samples.each(
            "label_delay_seconds", "predicted percentile", **of_class
        ),
        ("Label warnings", "rows"): nonzero(samples.each("label_warning", "warning", **version)),
    }
    for metric in RATIOS:
        title, trend = metric.title(), f"{metric.title()} over time"
        shown[title, "now"] = shown[trend, "measured"] = samples.each(metric, "class", **score)
        for bound in ("lower", "upper"):
            shown[trend, bound] = samples.each(
                "interval", "class", metric=metric, bound=bound, **score
            )
        shown[trend, "baseline"] = samples.each("baseline", "alert", metric=metric, **but("window"))
        shown[trend, "estimate"] = samples.each(f"estimated_{metric}", "class", **score)
        shown["Classes", metric] = samples.each(metric, "class", **matrix)
        shown["Versions side by side", metric] = samples.each(metric, "version", **but("version"))
        if metric != "specificity":
            shown[f"{title} by version", metric] = shown["Versions side by side", metric]
    return shown


def pipeline(samples, task):
    def each(name, shown="task"):
        return samples.each(name, shown, task=task)

    def seen(name, kind):
        shown = f"task stream {kind}"
        return within(each(rate(name), shown), nonzero(each(name, shown)))

    fates = "Joined, expired and missed"
    return {
        ("Stale tasks", "now"): samples.total("stale", task=task),
        ("Cannot read", "now"): zeros(each("input_up")),
        ("Cannot save", "now"): zeros(each("storage_up")),
        ("Refused reloads", "now"): zeros(
            samples.of_replicas("config_last_reload_successful", "instance")
        ),
        ("Behind by", "behind"): samples.behind(task),
        ("Consumer lag", "lag"): samples.total("consumer_lag_records", "task stream", task=task),
        ("Events", "events"): seen("events_total", "outcome"),
        ("Invalid events", "invalid"): seen("invalid_events_total", "cause"),
        (fates, "joined"): each(rate("joined_total"), "task stream"),
        (fates, "expired"): each(rate("expired_total"), "task stream"),
        (fates, "missed"): each(rate("missed_records_total"), "task stream"),
        ("Waiting", "waiting"): each("waiting", "task stream"),
        ("Ids held", "ids"): each("ids_held"),
        ("State size", "memory"): each("state_memory_bytes"),
        ("State size", "disk"): each("state_disk_bytes"),
        ("State size", "process"): samples.of_replicas("process_resident_memory_bytes", "instance"),
        ("Notification attempts", "attempts"): samples.of_replicas(
            rate("notifications_total"), "receiver outcome"
        ),
        ("Notifications pending", "pending"): each("notifications_pending", "task receiver"),
        ("No leader", "leaderless"): {key: int(not n) for key, n in each("cluster_leader").items()},
        ("Shards", "shards"): samples.of_replicas("cluster_shards", "task instance", task=task),
    }
