"""A seeded task and its traffic: few ids and a short horizon, so that every rule gets hit."""

import json
import math
import random
from datetime import UTC, datetime

from tests.support.engine import START_MS
from tests.support.oracle import DELETED, Event

# Times fall on a coarse grid, so that events often land exactly on a horizon or a bucket's edge.
TICK_MS = 500
# By name: the span, whether it goes by prediction time, and the delay.
WINDOWS = {
    "short": (30_000, False, 0),
    "long": (3600_000, False, 0),
    "cohort": (60_000, True, 0),
    "mature": (120_000, True, 20_000),
}
SPELLINGS = {"0": [0, 0.0, "0", False, " False"], "1": [1, 1.0, "1", True, " TRUE "]}
INVALID = [b"{", b"[]", b"", b'{"id": 1}', b'{"id": 1, "prediction": 0.93, "label": "?"}']


class Scenario:
    def __init__(self, seed):
        self.random = rng = random.Random(seed)
        self.classes = rng.choice([["0", "1"], ["cat", "dog", "fox"]])
        self.horizon_ms = rng.choice([5, 20, 60]) * 1000
        self.default = rng.choice([None, None, self.classes[0]])
        self.default_after_ms = rng.choice([2000, self.horizon_ms])
        self.pushed_stream = rng.choice([None, None, "predictions", "labels"])
        spare_ms = WINDOWS["mature"][2] - self.default_after_ms
        self.max_lateness_ms = spare_ms if self.default and spare_ms >= 0 else math.inf
        self.events = list(self._events(rng.choice([60, 400])))

    def settings(self):
        windows = [
            {"name": name, "span": f"{span // 1000}s"}
            | ({"clock": "prediction", "delay": f"{delay // 1000}s"} if by_prediction else {})
            for name, (span, by_prediction, delay) in WINDOWS.items()
        ]
        default = {"value": self.default, "after": f"{self.default_after_ms // 1000}s"}
        return {
            "classes": self.classes,
            "horizon": f"{self.horizon_ms // 1000}s",
            "windows": windows,
            "segments": ["where.region"],
            "default_label": default if self.default else None,
        }

    def _events(self, count):
        rng, arrival, used = self.random, START_MS, set()
        ids, models = rng.choice([4, 30, 150]), ["a", "b", "c"][: rng.randint(1, 3)]
        for _ in range(count):
            arrival += TICK_MS * rng.choices([0, 1, 4, 100], [50, 40, 9, 1])[0]
            name = str(2**63 + rng.randrange(ids))
            # One id's events in one millisecond, on different partitions, have no order.
            if (name, arrival) in used:
                continue
            used.add((name, arrival))
            time = rng.choice([None, arrival + TICK_MS * rng.randint(-30, 3)])
            event = Event("labels", arrival, name, rng.choice(self.classes), time)
            if rng.random() < 0.5:
                event.stream, event.model = "predictions", rng.choice(models)
                event.region = rng.choice(["eu", "eu", "eu", "us", "(missing)"])
            elif rng.random() < 0.15:
                event.value = DELETED
            if rng.random() < 0.04:
                event.value = None
            yield event

    def encode(self, event):
        rng = self.random
        if event.value is None:
            return rng.choice(INVALID)
        payload = {"id": rng.choice([event.id, int(event.id)])}
        if event.time is not None:
            stamp = datetime.fromtimestamp(event.time / 1000, UTC).isoformat()
            payload["time"] = rng.choice([stamp, event.time, event.time / 1000, event.time * 1000])
        if event.value is DELETED:
            return json.dumps(payload | {"deleted": True}).encode()
        spelt = rng.choice(SPELLINGS.get(event.value) or [event.value, f" {event.value.upper()}"])
        if event.stream == "labels":
            return json.dumps(payload | {"label": spelt}).encode()
        where = {} if event.region == "(missing)" else {"region": event.region}
        payload |= {"prediction": spelt, "model": event.model, "where": where}
        return json.dumps(payload).encode()
