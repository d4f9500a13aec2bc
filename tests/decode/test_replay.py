"""What is read twice, after a restart or in a snapshot, counts once."""

import random

import pytest

from monitor.config.task import STREAMS, TaskConfig
from monitor.core.events import Delivery, InputId, Layout, Position
from monitor.decode.decoder import Decoder
from monitor.store.folder import TaskFolder
from tests.support.engine import START_MS, Engine
from tests.support.recipes import TIME_MS, change, fetched, recipe

PREDICTIONS, LABELS = (InputId(stream, 0) for stream in STREAMS)
NOW_MS = START_MS + 3_600_000


@pytest.mark.parametrize("seed", range(4))
def test_a_restart_never_cuts_a_batch_in_two(seed, tmp_path):
    """The labels hold the clock back, and the process dies after each step."""
    rng, config = random.Random(seed), TaskConfig.model_validate(recipe("Batches"))
    sizes = [rng.choice([1, 2, 5, 40, 700]) for _ in range(24)]
    messages = [
        {"items": [{"id": f"{n}.{row}", "class": 1} for row in range(size)]}
        for n, size in enumerate(sizes)
    ]
    strays = [0, 0, 0, 600_000, -600_000]
    timestamps = [START_MS + 5000 * n + rng.choice(strays) * (n > 0) for n in range(len(sizes))]
    decoder, stops = Decoder(config, "predictions", config.classes), set()
    for clock_ms in [*range(START_MS, START_MS + 130_000, 13_000), NOW_MS]:
        folder = TaskFolder(tmp_path, config)
        task = folder.task
        saved = dict(task.snapshot().ledger.positions).get(PREDICTIONS)
        start = saved.offset if saved else 0
        stops.add(start)
        assert task.snapshot().ledger.outcomes["predictions"]["accepted"] == sum(sizes[:start])
        block = None
        if start < len(sizes):
            unread = fetched(messages[start:], first_offset=start, timestamps=timestamps[start:])
            block = decoder.decode(unread)
        for stream in STREAMS:
            task.declare(Layout(stream, frozenset([0])), NOW_MS)
        caught_up_ms = NOW_MS if clock_ms == NOW_MS or rng.random() < 0.5 else None
        task.deliver(Delivery(PREDICTIONS, Position("p", len(sizes)), block, caught_up_ms), NOW_MS)
        task.deliver(Delivery(LABELS, Position("l", 0), caught_up_ms=clock_ms), NOW_MS)
        task.advance()
        folder.commit(task.checkpoint(snapshot := task.snapshot()))
        folder.close()
    outcomes = {name: n for name, n in snapshot.ledger.outcomes["predictions"].items() if n}
    assert outcomes == {"accepted": sum(sizes)}
    assert len(stops) > 2


def test_snapshots_and_other_updates_neither_count_twice_nor_move_a_pair():
    engine = Engine(labels=recipe("Debezium")["labels"])

    def send(op, is_fraud, at_s):
        message = change(op, 7, None, {"is_fraud": is_fraud}, TIME_MS + 1000 * at_s)
        engine.send("labels", [message.value])
        return engine.matrix("5m"), engine.matrix("1h")

    engine.predict(7, 1)
    assert send("c", True, 0) == ({("1", "1"): 1},) * 2
    engine.wait(600)
    assert send("r", True, 600) == send("u", True, 601) == ({}, {("1", "1"): 1})
    assert send("u", False, 602) == send("c", True, 0) == ({}, {("0", "1"): 1})
    assert send("u", None, 603) == ({}, {})
