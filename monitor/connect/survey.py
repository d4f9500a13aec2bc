"""Measures the join: takes the newest labels, and looks back through the predictions for them.

Every label should have a prediction by now, while a new prediction may yet get its label, so this
is the one direction in which a share means something. Where there is no time to read all the
predictions, even stretches are read, and each label that is found stands for those that were not.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from monitor.config.task import TaskConfig
from monitor.config.values import DAY_MS, HOUR_MS, LONGEST_DURATION_MS
from monitor.connect.sample import Decoded, Log, Sample, Stretch, join_events
from monitor.core.arrival import EARLIEST_MS
from monitor.core.events import LABEL, NO_TIME, PREDICTION
from monitor.core.jit import Array

_MOST_FOUND = 1_000_000
_TIME_FOR_RECENT = 0.8
_FEWEST_JUDGED = 100
_STANDARD_ERRORS = 2
_SURE_STRETCHES = 3  # To miss so many by chance happens one time in twenty.
_HORIZONS_MS = (
    *(hours * HOUR_MS for hours in (1, 3, 6, 12)),
    *(days * DAY_MS for days in (1, 2, 3, 7, 14, 30, 60, 90, 180, 365, 730)),
)


class Share(NamedTuple):
    estimate: float
    low: float
    high: float


class Labels:
    """The first label of each id in a sample."""

    def __init__(self, events: Array) -> None:
        events = events[events["kind"] == LABEL]
        events = events[np.argsort(events["arrival_ms"], kind="stable")]
        self._keys, firsts = np.unique(events["key_low"], return_index=True)
        self.events = events[firsts]

    def __len__(self) -> int:
        return len(self._keys)

    def find(self, predictions: Array) -> tuple[Array, Array]:
        """Which of the predictions have a label, and the index of each one's."""
        if not len(self):
            return np.zeros(len(predictions), bool), np.zeros(0, np.int64)
        places = self._keys.searchsorted(predictions["key_low"]).clip(max=len(self) - 1)
        is_found = (self._keys[places] == predictions["key_low"]) & (
            predictions["kind"] == PREDICTION
        )
        return is_found, places[is_found]


def search(
    log: Log, labels: Array, horizon_ms: int, seconds: float
) -> Iterator[tuple[int, Stretch | None]]:
    """Each stretch that there is time for, with its era. None says that the era is all read.

    Most time goes to the recent era, which begins far enough before the labels to show late ones.
    """
    started, since_ms = time.monotonic(), max(0, time_span(labels)[0] - 2 * horizon_ms)
    for era, stretches in enumerate(log.eras(since_ms)):
        stop = started + seconds * (1 if era else _TIME_FOR_RECENT)
        for taken, stretch in enumerate(stretches):
            if taken and stretch.share and time.monotonic() > stop:
                break
            yield era, stretch
        else:
            yield era, None


def horizon_for(delay_ms: int) -> int:
    """A round one with room to spare: the slowest labels are often those of the rare class."""
    return next((ms for ms in _HORIZONS_MS if ms >= 2 * delay_ms), LONGEST_DURATION_MS)


def time_span(events: Array) -> tuple[int, int]:
    times_ms = events["arrival_ms"][events["arrival_ms"] >= EARLIEST_MS]
    return (int(times_ms.min()), int(times_ms.max())) if len(times_ms) else (0, 0)


def with_series(decoded: Decoded) -> Array:
    """The predictions, each with a hash of its model and version in place of its offset."""
    block = decoded.block
    events = block.events.copy()
    events["offset"] = 0
    for salt, column in enumerate([block.models, block.versions]):
        if column:
            hashes = np.array([hash((salt, name)) for name in column.values], np.int64)
            events["offset"] ^= hashes[column.codes]
    return events


def agreement(predicted: Array, actual: Array) -> float:
    """Cohen's kappa: 1 if they always agree, and 0 if only as often as by chance."""
    if not len(actual):
        return 0.0
    size = int(max(predicted.max(), actual.max())) + 1
    chance = np.bincount(predicted, minlength=size) @ np.bincount(actual, minlength=size)
    chance = chance / len(actual) ** 2
    return float((np.mean(predicted == actual) - chance) / (1 - chance)) if chance < 1 else 0.0


def reused_share(predictions: Array, horizon_ms: int) -> float:
    """Of events from `with_series`: those that overwrite another answer of the same model."""
    events = predictions[predictions["kind"] == PREDICTION]
    events = events[np.lexsort((events["arrival_ms"], events["offset"], events["key_low"]))]
    one, other = events[:-1], events[1:]
    is_reused = (one["key_low"] == other["key_low"]) & (one["offset"] == other["offset"])
    is_reused &= other["arrival_ms"] - one["arrival_ms"] <= horizon_ms
    is_reused &= (one["value"] != other["value"]) | (one["score"] != other["score"])
    return float(is_reused.sum() / max(1, len(events)))


@dataclass
class Era:
    read: float = 0.0  # The share of it.
    records: int = 0
    predictions: int = 0
    stretches: int = 0
    first_ms: int = 0
    last_ms: int = 0

    def add(self, stretch: Stretch, events: Array) -> None:
        self.read += stretch.share
        self.records += sum(len(batch.rows) for batch in stretch.batches)
        self.predictions += int((events["kind"] == PREDICTION).sum())
        self.stretches += 1
        if (span := time_span(events))[0]:
            self.first_ms = min(self.first_ms or span[0], span[0])
            self.last_ms = max(self.last_ms, span[1])


class Survey:
    def __init__(self, config: TaskConfig, predictions: Log, labels: Sample, seconds: float):
        self.horizon_ms = config.horizon_ms  # It may be changed afterwards.
        self.labels = Labels(labels.events(config))
        self.eras = [Era(), Era(1.0)]  # A file has no older one.
        self.found, places, stretches, eras = self._search(config, predictions, seconds)
        firsts_ms = [era.first_ms for era in self.eras if era.first_ms]
        # Of the predictions. It is 0 if either side has no times, as a file may not.
        self.first_ms = min(firsts_ms, default=0) * bool(time_span(self.labels.events)[0])

        # A label's pair is its nearest prediction.
        made_ms, known_ms = self.found["arrival_ms"], self.labels.events["arrival_ms"][places]
        delays_ms = (known_ms - made_ms) * (np.minimum(made_ms, known_ms) >= EARLIEST_MS)
        order = np.lexsort((np.abs(delays_ms), places))
        nearest = order[np.unique(places[order], return_index=True)[1]]
        self.is_judged = self._judge(delays_ms[nearest])
        nearest = nearest[self.is_judged[places[nearest]]]
        weights = 1 / np.array([era.read or 1.0 for era in self.eras])[eras]

        self.delays_ms, self._weights = delays_ms[nearest], weights[nearest]
        self._stretches = stretches[nearest]
        self.pairs = self.found[nearest], self.labels.events[places[nearest]]
        # An id that several models predict is the likelier to be found, so would count too much.
        is_joined = self.is_judged[places]
        answers = np.column_stack([self.found["offset"], places])[is_joined]
        once = np.unique(answers, axis=0, return_index=True)[1]
        series = np.unique(answers[once, 0], return_inverse=True)[1]
        self._most_of_one_series = np.bincount(series, weights[is_joined][once]).max(initial=0)

    def _search(
        self, config: TaskConfig, log: Log, seconds: float
    ) -> tuple[Array, Array, Array, Array]:
        """The predictions that have one of the labels. For each: that label, stretch and era."""
        decode, kept = log.decoder(config), 0
        found, places, origins = [], [np.zeros(0, np.int64)], []
        for era, stretch in search(log, self.labels.events, config.horizon_ms, seconds):
            if stretch is None:
                self.eras[era].read = 1.0
                continue
            if not self.eras[era].stretches:
                self.eras[era].read = 0.0
            events = join_events([with_series(decode(batch)) for batch in stretch.batches])
            self.eras[era].add(stretch, events)
            is_found, indexes = self.labels.find(events)
            found.append(events[is_found])
            places.append(indexes)
            origins.append(era)
            if (kept := kept + len(indexes)) > _MOST_FOUND:
                break
        stretches = np.repeat(np.arange(len(found)), np.array(list(map(len, found)), np.int64))
        eras = np.array(origins, np.int64)[stretches]
        return join_events(found), np.concatenate(places), stretches, eras

    def _judge(self, delays_ms: Array) -> Array:
        """Leaves out the labels whose predictions would be from before the log begins."""
        usual_ms = np.quantile(delays_ms, 0.99) if len(delays_ms) else 0
        for margin_ms in (usual_ms, 0):
            is_judged = self.labels.events["arrival_ms"] >= self.first_ms + margin_ms
            if is_judged.sum() >= _FEWEST_JUDGED:
                return np.asarray(is_judged)
        return np.ones(len(self.labels), bool)

    @property
    def is_exact(self) -> bool:
        return all(era.read == 1 for era in self.eras)

    @property
    def history_ms(self) -> int:
        """No longer delay could have been seen."""
        return max(0, time_span(self.labels.events)[1] - self.first_ms) if self.first_ms else 0

    @property
    def joined(self) -> Share:
        """The share of the labels that have a prediction within the horizon."""
        is_joined, total = np.abs(self.delays_ms) <= self.horizon_ms, max(1, self.is_judged.sum())
        weights, recent = self._weights[is_joined], self.eras[0]
        found = least = weights.sum()
        # Neighbours are found or missed together, so a stretch is one draw.
        by_stretch = np.bincount(self._stretches[is_joined], weights)
        margin = _STANDARD_ERRORS * np.sqrt(max(0, 1 - recent.read) * (by_stretch**2).sum())
        if 0 < recent.read < 1:
            least = min(found, self._most_of_one_series)
            if np.count_nonzero(by_stretch) < _SURE_STRETCHES:
                in_a_stretch = recent.predictions / recent.stretches
                margin += _SURE_STRETCHES * in_a_stretch * (1 / recent.read - 1)
        bounds = found, max(len(weights), least - margin), found + margin
        return Share(*(min(1.0, float(count / total)) for count in bounds))

    @property
    def late_share(self) -> float:
        """Of the labels that have a prediction: those that are beyond the horizon."""
        late = self._weights[np.abs(self.delays_ms) > self.horizon_ms]
        return float(late.sum() / self._weights.sum()) if len(late) else 0.0

    def delay_ms(self, quantile: float) -> int:
        """Either side may have come first."""
        delays_ms = np.abs(self.delays_ms)
        return int(np.quantile(delays_ms, quantile, weights=self._weights, method="inverted_cdf"))

    @property
    def stated_delay_ms(self) -> int:
        """The longest usual delay by the events' own times, which a backfill does not hide."""
        made_ms, known_ms = (events["time_ms"] for events in self.pairs)
        delays_ms = np.abs(known_ms - made_ms)[(made_ms != NO_TIME) & (known_ms != NO_TIME)]
        return int(np.quantile(delays_ms, 0.999)) if len(delays_ms) else 0
