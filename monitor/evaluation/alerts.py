"""An alert, as the API and reports give it."""

from monitor.config.values import format_time
from monitor.core.alerts.notice import Notice
from monitor.evaluation.scoring import Json

_IDENTITY = ("alert", "metric", "window", "model", "version", "class", "segment", "segment_value")
_FIGURES = {"value", "interval", "hits", "trials", "baseline", "floor"}


def describe_alert(notice: Notice) -> Json:
    return {
        **{name: text or None for name, text in zip(_IDENTITY, notice.alert, strict=True)},
        **notice.model_dump(include={"severity", "summary", "cause", *_FIGURES}, mode="json"),
        "began_at": format_time(notice.began_ms),
        "fired_at": format_time(notice.fired_ms),
        "resolved_at": format_time(notice.resolved_ms),
    }
