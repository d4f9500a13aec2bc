"""One version of one model, and its other versions beside it."""

from typing import Any

from grafana_foundation_sdk.builders import dashboard, timeseries
from grafana_foundation_sdk.models.dashboard import VariableOption, VariableSort

from deploy.grafana import parts
from deploy.grafana.parts import COUNT, RATIO, SECONDS
from deploy.grafana.queries import (
    ALERT_LABELS,
    bound,
    chosen,
    gauge,
    pairs,
    pairs_of_each_class,
    seconds_behind,
    series,
)
from monitor.web.metrics.families import FAMILIES

_TASK, _MODEL = chosen("task"), chosen("task", "model")
_VERSION = chosen("task", "model", "version")
_MATRIX = chosen("task", "model", "version", "window")
_SCORE = chosen("task", "model", "version", "window", "class")
_EACH_VERSION = chosen("task", "model", "window")
_CLASS = chosen("class")
_WAS_THE_CLASS = "actual=`${class:raw}`"
_RATIOS = {name: FAMILIES[name].help for name in ("recall", "precision", "specificity")}
_SEGMENT_ROWS = 15
# A feed's alerts name no model, and concern them all.
_ALERTS = " or ".join(
    gauge("alert_firing", ALERT_LABELS, _TASK, model) for model in (chosen("model"), 'model=""')
)


def _now() -> list[Any]:
    ratios = [
        parts.figure(metric.title(), meaning, gauge(metric, "class", _SCORE), RATIO)
        for metric, meaning in _RATIOS.items()
    ]
    figures = [
        *ratios,
        parts.alarm(
            "Alerts firing", "For any version, or for the task's feeds.", f"sum({_ALERTS})"
        ),
        parts.figure(
            "Window watched",
            "The share of the window that was watched without a break.",
            gauge("window_coverage", "window", chosen("task", "window")),
            RATIO,
        ),
        parts.figure(
            "Behind by", "How old these counts are.", seconds_behind(_TASK), SECONDS, red_from=60
        ),
    ]
    matrix = parts.grid(
        "Confusion matrix",
        "Pairs in the window. A row is what was true, and a column what was predicted.",
        {"cells": gauge("confusion", "actual, predicted", _MATRIX)},
    ).transformations(
        [
            # Columns and rows in one order, so that the diagonal holds the hits.
            parts.transformation("sortBy", sort=[{"field": "predicted"}]),
            parts.transformation(
                "groupingToMatrix", rowField="actual", columnField="predicted", valueField="Value"
            ),
            parts.transformation("sortBy", sort=[{"field": "actual\\predicted"}]),
        ]
    )
    counts, scored = pairs_of_each_class("task", _MATRIX), series("recall", _MATRIX)
    classes = parts.ranking(
        "Classes",
        "The positive class of a binary task, and otherwise each class.",
        "class",
        {metric: (gauge(metric, "class", _MATRIX), RATIO) for metric in (*_RATIOS, "f1")}
        | {"out of": (f"sum by (class) ({counts}) and on (class) {scored}", COUNT)},
    )
    return [
        *(figure.span(4) for figure in figures),
        matrix.override_by_field_type("number", parts.properties({"unit": COUNT})).span(12),
        classes.span(12),
    ]


def _trend(metric: str, meaning: str) -> timeseries.Panel:
    baseline = gauge("baseline", "alert", _VERSION, _CLASS, f'metric="{metric}"')
    panel = parts.graph(
        f"{metric.title()} over time",
        f"{meaning} The band is its 95% interval, and the baseline is a drop alert's. The estimate "
        "needs no labels, but assumes calibrated scores and cannot see concept drift.",
        RATIO,
        measured=(gauge(metric, "class", _SCORE), metric),
        upper=(bound(metric, "upper", "class", _SCORE), "at most"),
        lower=(bound(metric, "lower", "class", _SCORE), "at least"),
        baseline=(baseline, "baseline of {{alert}}"),
        estimate=(gauge(f"estimated_{metric}", "class", _SCORE), "estimate"),
    )
    edge = {"custom.lineWidth": 0, "custom.showPoints": "never"}
    styles: dict[str, tuple[str, dict[str, Any]]] = {
        "measured": ("blue", {}),
        "upper": ("blue", edge | {"custom.fillBelowTo": "at least", "custom.fillOpacity": 15}),
        "lower": ("blue", edge),
        "baseline": ("green", {"custom.lineStyle": {"fill": "dash", "dash": [10, 10]}}),
        "estimate": ("orange", {"custom.lineStyle": {"fill": "dot", "dash": [0, 6]}}),
    }
    for query, (colour, style) in styles.items():
        fixed = {"color": {"mode": "fixed", "fixedColor": colour}}
        panel.override_by_query(query, parts.properties(fixed | style))
    return panel.span(8).height(9)


def _versions() -> list[Any]:
    ratios = {metric: gauge(metric, "version", _EACH_VERSION, _CLASS) for metric in _RATIOS}
    table = parts.ranking(
        "Versions side by side",
        "Each is scored on the ids that it predicted. The cost needs the task's `costs`.",
        "version",
        {metric: (expression, RATIO) for metric, expression in ratios.items()}
        | {
            "pairs": (pairs("version", _EACH_VERSION), COUNT),
            "cost": (gauge("cost", "version", _EACH_VERSION), COUNT),
        },
    )
    graphs = [
        parts.graph(
            f"{metric.title()} by version",
            _RATIOS[metric],
            RATIO,
            **{metric: (ratios[metric], "{{version}}")},
        ).span(7)
        for metric in ("recall", "precision")
    ]
    return [table.span(10), *graphs]


def _segments() -> list[Any]:
    by = "segment, value"
    recall = gauge("segment_recall", by, _SCORE)
    worst = f"bottomk({_SEGMENT_ROWS}, {recall})"
    positives = pairs(by, _MATRIX, _WAS_THE_CLASS, family="segment_confusion")
    table = parts.ranking(
        "Worst segments",
        f"The {_SEGMENT_ROWS} with the lowest recall. Trust those that are out of many pairs.",
        by,
        {
            "recall": (worst, RATIO),
            "out of": (f"{positives} and {worst}", COUNT),
            "precision": (f"{gauge('segment_precision', by, _SCORE)} and {worst}", RATIO),
        },
    )
    graph = parts.graph(
        "Recall by segment",
        "The five lowest at each moment.",
        RATIO,
        recall=(f"bottomk(5, {recall})", "{{segment}} = {{value}}"),
    )
    empty = "Nothing to show: list segments in the task's config"
    return [table.no_value(empty).span(10), graph.no_value(empty).span(14)]


def _labels() -> list[Any]:
    delay = gauge("label_delay_seconds", "predicted, percentile", _MATRIX, _WAS_THE_CLASS)
    return [
        parts.graph(
            "Label coverage",
            "The share of predictions that got a label. If it differs by predicted class, the "
            "ratios are biased.",
            RATIO,
            coverage=(gauge("label_coverage", "predicted", _VERSION), "predicted {{predicted}}"),
        )
        .min(0)
        .span(9),
        parts.graph(
            "Label delay",
            "From prediction to label, for pairs that were the class. If misses come later than "
            "hits, recent recall reads too high.",
            SECONDS,
            delay=(delay, "predicted {{predicted}}, p{{percentile}}"),
        ).span(9),
        parts.listing(
            "Label warnings",
            "Signs that the labels so far give a biased picture.",
            f"{gauge('label_warning', 'warning', _VERSION)} == 1",
            "warning",
            "None",
        ).span(6),
    ]


def build() -> dashboard.Dashboard:
    panels = [
        *_now(),
        dashboard.Row("Over time"),
        *(_trend(metric, meaning) for metric, meaning in _RATIOS.items()),
        dashboard.Row("Versions"),
        *_versions(),
        dashboard.Row("Segments"),
        *_segments(),
        dashboard.Row("Labels"),
        *_labels(),
    ]
    alerts = (
        dashboard.AnnotationQuery()
        .name("Alerts")
        .datasource(parts.SOURCE)
        .icon_color("red")
        .expr(f"({_ALERTS}) == 1")
        .step("15s")
        .title_format("{{alert}}")
        .tag_keys("version,class,segment,value")
    )
    window = parts.variable("window", "window_coverage", _TASK)
    return (
        parts.board("model", "One model's scores, versions, segments and labels.", panels)
        .with_variable(parts.variable("task", "stale"))
        .with_variable(parts.variable("model", "recall", _TASK))
        .with_variable(parts.variable("version", "recall", _MODEL).sort(VariableSort.NATURAL_DESC))
        .with_variable(window.current(VariableOption(True, "1h", "1h")))
        .with_variable(parts.variable("class", "recall", _TASK))
        .annotation(alerts)
    )
