"""Compiles the kernels, or loads them from Numba's cache, before any event has to wait for it."""

import sys
import tempfile
from pathlib import Path

import numpy as np

from monitor.cli import main
from monitor.config.task import STREAMS, TaskConfig
from monitor.core.alerts.bins import TRIAL
from monitor.core.alerts.detector import Detector
from monitor.core.events import PUSHED, Layout
from monitor.core.scores.matrices import chance_of_at_most
from monitor.core.snapshot import Checkpoint
from monitor.core.task import Task
from monitor.core.windows.counts import NO_COUNTS, add
from monitor.decode.decoder import Decoder
from monitor.evaluation.estimates import pool_violators
from monitor.sources.http_body import split_body
from monitor.sources.kafka.batches import Fetch, new_scratch

_ANY_TIME_MS = 1_800_000_000_000


def warm_up() -> None:
    config = TaskConfig()
    task = Task(config, Checkpoint())
    event = b'{"id": 1, "prediction": 1, "label": 1}'
    for stream, body in zip(STREAMS, (event, b"[" + event + b"]"), strict=True):
        block = Decoder(config, stream, config.classes).decode(split_body(body))
        task.declare(Layout(stream, frozenset([PUSHED])), _ANY_TIME_MS)
        task.push(stream, block, _ANY_TIME_MS)
    task.advance()
    task.checkpoint(task.snapshot())
    chance_of_at_most(0, 1, 0.5)
    pool_violators(np.zeros(0, np.int64), np.zeros(0), np.zeros(0), np.zeros(0, np.int64))
    add(NO_COUNTS, NO_COUNTS)
    _see_a_drop()
    _open_an_envelope()
    list(Fetch(b"", 0, []).payloads(new_scratch()))


def _open_an_envelope() -> None:
    source = {"envelope": "sagemaker", "fields": {"id": "$header.id | $key"}}
    config = TaskConfig.model_validate({"predictions": source})
    capture = b'{"captureData": {"endpointOutput": {"data": "MQ==", "encoding": "BASE64"}}}'
    Decoder(config, "predictions", config.classes).decode(split_body(capture))


def _see_a_drop() -> None:
    detector, trials = Detector(), np.zeros(300, TRIAL)
    trials["cohort_ms"], trials["weight"] = np.arange(1, len(trials) + 1), 1
    trials["is_miss"][-30:] = True
    detector.add(trials)
    detector.judge(_ANY_TIME_MS)


def _make_reports() -> None:
    files = {"a.csv": "prediction,label\n1,1\n0,0\n", "a.jsonl": '{"prediction": 1, "label": 0}\n'}
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            (path := Path(folder, name)).write_text(text)
            main(["report", str(path), "--chunk", "1", "--output", f"{path}.json"])


if __name__ == "__main__":
    warm_up()
    if sys.argv[1:] == ["--reports"]:
        _make_reports()
