"""Alerts on the feeds themselves, each judged against its own past."""

from collections.abc import Iterator, Sequence

import numpy as np
from pydantic import BaseModel

from monitor.config.alerts import FeedRule
from monitor.config.task import STREAMS, Stream, TaskConfig
from monitor.config.values import DAY_MS, MINUTE_MS, SECOND_MS, format_rough_duration
from monitor.core.alerts.notice import AlertId, Finding
from monitor.core.events import DELETION, LABEL, PREDICTION
from monitor.core.jit import Array, kernel

_TIMES_USUAL = 3
_MEMORY_DAYS = 35
_FEWEST_EVENTS = 30
_EVENTS_TO_RESUME = 3
_PAUSES_PER_BATCH = 16
_BRIEF_PAUSE_MS = 5 * MINUTE_MS

_LABELS_PER_BLOCK = 50
_MISSING_MATCHES = 50
_MATCH_MEMORY = 1_000_000


def _telling(pauses_ms: Array) -> list[int]:
    """The indexes of the longest pauses, and of the first to set a record."""
    if not len(long := np.flatnonzero(pauses_ms >= SECOND_MS)):
        return []
    longest = long[np.argsort(pauses_ms[long])[-_PAUSES_PER_BATCH:]]
    # What is usual depends on the pauses that came first, too.
    records = long[np.diff(np.maximum.accumulate(pauses_ms[long]), prepend=0) > 0]
    return sorted({*longest.tolist(), *records[:_PAUSES_PER_BATCH].tolist()})


class Rhythm(BaseModel):
    """When one stream's valid events come."""

    watched_ms: int = 0
    first_ms: int = 0
    last_ms: int = 0
    events: int = 0
    # The longest pause of each recent day. An unusual one, such as a weekend, has to come twice.
    usual_ms: dict[int, int] = {}
    unusual_ms: dict[int, int] = {}

    @property
    def longest_pause_ms(self) -> int:
        return max([0, *self.usual_ms.values(), *sorted(self.unusual_ms.values())[:-1]])

    def patience_ms(self, at_least_ms: int) -> int | None:
        """The longest silence that is no cause for alarm. None until there is a rhythm."""
        slowest_ms = max(self.longest_pause_ms, self.first_ms - self.watched_ms)
        is_known = self.last_ms - self.first_ms >= max(at_least_ms, _TIMES_USUAL * slowest_ms)
        if self.events >= _FEWEST_EVENTS and is_known:
            return max(at_least_ms, _TIMES_USUAL * self.longest_pause_ms)
        return None

    def observe(self, arrivals_ms: Array) -> None:
        if not len(arrivals_ms):
            return
        if not self.events:
            self.first_ms = self.last_ms = int(arrivals_ms[0])
        events, pauses_ms = self.events, np.diff(arrivals_ms, prepend=self.last_ms)
        for index in _telling(pauses_ms):
            pause_ms, ended_ms = int(pauses_ms[index]), int(arrivals_ms[index])
            self.events, self.last_ms = events + index, ended_ms - pause_ms
            is_unusual = pause_ms > (self.patience_ms(_BRIEF_PAUSE_MS) or pause_ms)
            pauses, today = self.unusual_ms if is_unusual else self.usual_ms, ended_ms // DAY_MS
            pauses[today] = max(pauses.get(today, 0), pause_ms)
        self.events, self.last_ms = events + len(arrivals_ms), int(arrivals_ms[-1])
        for pauses in (self.usual_ms, self.unusual_ms):
            for day in [day for day in pauses if day < self.last_ms // DAY_MS - _MEMORY_DAYS]:
                del pauses[day]


class Matching(BaseModel):
    """The share of labels that find a prediction, block by block."""

    seen: tuple[int, int] = (0, 0)  # The labels accepted and joined, when the last block closed.
    labels: float = 0
    matches: float = 0
    good_blocks: int = 0
    # The run of blocks, up to now, that matched at under half the usual share.
    poor_labels: int = 0
    poor_matches: int = 0
    poor_since_ms: int = 0
    longest_poor: int = 0

    @property
    def usual_share(self) -> float:
        return self.matches / max(self.labels, 1)

    @property
    def is_broken(self) -> bool:
        missing = self.poor_labels * self.usual_share - self.poor_matches
        return missing >= _MISSING_MATCHES and self.poor_labels > _TIMES_USUAL * self.longest_poor

    def observe(self, accepted: int, joined: int, clock_ms: int, is_firing: bool) -> None:
        labels = accepted - self.seen[0]
        if labels < _LABELS_PER_BLOCK:
            return
        # Labels that came first match later and in bulk, which says nothing of this block.
        matches, self.seen = min(labels, joined - self.seen[1]), (accepted, joined)
        if matches < labels * self.usual_share / 2:
            self.poor_since_ms = self.poor_since_ms if self.poor_labels else clock_ms
            self.poor_labels += labels
            self.poor_matches += matches
            return
        if not is_firing:
            self.longest_poor = max(self.longest_poor, self.poor_labels)
            labels, matches = labels + self.poor_labels, matches + self.poor_matches
        kept = min(1.0, _MATCH_MEMORY / (self.labels + labels))
        self.labels, self.matches = (self.labels + labels) * kept, (self.matches + matches) * kept
        self.longest_poor = round(self.longest_poor * kept)
        self.poor_labels = self.poor_matches = 0
        self.good_blocks += matches > 0


class FeedsState(BaseModel):
    rhythms: dict[Stream, Rhythm] = {stream: Rhythm() for stream in STREAMS}
    matching: Matching = Matching()
    fired_on: dict[str, int] = {}  # By alert: the count of events, or good blocks, when it fired.


@kernel
def _split_arrivals(events: Array, of_predictions: Array, of_labels: Array) -> tuple[int, int]:
    predictions = labels = 0
    for event in events:
        of_predictions[predictions] = of_labels[labels] = event.arrival_ms
        predictions += event.kind == PREDICTION
        labels += (event.kind == LABEL) | (event.kind == DELETION)
    return predictions, labels


def arrivals_of(events: Array) -> list[Array]:
    """Those of each stream's valid events."""
    of_predictions, of_labels = np.empty((len(STREAMS), len(events)), np.int64)
    predictions, labels = _split_arrivals(events, of_predictions, of_labels)
    return [of_predictions[:predictions], of_labels[:labels]]


class Feeds:
    def __init__(self, config: TaskConfig, state: FeedsState) -> None:
        self._config, self._state = config, state
        self._rules = [rule for rule in config.alerts if isinstance(rule, FeedRule)]
        state.fired_on = {
            r.title: state.fired_on[r.title] for r in self._rules if r.title in state.fired_on
        }
        self._listening_ms = 0

    def rhythm(self, stream: Stream) -> Rhythm:
        return self._state.rhythms[stream]

    def observe(
        self, arrivals: Sequence[Array], accepted_labels: int, joined_labels: int, clock_ms: int
    ) -> None:
        """`arrivals` are those of each stream's valid events, in order."""
        self._listening_ms = self._listening_ms or clock_ms
        first_ms = min(int(times_ms[:1].min(initial=clock_ms)) for times_ms in arrivals)
        for stream, times_ms in zip(STREAMS, arrivals, strict=True):
            rhythm = self._state.rhythms[stream]
            rhythm.watched_ms = rhythm.watched_ms or first_ms
            rhythm.observe(times_ms)
        is_firing = any(
            r.feed == "labels_unmatched" and r.title in self._state.fired_on for r in self._rules
        )
        self._state.matching.observe(accepted_labels, joined_labels, clock_ms, is_firing)

    def findings(self, clock_ms: int) -> Iterator[Finding]:
        for rule in self._rules:
            judge = self._judge_matching if rule.feed == "labels_unmatched" else self._judge_rhythm
            if finding := judge(rule, self._state.fired_on.get(rule.title), clock_ms):
                yield finding

    def _judge_rhythm(self, rule: FeedRule, fired_on: int | None, clock_ms: int) -> Finding | None:
        stream: Stream = "labels" if rule.feed == "labels_stalled" else "predictions"
        rhythm = self._state.rhythms[stream]
        last_ms = rhythm.last_ms or rhythm.watched_ms
        # Nobody could push events while the daemon was down.
        silent_ms = clock_ms - max(
            last_ms, 0 if stream in self._config.topics else self._listening_ms
        )
        patience_ms = rhythm.patience_ms(rule.after_ms)
        is_silent = silent_ms > (
            patience_ms
            or max(rule.after_ms, self._config.horizon_ms, _TIMES_USUAL * rhythm.longest_pause_ms)
        )
        if fired_on is None and is_silent:
            summary = f"no valid {stream} for {format_rough_duration(clock_ms - last_ms)}"
            if patience_ms:
                usual = format_rough_duration(max(1000, rhythm.longest_pause_ms))
                summary += f"; they usually pause for {usual} at most"
            return self._fire(rule, rhythm.events, last_ms, summary)
        if fired_on is not None and not is_silent and rhythm.events >= fired_on + _EVENTS_TO_RESUME:
            return self._resolve(rule, f"{stream} are arriving again")
        return None

    def _judge_matching(
        self, rule: FeedRule, fired_on: int | None, clock_ms: int
    ) -> Finding | None:
        matching, labels = self._state.matching, self._state.rhythms["labels"]
        if fired_on is not None:
            is_mended = matching.good_blocks > fired_on and not matching.poor_labels
            return self._resolve(rule, "labels match predictions again") if is_mended else None
        if matching.is_broken and clock_ms - matching.poor_since_ms >= rule.after_ms:
            share = matching.poor_matches / matching.poor_labels
            summary = (
                f"{share:.0%} of the last {matching.poor_labels:,} labels matched a prediction; "
                f"usually {matching.usual_share:.0%} do"
            )
            return self._fire(rule, matching.good_blocks, matching.poor_since_ms, summary)
        # At first, labels are for predictions from before our time. After a horizon they are not.
        accepted, joined = matching.seen
        if accepted and not joined and clock_ms - labels.first_ms > self._config.horizon_ms:
            summary = f"none of {accepted:,} labels has matched a prediction; compare their ids"
            return self._fire(rule, matching.good_blocks, labels.first_ms, summary)
        return None

    def _fire(self, rule: FeedRule, count: int, began_ms: int, summary: str) -> Finding:
        self._state.fired_on[rule.title] = count
        return Finding(AlertId(rule.title), None, began_ms=began_ms, summary=summary)

    def _resolve(self, rule: FeedRule, summary: str) -> Finding:
        del self._state.fired_on[rule.title]
        return Finding(AlertId(rule.title), "recovered", summary=summary)
