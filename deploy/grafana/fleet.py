"""Every task at once: what is firing, and where recall is worst."""

from grafana_foundation_sdk.builders import dashboard, table

from deploy.grafana import parts
from deploy.grafana.parts import COUNT, RATIO
from deploy.grafana.queries import (
    ALERT_LABELS,
    any_chosen,
    bound,
    gauge,
    pairs_of_each_class,
    series,
    stale_tasks,
)

_TASKS, _WINDOWS = any_chosen("task"), any_chosen("task", "window")
_MATRIX = "task, model, version, window"
_SCORE = f"{_MATRIX}, class"
_ROWS = 20


def _linked(panel: table.Panel, labels: str) -> table.Panel:
    """A click on a model's name opens its dashboard."""
    row = "&".join(
        f"var-{label}=${{__data.fields.{label}:percentencode}}" for label in labels.split(", ")
    )
    kept = "${datasource:queryparam}&${job:queryparam}&${__url_time_range}"
    link = {"title": "Open this model", "url": f"/d/recallwatch-model?{kept}&{row}"}
    return panel.override_by_name("model", parts.properties({"links": [link]}))


def build() -> dashboard.Dashboard:
    alerts = gauge("alert_firing", ALERT_LABELS, _TASKS)
    warnings = gauge("label_warning", "task, model, version, warning", _TASKS)
    recall = gauge("recall", _SCORE, _WINDOWS)
    worst = f"bottomk({_ROWS}, {recall})"
    beside_worst = {
        "at least": (bound("recall", "lower", _SCORE, _WINDOWS), RATIO),
        "at most": (bound("recall", "upper", _SCORE, _WINDOWS), RATIO),
        "out of": (pairs_of_each_class(_MATRIX, _WINDOWS), COUNT),
        "precision": (gauge("precision", _SCORE, _WINDOWS), RATIO),
    }
    columns = {"recall": (worst, RATIO)} | {
        name: (f"{expression} and {worst}", unit)
        for name, (expression, unit) in beside_worst.items()
    }
    firing = parts.listing(
        "Firing now",
        "The daemon's status page has each alert's evidence.",
        f"{alerts} == 1",
        ALERT_LABELS,
        "No alert is firing",
    )
    about = f"The {_ROWS} lowest, with the 95% interval and the pairs that were the class."
    lowest = parts.ranking("Worst recall", about, _SCORE, columns)
    panels = [
        parts.alarm("Alerts firing", "Over the chosen tasks.", f"sum({alerts})").span(6),
        parts.alarm(
            "Stale tasks",
            "Their counts are behind, and their alerts may stand still.",
            stale_tasks(_TASKS),
        ).span(6),
        parts.alarm(
            "Label warnings",
            "Signs that the labels so far give a biased picture. The model dashboard names them.",
            f"sum({warnings})",
        ).span(6),
        parts.figure(
            "Models watched",
            "Each model of each task, whatever its versions.",
            f"count(group by (task, model) ({series('recall', _TASKS)}))",
            COUNT,
        ).span(6),
        # A drop has no window, and Grafana would keep none.
        _linked(firing, "task, model, version, class").span(24),
        _linked(lowest, _SCORE).span(24).height(10),
        parts.graph(
            "Lowest recall of each model",
            "Of its worst version and class at each moment.",
            RATIO,
            recall=(f"min by (task, model, window) ({recall})", "{{task}} {{model}} {{window}}"),
        ).span(12),
        parts.graph(
            "Alerts over time",
            "How many were firing in each task.",
            COUNT,
            firing=(f"sum by (task) ({alerts})", "{{task}}"),
        )
        .decimals(0)
        .span(12),
    ]
    return (
        parts.board("fleet", "What is firing, and where recall is worst.", panels)
        .with_variable(parts.several(parts.variable("task", "stale")))
        .with_variable(parts.several(parts.variable("window", "window_coverage", _TASKS)))
    )
