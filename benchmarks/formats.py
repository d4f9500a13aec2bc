"""What it costs to split and decode each shape of JSON, from Kafka's bytes to a block of events.

python -m benchmarks.formats
"""

import time

from monitor.config.task import TaskConfig
from monitor.core.events import FILTERED
from monitor.decode.decoder import Decoder
from monitor.sources.kafka.batches import Fetch, new_scratch
from tests.support import recipes
from tests.support.recipes import Message, batch_of, cloud_event, recipe, tensor, v2_response

FETCH_BYTES = 1 << 20
ROUNDS_PER_RUN = 30


def kserve_v2(id, predicted):
    return cloud_event(id, v2_response(tensor("predict", [[predicted]])))


def batch(id, predicted):
    rows = [{"id": f"{id}-{n}", "class": (predicted + n) % 2} for n in range(32)]
    return Message({"model": "fraud-detector", "items": rows})


def debezium(id, actual):
    return recipes.change("c", id, None, {"is_fraud": actual, "reviewed_by": "analyst-17"})


# Each shape's recipe, and a message for an id and a class.
SHAPES = {
    "flat": ("A Python model server", recipes.plain),
    "nested, key and header": ("Nested fields, keys and headers", recipes.nested),
    "filtered": (
        "One topic for both",
        lambda id, p: Message(recipes.plain(id, p).value | {"type": "scored"}),
    ),
    "scores by class": ("A score for each class", recipes.with_scores),
    "batches of 32": ("Batches", batch),
    "kserve V1": ("KServe", lambda id, p: recipes.kserve_v1(id, [p])),
    "kserve V1, structured": ("KServe", lambda id, p: recipes.kserve_v1(id, [p], prefix="")),
    "kserve v2": ("KServe", kserve_v2),
    "seldon": ("Seldon Core 2", lambda id, p: recipes.seldon(id, tensor("predict", [[p]]))),
    "seldon, scores": ("Seldon Core 2", lambda id, p: recipes.probabilities(id, [p])),
    "sagemaker": ("SageMaker", lambda id, p: recipes.capture(id, f"{recipes.score_of(p)}\n")),
    "sagemaker, base64": (
        "SageMaker",
        lambda id, p: recipes.capture(id, f"{recipes.score_of(p)}\n", "BASE64"),
    ),
    "debezium": ("Debezium", debezium),
}


class Shape:
    def __init__(self, heading, write):
        config = TaskConfig.model_validate(recipe(heading))
        stream = "labels" if write is debezium else "predictions"
        count = FETCH_BYTES // (len(batch_of([write("0" * 36, 0)] * 100)) // 100)
        self.fetched = batch_of([write(f"{n:036}", int(n % 7 == 0)) for n in range(count)])
        self._decoder, self._scratch = Decoder(config, stream, config.classes), new_scratch()
        (block,) = self._decode()
        assert (block.events["kind"] < FILTERED).all(), "some events were not read"
        self.events, self.seconds = len(block.events), []

    def _decode(self):
        return list(map(self._decoder.decode, Fetch(self.fetched, 0, []).payloads(self._scratch)))

    def time(self):
        started_at = time.thread_time()
        self._decode()
        self.seconds.append(time.thread_time() - started_at)


def formats(_broker, _topics, runs):
    """Decoding alone, in fetches of 1 MB, by CPU time. Each must keep half of flat JSON's MB/s."""
    shapes = {name: Shape(*shape) for name, shape in SHAPES.items()}
    for _ in range(runs * ROUNDS_PER_RUN):  # In turns, so that a busy spell slows all alike.
        for shape in shapes.values():
            shape.time()
    flat_rate = None
    for name, shape in shapes.items():
        seconds = sorted(shape.seconds)[len(shape.seconds) // 2]
        rate = len(shape.fetched) / seconds
        flat_rate = flat_rate or rate
        print(
            f"  {name:<26} {shape.events / seconds:>10,.0f} events/s {rate / 1e6:>6,.0f} MB/s "
            f"{rate / flat_rate:>5.0%} of flat{'' if 2 * rate >= flat_rate else '  MISSED'}"
        )


if __name__ == "__main__":
    formats(None, None, 3)
