"""Drives the core by hand, on a clock that the test moves."""

import json

import numpy as np

from monitor.config.task import STREAMS, TaskConfig
from monitor.core.events import PUSHED, Layout
from monitor.core.jit import as_bytes
from monitor.core.snapshot import Checkpoint
from monitor.core.task import Task
from monitor.core.windows.counts import split_cell, split_group
from monitor.decode.decoder import Decoder
from monitor.decode.payloads import RECORD, Payloads
from monitor.store.folder import TaskFolder
from tests.support.examples import events_for

START_MS = 1_800_057_600_000  # A midnight, so that buckets begin on round times.


def payloads_of(events, first_offset=0, timestamps=0):
    bodies = [e if isinstance(e, bytes) else json.dumps(e).encode() for e in events]
    lengths = np.array([len(body) for body in bodies], np.int64)
    records = np.zeros(len(bodies), RECORD)
    records["stop"] = np.cumsum(lengths)
    records["start"] = records["stop"] - lengths
    records["offset"] = first_offset + np.arange(len(bodies))
    records["timestamp_ms"] = timestamps
    return Payloads(as_bytes(b"".join(bodies)), records)


def cells_of(snapshot, window):
    """Counts by model, segment value (None for the whole), actual and predicted class."""
    view, cells = snapshot.windows[window], {}
    values = {field.slot: field.values for field in snapshot.ledger.names.segments.values()}
    for key, count in view.counts.T.tolist():
        group, actual, predicted = split_cell(key)
        code, slot, value = split_group(group)
        segment = values[slot][value] if slot else None
        cell = view.series[code].model, segment, view.classes[actual], view.classes[predicted]
        cells[cell] = cells.get(cell, 0) + count
    return cells


class Engine:
    """A task whose streams are both pushed. Given a folder, it commits after each step."""

    def __init__(self, folder=None, now_ms=START_MS, **settings):
        self.config, self.now_ms = TaskConfig.model_validate(settings), now_ms
        self.folder = TaskFolder(folder, self.config) if folder else None
        self.task = self.folder.task if folder else Task(self.config, Checkpoint())
        self.transitions, self.notices = [], []
        self.lag_ms = 0  # How far the time of day is ahead, as on a backlog.
        for stream in STREAMS:
            self.task.declare(Layout(stream, frozenset([PUSHED])), self.now_ms)
        self.wait(0)

    def reopen(self, **settings):
        self.folder.close()
        return Engine(self.folder.path, self.now_ms, **settings)

    def wait(self, seconds):
        self.now_ms += round(seconds * 1000)
        for stream in STREAMS:
            self.task.push(stream, None, self.now_ms)
        self.task.advance()
        self.snapshot = self.task.snapshot(judged_at_ms=self.now_ms + self.lag_ms)
        self.transitions += [notice.reason or "firing" for notice in self.snapshot.new_notices]
        self.notices += self.snapshot.new_notices
        if self.folder:
            self.folder.commit(self.task.checkpoint(self.snapshot))
        return self

    def send(self, stream, events):
        decoder = Decoder(self.config, stream, self.task.catalog.names.classes)
        self.task.push(stream, decoder.decode(payloads_of(events)), self.now_ms)
        return self.wait(0)

    def predict(self, id, prediction, **fields):
        return self.send("predictions", [{"id": id, "prediction": prediction, **fields}])

    def label(self, id, label, **fields):
        return self.send("labels", [{"id": id, "label": label, **fields}])

    def score(self, matrix, **fields):
        """Sends new ids that make up `matrix`."""
        prefix = f"{self.snapshot.ledger.outcomes['predictions']['accepted']}-"
        predictions, labels = events_for(matrix, prefix, **fields)
        return self.send("predictions", predictions).send("labels", labels)

    def matrix(self, window="1h", segment=None):
        matrix = {}
        for (_, value, *cell), count in cells_of(self.snapshot, window).items():
            if value == segment:
                matrix[tuple(cell)] = matrix.get(tuple(cell), 0) + count
        return matrix

    def ratio(self, metric, window="1h", class_name="1", row=0):
        view = self.snapshot.windows[window]
        column = 0 if metric == "accuracy" else view.column(class_name)
        return float(view.matrices.ratio(metric)[row, column])

    def outcomes(self, stream):
        return {name: n for name, n in self.snapshot.ledger.outcomes[stream].items() if n}

    @property
    def is_firing(self):
        return bool(self.snapshot.mail.firing)
