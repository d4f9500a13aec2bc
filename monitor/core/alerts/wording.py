"""Turns a finding into a notice: its figures, its matrix and one sentence."""

from typing import Any, cast

from monitor.config.alerts import AnyRule, FloorRule, Metric
from monitor.core.alerts.notice import AlertId, Finding, Matrix, Notice
from monitor.core.catalog import UNNAMED, Names
from monitor.core.scores.matrices import hit_rate_at, score_of, wilson_interval
from monitor.core.windows.counts import KEYS, TOTALS, split_cell, split_group
from monitor.core.windows.view import WindowView

_FEW_TRIALS = 30  # A ratio of fewer is too rough for a headline.
_ENDINGS = {
    "replaced": "another version has taken over",
    "reset": "its baseline was reset",
    "removed": "its rule has left the config",
}


def write_notice(
    finding: Finding,
    rule: AnyRule | None,
    fired: Notice | None,
    windows: dict[str, WindowView],
    names: Names,
    clock_ms: int,
) -> Notice:
    """`fired` is the notice that this one resolves. Its labels stay, as they identify the alert."""
    key, facts = finding.alert, _figures(finding, rule)
    if key.model:
        facts["matrix"] = _matrix(key, _window_for(finding, windows), names)
    if fired:
        facts |= fired.model_dump(include={"severity", "labels", "fired_ms", "began_ms"})
        facts |= {"resolved_ms": max(clock_ms, fired.fired_ms), "reason": finding.reason}
    elif rule:
        facts |= {"severity": rule.severity, "labels": rule.labels}
        facts |= {"fired_ms": clock_ms, "began_ms": finding.began_ms}
    return Notice(alert=key, summary=finding.summary or _summary(finding, facts), **facts)


def _figures(finding: Finding, rule: AnyRule | None) -> dict[str, Any]:
    floor = rule.below if isinstance(rule, FloorRule) else None
    facts: dict[str, Any] = {"baseline": finding.baseline, "floor": floor}
    hits, trials, metric = finding.hits, finding.trials, cast(Metric, finding.alert.metric)
    if trials:
        interval = score_of(metric, wilson_interval(hits, trials), 1).tolist()
        facts |= {"hits": hits, "trials": trials, "interval": interval}
        facts["value"] = float(score_of(metric, hits, trials))
        if finding.reason is None and (expected := finding.baseline or floor):
            facts["extra_misses"] = round(hit_rate_at(metric, expected) * trials - hits)
    return facts


def _subject(key: AlertId) -> str:
    """Leaves out a model or a version that the events did not name."""
    if not key.model:
        return key.alert
    series = f" {key.model}" * (key.model != UNNAMED)
    series += f" version {key.version}" * (key.version != UNNAMED)
    return (
        key.metric
        + f" of{series}" * bool(series)
        + f" for class {key.class_name}" * bool(key.class_name)
        + f" where {key.segment} is {key.value}" * bool(key.segment)
    )


def _summary(finding: Finding, facts: dict[str, Any]) -> str:
    key, subject = finding.alert, _subject(finding.alert)
    if finding.reason in _ENDINGS:
        return f"{subject} is no longer alerting: {_ENDINGS[finding.reason]}"
    reference = facts["floor"] or facts["baseline"]
    # A specificity of 0.9995 needs more digits than a recall of 0.9.
    digits = 3 + (reference > 0.99) + (reference > 0.999)
    value, usual = f"{facts['value']:.{digits}f}", f"{reference:.{digits}f}"
    if facts["floor"]:
        side = "back over" if finding.reason else "under"
        return f"{subject} is {value} in window {key.window}, {side} its floor of {reference:g}"
    if finding.reason:
        return f"{subject} is back at {value}; its baseline is {usual}"
    if finding.trials < _FEW_TRIALS:
        misses = finding.trials - finding.hits
        return f"{subject} fell from {usual}: {misses} wrong in a run of {finding.trials}"
    return f"{subject} fell from {usual} to {value}"


def _window_for(finding: Finding, windows: dict[str, WindowView]) -> WindowView:
    """A floor's own window, or else the shortest that reaches back over the evidence."""
    if finding.alert.window in windows:
        return windows[finding.alert.window]
    ranked = sorted(windows.values(), key=lambda view: view.config.span_ms)
    current = [view for view in ranked if not view.config.delay_ms] or ranked
    return next((view for view in current if view.config.span_ms >= finding.age_ms), current[-1])


def _matrix(key: AlertId, view: WindowView, names: Names) -> Matrix:
    groups, actual, predicted = split_cell(view.counts[KEYS])
    codes, slots, values = split_group(groups)
    code = next((code for code, series in view.series.items() if series == key.series), -1)
    counts: dict[str, dict[str, int]] = {}
    for index in (codes == code).nonzero()[0].tolist():
        if names.segment_of(slots[index], values[index]) == (key.segment, key.value):
            row = counts.setdefault(view.classes[actual[index]], {})
            row[view.classes[predicted[index]]] = int(view.counts[TOTALS][index])
    return Matrix(window=view.config.name, counts=counts)
