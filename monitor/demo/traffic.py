"""Two versions of a fraud model, and the ground truth that follows their predictions.

Once a minute a new kind of fraud comes through one channel. To the champion it looks genuine.
"""

import heapq
import json
import math
import random
import secrets
from typing import Any, NamedTuple

from monitor.config.task import Stream
from monitor.demo.task import FRAUD, GENUINE, SEGMENT


class _Channel(NamedTuple):
    share: float
    fraud_rate: float


MODEL, CHAMPION, CHALLENGER = "card-fraud", "7", "8"
ATTACKED = "app"
CHANNELS = {
    ATTACKED: _Channel(0.35, 0.04),
    "web": _Channel(0.3, 0.02),
    "store": _Channel(0.25, 0.008),
    "phone": _Channel(0.1, 0.02),
}
_SHARES = [channel.share for channel in CHANNELS.values()]
# How far fraud stands from genuine payments in each version's eyes, in standard deviations.
_SEPARATION = {CHAMPION: 3.8, CHALLENGER: 4.1}
_DISGUISED_SEPARATION = 0.8

_PAYMENTS_PER_SECOND = 1200
_CYCLE_S, _BREAKS_AT_S, _RECOVERS_AT_S = 60, 12, 30
_LABEL_DELAY_S = (1.0, 4.0)
_INVALID_EVERY = 4000


def is_broken(elapsed_s: float) -> bool:
    return _BREAKS_AT_S <= elapsed_s % _CYCLE_S < _RECOVERS_AT_S


class Traffic:
    def __init__(self) -> None:
        self._random = random.Random(0)
        self._run = secrets.token_hex(4)  # A daemon may still hold the ids of the run before.
        self._payments = 0
        self._labels: list[tuple[float, bytes]] = []  # A heap, by when each is due.

    def until(self, elapsed_s: float) -> dict[Stream, list[bytes]]:
        """The events that have fallen due since the last call."""
        due = int(elapsed_s * _PAYMENTS_PER_SECOND)
        predictions = [event for n in range(self._payments, due) for event in self._pay(n)]
        self._payments = due
        labels = []
        while self._labels and self._labels[0][0] <= elapsed_s:
            labels.append(heapq.heappop(self._labels)[1])
        return {"predictions": predictions, "labels": labels}

    def _pay(self, number: int) -> list[bytes]:
        """Returns the payment's predictions, and sets its label aside."""
        payment, made_at_s = f"{self._run}-{number}", number / _PAYMENTS_PER_SECOND
        (channel,) = self._random.choices(list(CHANNELS), _SHARES)
        fraud_rate = CHANNELS[channel].fraud_rate
        is_fraud = self._random.random() < fraud_rate
        is_disguised = channel == ATTACKED and is_broken(made_at_s)
        predictions = []
        for version, separation in _SEPARATION.items():
            shift = _DISGUISED_SEPARATION if is_disguised and version == CHAMPION else separation
            score = _chance(self._random.gauss(shift * is_fraud, 1), separation, fraud_rate)
            predictions.append(
                {"id": payment, "model": MODEL, "version": version, "score": score}
                | {SEGMENT: channel}
            )
        label = FRAUD if is_fraud else GENUINE
        if number % _INVALID_EVERY == _INVALID_EVERY // 4:
            label = "disputed"
        elif number % _INVALID_EVERY == _INVALID_EVERY // 2:
            predictions.append({"model": MODEL, "version": CHAMPION, "score": 0.5})
        due_s = made_at_s + self._random.uniform(*_LABEL_DELAY_S)
        heapq.heappush(self._labels, (due_s, _encode({"id": payment, "label": label})))
        return [_encode(prediction) for prediction in predictions]


def _chance(evidence: float, separation: float, fraud_rate: float) -> float:
    """Bayes' rule for two normal curves, so that a healthy version's scores are calibrated."""
    odds = fraud_rate / (1 - fraud_rate) * math.exp(separation * (evidence - separation / 2))
    return round(odds / (1 + odds), 6)


def _encode(event: dict[str, Any]) -> bytes:
    return json.dumps(event).encode()
