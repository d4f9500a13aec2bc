"""Feeds mutated envelopes, keys and headers to the kernels, which must be checking their bounds.

python -m tests.decode.fuzz_mapping ROUNDS
"""

import random
import sys

from monitor.config.task import STREAMS, TaskConfig
from monitor.core.events import FILTERED
from monitor.core.jit import as_bytes
from monitor.decode.decoder import Decoder
from tests.support.fuzz import expect_bounds_checks, mutate
from tests.support.recipes import SOURCES, Message, capture, fetched, recipe

PAIRS = [("é😀", 1, 1), ("b", 0, 1), ("c", 1, 0)]
OUTPUTS = [
    '1,"[0.2, 0.8]"\n0,"a""b"',
    '[{"0": 0.2, "1": 0.8}]',
    "[[0.1, 0.9]]",
    "\n,\n\n\\",
    "\ud83d",
]


def cases():
    for heading, write in SOURCES.items():
        config = TaskConfig.model_validate(recipe(heading))
        for stream, messages in zip(STREAMS, write(PAIRS), strict=True):
            yield Decoder(config, stream, config.classes), messages
    fields = {"scores": "[*][1] | [*]", "id": "$key.id | $key"}
    config = TaskConfig.model_validate({"predictions": {"envelope": "sagemaker", "fields": fields}})
    captures = [capture("r", output)._replace(key={"id": "é"}) for output in OUTPUTS]
    captures += [capture("r", output, "BASE64")._replace(key=b'"k"') for output in OUTPUTS[:-1]]
    yield Decoder(config, "predictions", config.classes), captures


def damaged(rng, message):
    value, key, _ = message.encoded()
    payloads = fetched(
        [Message(value and mutate(rng, value), key and mutate(rng, key), message.headers)]
    )
    data, start = bytearray(payloads.data), payloads.records["headers_start"][0]
    if rng.random() < 0.3:  # The headers end the buffer, so a read past them is out of bounds.
        data[start:] = mutate(rng, data[start:])
        payloads.records["headers_stop"] = len(data)
    return payloads._replace(data=as_bytes(data))


if __name__ == "__main__":
    expect_bounds_checks()
    generator, all_cases, rounds, valid = random.Random(0), list(cases()), int(sys.argv[1]), 0
    for _ in range(rounds):
        decoder, samples = generator.choice([*all_cases, *all_cases[-1:] * 8])
        block = decoder.decode(damaged(generator, generator.choice(samples)))
        valid += (block.events["kind"] < FILTERED).any()
    assert rounds // 20 < valid < rounds // 2
