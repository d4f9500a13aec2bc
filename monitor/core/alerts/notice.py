"""What an alert is called, and what it says."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from monitor.config.alerts import AnyRule, DropRule, FeedRule, FloorRule
from monitor.config.task import TaskConfig
from monitor.core.catalog import Series

Reason = Literal["recovered", "replaced", "reset", "removed"]


class AlertId(NamedTuple):
    """The parts that do not apply are empty."""

    alert: str
    metric: str = ""
    window: str = ""
    model: str = ""
    version: str = ""
    class_name: str = ""
    segment: str = ""
    value: str = ""

    @property
    def series(self) -> Series:
        return Series(self.model, self.version)

    def labels(self) -> dict[str, str]:
        pairs = zip(self._fields, self, strict=True)
        return {name.removesuffix("_name"): text for name, text in pairs if text}


def alert_id(
    rule: FloorRule | DropRule, series: Series, class_name: str, segment: str = "", value: str = ""
) -> AlertId:
    window = rule.window if isinstance(rule, FloorRule) else ""
    return AlertId(rule.title, rule.metric, window, *series, class_name, segment, value)


def alerts_on(config: TaskConfig, series: Series) -> Iterator[tuple[FloorRule | DropRule, AlertId]]:
    """Those that could fire for a series as a whole."""
    for rule in config.alerts:
        if not isinstance(rule, FeedRule) and rule.covers(series.model):
            yield from ((rule, alert_id(rule, series, c)) for c in config.watched_classes(rule))


def rule_of(config: TaskConfig, key: AlertId) -> AnyRule | None:
    """The rule that raises this alert, if the config still has one."""
    for rule in config.alerts:
        if isinstance(rule, FeedRule):
            if key == AlertId(rule.title):
                return rule
        elif (
            key == alert_id(rule, key.series, key.class_name, key.segment, key.value)
            and rule.covers(key.model)
            and key.class_name in config.watched_classes(rule)
            and (not key.segment or key.segment in _segments_of(config, rule))
        ):
            return rule
    return None


def _segments_of(config: TaskConfig, rule: AnyRule) -> Sequence[str]:
    return config.segments if isinstance(rule, DropRule) and rule.segments else ()


class Finding(NamedTuple):
    """An alert has fired, or has resolved for a reason."""

    alert: AlertId
    reason: Reason | None
    hits: int = 0
    trials: int = 0
    baseline: float | None = None
    began_ms: int | None = None
    age_ms: int = 0  # Of the oldest prediction in the evidence.
    summary: str = ""  # For an alert that is not about a ratio.


class Matrix(BaseModel):
    window: str
    counts: dict[str, dict[str, int]]  # By actual, then predicted class. Empty cells are left out.


class SegmentChange(BaseModel):
    field: str
    value: str
    before: float | None  # None for a value that is new.
    after: float | None
    share_before: float
    share_after: float
    explains: float


class RankingChange(BaseModel):
    held: bool
    roc_auc_before: float
    roc_auc_after: float
    threshold: float  # The highest that would restore recall.
    recall: float
    precision: float


class LikelyCause(BaseModel):
    kind: Literal["segment", "mix", "threshold", "ranking", "broad"]
    summary: str
    segment: SegmentChange | None = None
    within: float | None = None
    mix: float | None = None
    ranking: RankingChange | None = None


class Notice(BaseModel):
    """Stored as JSON: a change that older files would not satisfy needs a new state format."""

    model_config = ConfigDict(frozen=True)

    alert: AlertId
    severity: str
    labels: dict[str, str]
    summary: str
    fired_ms: int
    resolved_ms: int | None = None
    reason: Reason | None = None
    began_ms: int | None = None
    baseline: float | None = None
    floor: float | None = None
    value: float | None = None
    interval: tuple[float, float] | None = None
    hits: int | None = None
    trials: int | None = None
    extra_misses: int | None = None
    matrix: Matrix | None = None
    cause: LikelyCause | None = None
