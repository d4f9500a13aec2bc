"""Steady traffic, from a thread, that knows what the daemon should end up counting."""

import http.client
import random
import threading
from collections import Counter, deque

from tests.support.topics import flush, produce, topic_of

IDS_PER_ROUND = 200


class Load:
    """Each id gets a prediction and a later label, and some labels are then corrected.

    A stream with no topic is posted to the daemon, and sent again until it is acknowledged.
    """

    def __init__(self, daemon, name, topics, seed=0):
        self._daemon, self._name, self._task = daemon, name, daemon.config["tasks"][name]
        self._producer, self._random = topics.producer(), random.Random(seed)
        self._stopping, self._thread = (
            threading.Event(),
            threading.Thread(target=self._run, daemon=True),
        )
        self.matrix, self.outcomes, self.unacknowledged = Counter(), Counter(), Counter()

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, error, *_):
        self._stopping.set()
        if error is None:
            self._thread.join()
            flush(self._producer)

    def check(self, scrape):
        assert scrape.matrix("1d", task=self._name) == +self.matrix
        for (stream, outcome), count in self.outcomes.items():
            assert (
                scrape.value("events_total", task=self._name, stream=stream, outcome=outcome)
                == count
            )
        for stream in ("predictions", "labels"):
            # Only a request whose reply was lost may have been seen twice.
            repeats = scrape.value(
                "events_total", task=self._name, stream=stream, outcome="duplicate"
            )
            assert repeats <= self.unacknowledged[stream]

    def _run(self):
        rng, pending, first = self._random, deque(), 0
        while not self._stopping.wait(0.02) or pending:
            if not self._stopping.is_set():
                pending.append([(n, rng.choice("01")) for n in range(first, first + IDS_PER_ROUND)])
                first += IDS_PER_ROUND
                self._send("predictions", [{"id": n, "prediction": p} for n, p in pending[-1]])
                self.outcomes["predictions", "accepted"] += IDS_PER_ROUND
            if len(pending) > 20 or self._stopping.is_set():
                self._send("labels", list(self._labels(pending.popleft())))

    def _labels(self, predictions):
        for number, predicted in predictions:
            actual = self._random.choice("01")
            if self._random.random() < 0.1:
                yield {"id": number, "label": 1 - int(actual), "time": 1}
                self.outcomes["labels", "revised"] += 1
            yield {"id": number, "label": actual, "time": 2}
            self.outcomes["labels", "accepted"] += 1
            self.matrix[actual, predicted] += 1

    def _send(self, stream, events):
        if stream in self._task:
            produce(self._producer, topic_of(self._task, stream), events)
            return
        while True:
            try:
                if self._daemon.post(self._name, stream, events)[0] == 200:
                    return
            except (OSError, http.client.HTTPException):
                pass
            self.unacknowledged[stream] += len(events)
            threading.Event().wait(0.02)
