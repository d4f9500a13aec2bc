"""The documented rules, done the slow and obvious way. It imports nothing from the product."""

import math
from collections import Counter
from dataclasses import dataclass, field

DELETED = object()


@dataclass
class Event:
    stream: str
    arrival: int
    id: str
    value: object = None  # A class, DELETED, or None if the event is invalid.
    time: int | None = None
    model: str = "default"
    region: str = "(missing)"


@dataclass
class Prediction:
    event: Event
    time: int
    cohort: int
    arrival: int
    counted_at: int | None = None
    actual: object = None


@dataclass
class Subject:
    """All that is remembered of one id."""

    predictions: dict = field(default_factory=dict)
    label: object = None
    label_time: int = 0
    label_arrival: int = 0
    is_label_waiting: bool = False
    lone_until: int = 0  # How long a label, or a deletion, is kept with no prediction.


class Oracle:
    def __init__(
        self, events, clock, horizon, default=None, default_after=None, max_lateness=math.inf
    ):
        """`events` are in order of arrival."""
        self.clock, self.horizon, self.max_lateness = clock, horizon, max_lateness
        self.default, self.default_after = default, default_after
        self.outcomes, self.pairs, self.subjects = Counter(), [], {}
        for event in events:
            if event.value is None:
                self.outcomes[event.stream, "invalid"] += 1
                continue
            self._age(event.id, event.arrival)
            subject = self.subjects.setdefault(event.id, Subject())
            time = event.arrival if event.time is None else event.time
            take = self._take_label if event.stream == "labels" else self._take_prediction
            outcome = take(subject, event, time)
            self.outcomes[event.stream, outcome] += 1
        for name in list(self.subjects):
            self._age(name, clock)

    def waiting(self, stream):
        subjects = self.subjects.values()
        if stream == "labels":
            return sum(subject.is_label_waiting for subject in subjects)
        return sum(p.counted_at is None for s in subjects for p in s.predictions.values())

    def ids_held(self):
        return sum(max(1, len(subject.predictions)) for subject in self.subjects.values())

    def window(self, span, by_prediction=False, delay=0):
        """The (model, region, actual, predicted) of each pair in a window."""
        width, end = span // 60, self.clock - delay
        first, last = (end - span) // width, end // width - (delay > 0)
        return [
            (pair.event.model, pair.event.region, pair.actual, pair.event.value)
            for pair in self.pairs
            if pair.actual is not None
            and first <= (pair.cohort if by_prediction else pair.counted_at) // width <= last
        ]

    def _count(self, prediction, actual, now):
        if prediction.counted_at is None:
            prediction.counted_at = now
            self.pairs.append(prediction)
            self.outcomes["predictions", "joined"] += 1
        prediction.actual = actual

    def _age(self, name, now):
        subject = self.subjects.get(name)
        if subject is None:
            return
        for model, prediction in list(subject.predictions.items()):
            is_silent = self.default is not None and prediction.counted_at is None
            if is_silent and now >= prediction.arrival + self.default_after:
                self._count(prediction, self.default, prediction.arrival + self.default_after)
                self.outcomes["predictions", "defaulted"] += 1
            if prediction.counted_at is None:
                kept_from = prediction.arrival
            else:
                kept_from = max(prediction.counted_at, subject.label_arrival)
            if now - kept_from > self.horizon:
                self.outcomes["predictions", "expired"] += prediction.counted_at is None
                del subject.predictions[model]
        if not subject.predictions and now > subject.lone_until:
            self.outcomes["labels", "expired"] += subject.is_label_waiting
            del self.subjects[name]

    def _take_prediction(self, subject, event, time):
        cohort = max(min(time, event.arrival), event.arrival - self.max_lateness)
        known = subject.predictions.get(event.model)
        if known is None:
            new = subject.predictions[event.model] = Prediction(event, time, cohort, event.arrival)
            has_label = subject.label not in (None, DELETED)
            if has_label and event.arrival - subject.label_arrival <= self.horizon:
                self._count(new, subject.label, event.arrival)
            self.outcomes["labels", "joined"] += subject.is_label_waiting
            subject.is_label_waiting, subject.lone_until = False, 0
            return "accepted"
        if time < known.time:
            return "duplicate"
        known.time = time
        if (event.value, event.region) == (known.event.value, known.event.region):
            return "duplicate"
        known.event = event
        if known.counted_at is None:
            known.cohort, known.arrival = cohort, event.arrival
        return "revised"

    def _take_label(self, subject, event, time):
        previous = subject.label
        if event.value is DELETED and event.time is None:
            time = 0 if previous is None else subject.label_time
            time += previous not in (None, DELETED) and time < event.arrival
        if previous is not None and time < subject.label_time:
            return "duplicate"
        subject.label, subject.label_time = event.value, time
        if event.value == previous:
            for prediction in subject.predictions.values() if previous is not DELETED else ():
                self._count(prediction, previous, event.arrival)
            return "duplicate"
        is_alone = not subject.predictions
        if is_alone and (previous is None or event.value is not DELETED):
            subject.lone_until = event.arrival + self.horizon
        if event.value is DELETED:
            self.outcomes["labels", "expired"] += subject.is_label_waiting
            subject.is_label_waiting = False
            for prediction in subject.predictions.values():
                if prediction.counted_at is not None:
                    prediction.actual = self.default
            return "deleted"
        subject.label_arrival, subject.is_label_waiting = event.arrival, is_alone
        for prediction in subject.predictions.values():
            self._count(prediction, event.value, event.arrival)
        if previous not in (None, DELETED):
            return "revised"
        self.outcomes["labels", "joined"] += not is_alone
        return "accepted"
