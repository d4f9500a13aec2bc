"""The programs that recallwatch is measured against. Each says what it does and leaves undone.

Each takes a `Job` as JSON, prints a line when its first record is in hand, and prints its counts
when it is done. All are spared work that the daemon does: they trust record order instead of
reading `time`, ignore scores, let each id have one model, and have no expiry, alerts or metrics.
"""

import json
import math
import sys
import time
from dataclasses import dataclass


@dataclass
class Job:
    broker: str
    predictions: str
    labels: str
    partitions: int
    events: int
    pairs: int
    classes: int
    segments: list
    folder: str
    budget_s: float | None
    warm_up_s: int  # For a JIT compiler.
    shard: int = 0
    shards: int = 1
    _deadline = None

    @classmethod
    def given(cls):
        return cls(**json.loads(sys.argv[1]))

    def has_time(self):
        """The first call, made with a record in hand, starts the clock."""
        if self._deadline is None:
            print("started", flush=True)
            sys.stdin.readline()  # Waits for any other shards.
            self._deadline = time.monotonic() + (self.budget_s or math.inf)
        return time.monotonic() < self._deadline

    def finish(self, events, counts):
        """`counts` is by ((model, version, *segment values, predicted), actual)."""
        cells = [["|".join(map(str, (*cell, actual))), n] for (cell, actual), n in counts.items()]
        print(json.dumps({"events": events, "cells": cells}), flush=True)
        sys.stdin.read()  # Stays, so that it can be measured.
