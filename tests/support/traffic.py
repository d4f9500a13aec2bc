"""Days of a model's life, on the engine's clock, with labels that come when a test says."""

import heapq
import itertools
import random

HOUR_S, DAY_S = 3600, 86_400
STEP_S = 1800


def at_once(_now_s, _rng):
    return 0


def in_minutes(_now_s, rng):
    return rng.choice([120, 300])


def nightly(now_s, _rng):
    return DAY_S - now_s % DAY_S


def within_days(_now_s, rng):
    return STEP_S * rng.randrange(4 * DAY_S // STEP_S)


class Traffic:
    """Only positives are sent, as recall depends on nothing else."""

    def __init__(self, engine, per_step, hits=at_once, misses=at_once, seed=0, batch_order=1):
        self.engine, self._per_step, self.delays = engine, per_step, {1: hits, 0: misses}
        self._random, self._ids, self._due = random.Random(seed), itertools.count(), []
        self._batch_order = batch_order

    def run(self, days, recall, **fields):
        for _ in range(round(days * DAY_S / STEP_S)):
            self.predict(self._per_step, recall, **fields)
            self.pass_time(STEP_S)
        return self.engine

    def predict(self, count, recall, **fields):
        now_s, events = self.engine.now_ms // 1000, []
        for number in itertools.islice(self._ids, count):
            prediction = int(self._random.random() < recall)
            events.append({"id": number, "prediction": prediction, **fields})
            heapq.heappush(
                self._due, (now_s + self.delays[prediction](now_s, self._random), number)
            )
        self.engine.send("predictions", events)

    def pass_time(self, seconds):
        until_s = self.engine.now_ms // 1000 + seconds
        while self._due and self._due[0][0] <= until_s:
            due_s, labels = self._due[0][0], []
            while self._due and self._due[0][0] == due_s:
                labels.append({"id": heapq.heappop(self._due)[1], "label": 1})
            self.engine.wait(max(0, due_s - self.engine.now_ms / 1000))
            # A large batch takes a while, and is judged as it comes.
            labels = labels[:: self._batch_order]
            size = max(self._per_step, len(labels) // 20)
            for start in range(0, len(labels), size):
                self.engine.send("labels", labels[start : start + size]).now_ms += 1000 * (
                    len(labels) > size
                )
        self.engine.wait(max(0, until_s - self.engine.now_ms / 1000))
