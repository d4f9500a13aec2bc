"""A fraud model that breaks once a minute, and the ground truth that follows its predictions."""

import heapq
import json
import random

from monitor.config.task import Stream

PAYMENTS_PER_SECOND = 1500
_FRAUD_RATE = 0.02
_FALSE_ALARM_RATE = 0.008
_HEALTHY_RECALL, _BROKEN_RECALL = 0.93, 0.3
_CYCLE_S, _BREAKS_AT_S, _RECOVERS_AT_S = 60, 12, 30
_LABEL_DELAY_S = (1.0, 4.0)


def is_broken(elapsed_s: float) -> bool:
    return _BREAKS_AT_S <= elapsed_s % _CYCLE_S < _RECOVERS_AT_S


class Traffic:
    def __init__(self, seed: int = 0) -> None:
        self._random = random.Random(seed)
        self._payments = 0
        self._labels: list[tuple[float, int, bool]] = []  # A heap, by when each is due.

    def until(self, elapsed_s: float) -> dict[Stream, list[bytes]]:
        """The events that have fallen due since the last call."""
        due = int(elapsed_s * PAYMENTS_PER_SECOND)
        predictions = [self._predict(payment) for payment in range(self._payments, due)]
        self._payments = due
        labels = []
        while self._labels and self._labels[0][0] <= elapsed_s:
            _, payment, is_fraud = heapq.heappop(self._labels)
            labels.append(json.dumps({"id": payment, "label": _name(is_fraud)}).encode())
        return {"predictions": predictions, "labels": labels}

    def _predict(self, payment: int) -> bytes:
        made_at_s = payment / PAYMENTS_PER_SECOND
        is_fraud = self._random.random() < _FRAUD_RATE
        recall = _BROKEN_RECALL if is_broken(made_at_s) else _HEALTHY_RECALL
        is_flagged = self._random.random() < (recall if is_fraud else _FALSE_ALARM_RATE)
        due_s = made_at_s + self._random.uniform(*_LABEL_DELAY_S)
        heapq.heappush(self._labels, (due_s, payment, is_fraud))
        event = {
            "id": payment,
            "model": "card-fraud",
            "version": "7",
            "prediction": _name(is_flagged),
        }
        return json.dumps(event).encode()


def _name(is_fraud: bool) -> str:
    return "fraud" if is_fraud else "genuine"
