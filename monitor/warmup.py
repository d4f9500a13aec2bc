"""Compiles the kernels, or loads them from Numba's cache, before any event has to wait for it."""

from monitor.config.task import STREAMS, TaskConfig
from monitor.core.events import PUSHED, Layout
from monitor.core.floors import chance_of_at_most
from monitor.core.task import Checkpoint, Task
from monitor.decode.decoder import Decoder
from monitor.sources.http_body import split_body
from monitor.sources.kafka_batches import Fetch, new_scratch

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
    list(Fetch(b"", 0, []).payloads(new_scratch()))


if __name__ == "__main__":
    warm_up()
