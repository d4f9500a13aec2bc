"""A task's alert rules. Their keys tell the three kinds apart."""

import difflib
import re
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, PlainValidator, model_validator

from monitor.config.section import DurationMs, KeyedError, Section, Text
from monitor.config.values import MINUTE_MS

Metric = Literal["precision", "recall", "specificity", "f1", "accuracy"]
FeedFault = Literal["labels_stalled", "predictions_stopped", "labels_unmatched"]

_OWN_LABELS = [
    "alertname",
    "task",
    "model",
    "version",
    "class",
    "metric",
    "window",
    "segment",
    "value",
    "severity",
]


class Rule(Section):
    name: Text | None = None
    severity: Text = "critical"
    labels: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        for label in self.labels:
            if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", label):
                raise KeyedError(("labels", label), 'is not a label; use letters, digits and "_"')
            if label in _OWN_LABELS:
                raise KeyedError(("labels", label), "is set by recallwatch; use another name")
        return self


class RatioRule(Rule):
    metric: Metric
    class_name: str | None = Field(None, alias="class")
    model: str | None = None

    def covers(self, model: str) -> bool:
        return self.model in (None, model)


class FloorRule(RatioRule):
    below: float = Field(gt=0, lt=1)
    window: str = "1h"

    @property
    def title(self) -> str:
        return self.name or f"{self.metric}_below_{self.below:g}"


class DropRule(RatioRule):
    metric: Literal["recall", "precision", "specificity"]
    baseline: float | None = Field(None, gt=0, lt=1)
    segments: bool = False

    @property
    def title(self) -> str:
        return self.name or f"{self.metric}_drop"


class FeedRule(Rule):
    feed: FeedFault
    severity: Text = "warning"
    after_ms: DurationMs = Field(5 * MINUTE_MS, alias="after")

    @property
    def title(self) -> str:
        return self.name or self.feed


AnyRule = FloorRule | DropRule | FeedRule


def _parse_rule(given: Any) -> AnyRule:
    keys = given.keys() if isinstance(given, dict) else set()
    if "feed" in keys:
        return FeedRule.model_validate(given)
    is_floor = (
        difflib.get_close_matches("below", list(map(str, keys)))
        or "window" in keys
        or (keys and given.get("metric") in ("f1", "accuracy"))
    )
    return (FloorRule if is_floor else DropRule).model_validate(given)


Rules = tuple[Annotated[AnyRule, PlainValidator(_parse_rule)], ...]
DEFAULT_RULES: Rules = (
    DropRule(metric="recall"),
    *(FeedRule(feed=feed) for feed in get_args(FeedFault)),
)
