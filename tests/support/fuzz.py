"""Feeds mutated input to the compiled code. Run with NUMBA_BOUNDSCHECK=1, any stray read raises.

python -m tests.support.fuzz ROUNDS
"""

import contextlib
import json
import random
import struct
import sys

import numpy as np
from crc32c import crc32c
from kafka.record.default_records import DefaultRecordBatchBuilder

from monitor.config.task import STREAMS, TaskConfig
from monitor.core.events import INVALID, Cause
from monitor.core.jit import as_bytes
from monitor.decode.decoder import Decoder
from monitor.decode.path_tree import build_tree
from monitor.decode.payloads import RECORD
from monitor.decode.scan import scan
from monitor.sources.http_body import BadBodyError, split_body
from monitor.sources.kafka.batches import BadFetchError, Fetch, new_scratch
from tests.support.engine import payloads_of

EVENTS = [
    b'{"id":"a\\"b\\u00e9","time":"2027-01-02T03:04:05.678+01:00","prediction":true,"label":1.0}',
    b'{"a": {"b": [1, {"c": null}, []], "d": "x"}, "id": -12.00, "label": "0", "score": 6.5e-1}',
    b' {"id":18446744073709551615,"time":1798859045.5,"model":"a-long-model-name","prediction":0}',
    b'{"id":%b,"label":0,"prediction":1,"score":-0.%b1e9,"%b":[0,10]}' % ((b"1234567890" * 4,) * 3),
    b'{"id":7,"deleted":true,"time":"2027-01-02 03:04","version":3,"score":"0.65","x":-Infinity}',
]
TREE = build_tree(["a", "a.b", "a.d", "id"])
PIECES = [*(bytes([byte]) for byte in b'"\\{}[],:-+.eE09tfn \n\x00\x7f\x80\xff'), b"\\u", b"[" * 70]
CHECKSUM_AT, CHECKED_FROM, COUNT_AT, LENGTH_AT, LENGTH_FROM = 17, 21, 57, 8, 12


def mutate(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([0, 1, 1, 1, 2, 5])):
        at = rng.randrange(len(data) + 1)
        match rng.randrange(4):
            case 0:
                del data[at:]
            case 1:
                data[at : at + rng.randrange(2)] = rng.choice(PIECES)
            case 2:
                del data[at : at + rng.randrange(12)]
            case 3:
                data[at : at + 1] = rng.randbytes(1)
    return bytes(data)


def is_json(payload):
    try:
        json.loads(payload.decode("latin-1"))
    except ValueError:
        return False
    return True


def found_in(data, spans):
    return [(data[start:stop], kind) for start, stop, kind in spans.tolist()]


def fuzz_event(rng, decoders):
    payload, decoder = mutate(rng, original := rng.choice(EVENTS)), rng.choice(decoders)
    # Alone in its buffer, so that a read past either end is out of bounds.
    block = decoder.decode(payloads_of([payload]))
    # Neither the shape of the payload before nor the bytes after may change anything.
    around = [original, payload, rng.choice(PIECES) + rng.choice(EVENTS)]
    following = decoder.decode(payloads_of(around, first_offset=-1)).events
    assert following[following["offset"] == 0].tolist() == block.events.tolist(), payload
    alone, second = (scan(*payloads_of(each)[:2], TREE)[0][-1] for each in ([payload], around[:2]))
    assert found_in(payload, alone) == found_in(original + payload, second), payload
    cause = block.events["value"][0] if block.events["kind"][0] == INVALID else None
    if cause == Cause.malformed_json:
        assert not is_json(payload), payload
    elif cause != Cause.too_deep and b"\\" not in payload:  # Unused escapes are not looked into.
        assert is_json(payload), payload
    return cause is None


def fuzz_body(rng, decoders):
    events = rng.choices(EVENTS, k=3)
    body = rng.choice([b"\n".join(events), b"[%s]" % b",".join(events)])
    with contextlib.suppress(BadBodyError):
        rng.choice(decoders).decode(split_body(mutate(rng, body)))


def build_batch(rng, codec):
    builder = DefaultRecordBatchBuilder(2, codec, False, -1, -1, -1, 1 << 20)
    for offset in range(rng.randint(1, 4)):
        key, value = rng.choice([None, b"7"]), rng.choice([None, *EVENTS])
        builder.append(offset, 10**12 + offset, key, value, [("h", b"v")][: rng.randrange(2)])
    return bytes(builder.build())


def fuzz_fetch(rng, decoders, scratch):
    batch = bytearray(mutate(rng, build_batch(rng, rng.choice([0, 0, 0, 0, 1, 2, 3, 4]))))
    if len(batch) > COUNT_AT + 4 and rng.random() < 0.9:  # Lets the damage past the first checks.
        batch[COUNT_AT : COUNT_AT + 3] = bytes(3)
        struct.pack_into(">i", batch, LENGTH_AT, len(batch) - LENGTH_FROM)
        struct.pack_into(">I", batch, CHECKSUM_AT, crc32c(batch[CHECKED_FROM:]))
    with contextlib.suppress(BadFetchError):
        for payloads in Fetch(bytes(batch), 0, []).payloads(scratch):
            rng.choice(decoders).decode(payloads)


def expect_bounds_checks():
    overlong = np.zeros(1, RECORD)
    overlong["stop"] = 20
    try:
        scan(as_bytes(b'{"abc": 1, '), overlong, build_tree([]))
    except IndexError:
        return
    raise AssertionError("reads are not being checked")


if __name__ == "__main__":
    expect_bounds_checks()
    config = TaskConfig.model_validate({"threshold": 0.65, "segments": ["a.d"]})
    both = [Decoder(config, stream, config.classes) for stream in STREAMS]
    generator, room, rounds, valid = random.Random(0), new_scratch(), int(sys.argv[1]), 0
    for _ in range(rounds):
        valid += fuzz_event(generator, both)
        fuzz_body(generator, both)
        fuzz_fetch(generator, both, room)
    assert rounds // 20 < valid < rounds // 2
