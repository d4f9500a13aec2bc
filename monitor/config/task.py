"""One task's settings: its streams, classes, windows and alerts."""

from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from monitor.config.alerts import (
    DEFAULT_RULES,
    AnyRule,
    DropRule,
    FeedRule,
    FloorRule,
    RatioRule,
    Rules,
)
from monitor.config.section import (
    DelayMs,
    DurationMs,
    Items,
    KeyedError,
    Section,
    Text,
    require_class,
)
from monitor.config.streams import FieldPath, Labels, Predictions, Source, check_streams
from monitor.config.values import DAY_MS, MINUTE_MS, class_key, format_duration, parse_span

Stream = Literal["predictions", "labels"]
STREAMS: tuple[Stream, Stream] = ("predictions", "labels")
CLASS_ROLES: dict[Stream, str] = {"predictions": "prediction", "labels": "label"}

# These follow from the widths of the fields that the join keeps for each id.
MAX_CLASSES = 250
MAX_SEGMENTS = 4
MAX_SEGMENT_VALUES = 250
MAX_SERIES = 65_000

BUCKETS_PER_SPAN = 60
# A delayed window keeps its buckets all through the delay.
MAX_DELAY_IN_SPANS = 1000


Export = Literal[
    "npv",
    "fpr",
    "prevalence",
    "mcc",
    "balanced_accuracy",
    "majority_accuracy",
    "macro",
    "weighted",
    "roc_auc",
    "average_precision",
    "calibration_error",
    "all",
]
Costs = dict[str, dict[str, Annotated[float, Field(ge=0)]]]  # By actual, then predicted class.


class Window(Section):
    name: Text
    span_ms: DurationMs = Field(alias="span")
    clock: Literal["arrival", "prediction"] = "arrival"
    delay_ms: DelayMs = Field(0, alias="delay")

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, given: Any) -> Any:
        if isinstance(given, dict):
            return {"name": given.get("span", "window")} | given
        if isinstance(given, cls):
            return given
        parse_span(given)  # Here, so that a mistake is not put down to a key that nobody wrote.
        return {"name": given, "span": given}

    @model_validator(mode="after")
    def _check_clock(self) -> Self:
        if self.clock == "arrival" and self.delay_ms:
            raise KeyedError(("delay",), "needs clock: prediction; add that, or drop the delay")
        if self.delay_ms > MAX_DELAY_IN_SPANS * self.span_ms:
            raise KeyedError(("delay",), f"is over {MAX_DELAY_IN_SPANS} spans; widen the span")
        return self

    @property
    def bucket_ms(self) -> int:
        return self.span_ms // BUCKETS_PER_SPAN

    @property
    def reach_ms(self) -> int:
        """The furthest behind the clock that the window's oldest bucket can begin."""
        return self.span_ms + self.delay_ms + self.bucket_ms


class DefaultLabel(Section):
    value: str
    after_ms: DurationMs = Field(alias="after")


class Limits(Section):
    models: int = Field(200, ge=1)
    versions: int = Field(200, ge=1)
    segment_values: int = Field(100, ge=1, le=MAX_SEGMENT_VALUES)

    @model_validator(mode="after")
    def _check_total(self) -> Self:
        if self.models * self.versions > MAX_SERIES:
            raise ValueError(f"models times versions must be at most {MAX_SERIES}; lower one")
        return self


class TaskConfig(Section):
    predictions: Predictions = Predictions()
    labels: Labels = Labels()
    classes: Annotated[Items[Text], Field(min_length=2, max_length=MAX_CLASSES)] = ("0", "1")
    positive: str | None = None
    threshold: float | None = None
    stated_horizon_ms: DurationMs | None = Field(None, alias="horizon")
    default_label: DefaultLabel | None = None
    windows: Annotated[Items[Window], Field(min_length=1)] = tuple(
        Window.model_validate(span) for span in ("5m", "1h", "1d")
    )
    segments: Annotated[Items[FieldPath], Field(max_length=MAX_SEGMENTS)] = ()
    costs: Costs = Field(default_factory=dict)
    export: Items[Export] = ()
    alerts: Rules = DEFAULT_RULES
    stale_after_ms: DurationMs = Field(MINUTE_MS, alias="stale_after")
    sample: float = Field(1.0, gt=0, le=1)
    ids_on_disk: bool = False
    limits: Limits = Limits()

    @property
    def horizon_ms(self) -> int:
        return self.stated_horizon_ms or max(7 * DAY_MS, self.default_after_ms)

    @property
    def default_after_ms(self) -> int:
        return self.default_label.after_ms if self.default_label else 0

    @property
    def max_lateness_ms(self) -> int | None:
        """How long after it was made a prediction can arrive, and still get its default label
        before a window that waits for defaults shows it. None if there is no such window.
        """
        after_ms = self.default_after_ms
        spare = [w.delay_ms - after_ms for w in self.windows if 0 < after_ms <= w.delay_ms]
        return min(spare, default=None)

    @property
    def reach_ms(self) -> int:
        return max(window.reach_ms for window in self.windows)

    @cached_property
    def positive_class(self) -> str | None:
        """The positive class as `classes` spells it, or None where each class is scored."""
        if self.positive is not None:
            return self.declared_class(self.positive)
        is_zero_one = {class_key(name) for name in self.classes} == {class_key("0"), class_key("1")}
        return self.declared_class("1") if is_zero_one else None

    @property
    def scored_classes(self) -> tuple[str, ...]:
        return self.classes if self.positive_class is None else (self.positive_class,)

    @property
    def topics(self) -> dict[Stream, str]:
        """The streams that come from Kafka. The others come over HTTP."""
        return {stream: topic for stream in STREAMS if (topic := self.source(stream).topic)}

    @property
    def score_rules(self) -> str:
        """A stored score means the same for as long as this does."""
        fields = self.predictions.fields.model_dump_json(include={"score", "scores"})
        return f"{self.positive_class and class_key(self.positive_class)} {fields}"

    def source(self, stream: Stream) -> Source:
        return self.labels if stream == "labels" else self.predictions

    def exports(self, name: str) -> bool:
        return name in self.export or "all" in self.export

    def watched_classes(self, alert: RatioRule) -> tuple[str, ...]:
        """Accuracy has no class, which is written as the empty name."""
        if alert.metric == "accuracy":
            return ("",)
        named = alert.class_name and self.declared_class(alert.class_name)
        return (named,) if named else self.scored_classes

    def declared_class(self, spelling: str) -> str | None:
        key = class_key(spelling)
        return next((name for name in self.classes if class_key(name) == key), None)

    @model_validator(mode="after")
    def _check_classes(self) -> Self:
        _refuse_repeats("classes", map(class_key, self.classes), "case and padding do not count")
        require_class(self.positive, self.classes, "positive")
        if self.positive is not None and len(self.classes) > 2:
            raise KeyedError(("positive",), "is for two classes; remove it to score each class")
        if self.threshold is not None and self.positive_class is None:
            raise KeyedError(("threshold",), "needs two classes, one of them named as positive")
        if self.default_label:
            require_class(self.default_label.value, self.classes, "default_label", "value")
        for actual, row in self.costs.items():
            require_class(actual, self.classes, "costs", actual)
            for predicted in row:
                require_class(predicted, self.classes, "costs", actual, predicted)
        if self.default_after_ms > self.horizon_ms:
            needed = format_duration(self.default_after_ms)
            raise KeyedError(("horizon",), f"ends before default_label.after; raise it to {needed}")
        return self

    @model_validator(mode="after")
    def _check_streams(self) -> Self:
        _refuse_repeats("segments", self.segments, "remove one")
        check_streams(self.predictions, self.labels, self.classes, self.segments)
        return self

    @model_validator(mode="after")
    def _check_alerts(self) -> Self:
        names = [window.name for window in self.windows]
        _refuse_repeats("windows", names, "give it another name")
        for index, rule in enumerate(self.alerts):
            if isinstance(rule, FloorRule) and rule.window not in names:
                raise KeyedError(
                    ("alerts", index, "window"),
                    f'"{rule.window}" is not a window; add it, or use one of {", ".join(names)}',
                )
            if isinstance(rule, DropRule) and rule.segments and not self.segments:
                raise KeyedError(
                    ("alerts", index, "segments"), "needs the task's segments; list some"
                )
            if isinstance(rule, RatioRule):
                require_class(rule.class_name, self.classes, "alerts", index, "class")
                if rule.class_name is not None and rule.metric == "accuracy":
                    raise KeyedError(("alerts", index, "class"), "accuracy has no class; remove it")
            for earlier, other in enumerate(self.alerts[:index]):
                if self._would_share_series(rule, other):
                    raise KeyedError(("alerts", index), f"repeats alerts[{earlier}]; rename it")
        return self

    def _would_share_series(self, one: AnyRule, other: AnyRule) -> bool:
        if isinstance(one, FeedRule) or isinstance(other, FeedRule):
            return one.title == other.title
        return (
            (one.title, getattr(one, "window", "")) == (other.title, getattr(other, "window", ""))
            and (other.model is None or one.covers(other.model))
            and not set(self.watched_classes(one)).isdisjoint(self.watched_classes(other))
        )


def _refuse_repeats(key: str, identities: Iterable[Hashable], remedy: str) -> None:
    first_index: dict[Hashable, int] = {}
    for index, identity in enumerate(identities):
        if first_index.setdefault(identity, index) != index:
            raise KeyedError((key, index), f"repeats {key}[{first_index[identity]}]; {remedy}")
