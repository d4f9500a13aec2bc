"""What the serializers' bytes become."""

import base64
import json
import random
import struct
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pytest
from confluent_kafka.schema_registry import SchemaReference
from confluent_kafka.schema_registry.confluent import meta_pb2
from confluent_kafka.schema_registry.confluent.type import decimal_pb2
from google.protobuf import struct_pb2, timestamp_pb2, wrappers_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.type import date_pb2

from monitor.config.task import TaskConfig
from monitor.decode.decoder import Decoder
from monitor.sources.registry.values import as_written
from tests.support.recipes import Message
from tests.support.serializers import Writer, avro_record, proto_class, proto_file, proto_message

NOON, NOON_MS = datetime(2027, 1, 2, 12, tzinfo=UTC), 1_798_891_200_000
BIG = 2**63 - 1
FLAT = {
    "AVRO": avro_record("Event", id="long", label="int"),
    "PROTOBUF": proto_class(
        proto_file("flat", proto_message("Event", id="int64", label="int32")), "Event"
    ),
    "JSON": {"title": "Event", "type": "object"},
}


def logical(kind, name, /, **details):
    return {"type": kind, "logicalType": name, **details}


def test_formats_and_frames_may_be_mixed_in_one_batch(registry, read):
    # The first is all defaults, so empty in Protobuf; the second starts with "{" in Avro.
    events = [{"id": 0, "label": 0}, {"id": -62, "label": 1}, {"id": BIG, "label": 0}]
    records = [json.dumps(event).encode() for event in events]
    for kind, schema in FLAT.items():
        for in_header in (False, True):
            write = Writer(registry, kind, schema, in_header=in_header)
            records += [
                Message(write(event, headers := []), None, dict(headers)) for event in events
            ]
    assert read(*records, None) == events * 7 + [None]
    assert read.transcoder.formats == set(FLAT)
    asked = len(registry.requests)
    read(*records)
    assert len(registry.requests) == asked


def test_avro_logical_types(registry, read):
    name, money = uuid.UUID(int=0xABCDEF), {"precision": 40, "scale": 2}
    variable = avro_record("io.debezium.data.VariableScaleDecimal", scale="int", value="bytes")
    fields = {
        "millis": (logical("long", "timestamp-millis"), NOON, NOON_MS),
        "micros": (["null", logical("long", "timestamp-micros")], NOON, NOON_MS * 1000),
        "never": (logical("long", "timestamp-millis"), BIG, BIG),
        "day": (logical("int", "date"), date(2027, 1, 2), "2027-01-02"),
        "no_day": (logical("int", "date"), 3_000_000, "10183-09-21"),
        "whole": (logical("bytes", "decimal", **money), Decimal(f"{10**35 + 1}.00"), 10**35 + 1),
        "part": (
            logical("fixed", "decimal", name="D", size=20, **money),
            Decimal("-0.05"),
            "-0.05",
        ),
        "variable": (variable, {"scale": 1, "value": b"\x46"}, 7),
        "text": (logical("string", "uuid"), str(name).upper(), str(name).upper()),
        "packed": (logical("fixed", "uuid", name="U", size=16), name.bytes, str(name)),
        "raw": ("bytes", b"\xff\xfe", "//4="),
        "scores": ({"type": "map", "values": "float"}, {"é": 0.7}, {"é": 0.7}),
        "nan": ("double", float("nan"), None),
        "kind": ({"type": "enum", "name": "Kind", "symbols": ["OK", "BAD"]}, "BAD", "BAD"),
    }
    schemas, given, expected = ({k: v[n] for k, v in fields.items()} for n in range(3))
    assert read(Writer(registry, "AVRO", avro_record("All", **schemas))(given)) == [expected]


def test_avro_references_and_a_union_of_events(registry, read):
    def refer(name, schema, *references):
        body = {"schema": json.dumps(schema), "references": [r.to_dict() for r in references]}
        return SchemaReference(name, f"a/{name}", registry.register(f"a/{name}", body)["version"])

    key = refer("shop.Key", avro_record("shop.Key", id="long"))
    guess = refer("shop.Guess", avro_record("shop.Guess", key="Key", score="float"), key)
    truth = refer("shop.Truth", avro_record("shop.Truth", key="Key", label="int"), key)
    events = [{"key": {"id": 1}, "score": 0.7}, {"key": {"id": 1}, "label": 0}]
    either = refer("either", ["shop.Guess", "shop.Truth"], guess, truth)
    frame = struct.pack(">bI", 0, registry.client().get_version(either.subject, 1).schema_id)
    assert read(frame + b"\0\2" + struct.pack("<f", 0.7), frame + b"\2\2\0") == events
    write = Writer(registry, "AVRO", avro_record("Outer", inner="shop.Guess"), [guess])
    assert read(write({"inner": events[0]})) == [{"inner": events[0]}]


def test_each_version_of_a_schema_is_read_as_it_was_written(registry, read):
    second = proto_file("flat", proto_message("Event", id="int64", label=None, truth="string"))
    old, new = {"id": 1, "label": 1}, {"id": 2, "truth": "yes"}
    schemas = {
        "AVRO": avro_record("Event", truth=["null", "string"], id="int"),
        "PROTOBUF": proto_class(second, "Event"),
    }
    for kind, schema in schemas.items():
        before, after = Writer(registry, kind, FLAT[kind])(old), Writer(registry, kind, schema)(new)
        assert read(before, after, before) == [old, new, old]


def test_protobuf_defaults_imports_and_well_known_types(registry, read):
    known = [timestamp_pb2, wrappers_pb2, struct_pb2, decimal_pb2, meta_pb2, date_pb2]
    kind = (
        "enum_type { name: 'Kind' value { name: 'OK' number: 0 } value { name: 'BAD' number: 1 }}"
    )
    shared = proto_file("shared", proto_message("Key", id="uint64"), extra=kind)
    entry = proto_message("ScoresEntry", "options { map_entry: true }", key="string", value="float")
    event = proto_message(
        "Event",
        f"nested_type {entry}",
        key=".shared.Key",
        label="int32",
        maybe="optional int32",
        model="string",
        kind=".shared.Kind",
        scores="repeated .all.Event.ScoresEntry",
        weights="repeated float",
        time=".google.protobuf.Timestamp",
        wrapped=".google.protobuf.Int32Value",
        extras=".google.protobuf.Struct",
        amount=".confluent.type.Decimal",
        day=".google.type.Date",
        parent=".all.Event",
    )
    file = proto_file("all", event, imports=[shared, *(module.DESCRIPTOR for module in known)])
    write = Writer(registry, "PROTOBUF", proto_class(file, "Event"))
    same = {"key": {"id": 2**64 - 1}, "label": -1, "maybe": 0, "model": "m", "kind": "BAD"}
    same |= {"scores": {"a": 0.7, "b": 0}, "weights": [0.1, 0.2], "extras": {"a": [False, None]}}
    given = {"time": NOON, "wrapped": {}, "amount": {"value": b"\x46", "scale": 2}, "parent": {}}
    empty = dict.fromkeys(file.message_types_by_name["Event"].fields_by_name)
    empty |= {"label": 0, "kind": "OK", "scores": {}, "weights": []}
    full = same | {"time": NOON_MS, "wrapped": 0, "amount": "0.70", "parent": empty, "day": "CAE="}
    records = write({}), write(same | given | {"day": {"year": 1}}), write({"kind": 9})
    assert read(*records) == [empty, full, empty | {"kind": 9}]


def test_protobuf_indexes_find_later_and_nested_messages(registry, read):
    inner = f"nested_type {proto_message('Inner', deep='int32')}"
    messages = [proto_message(f"M{n}", inner, **{f"f{n}": "int32"}) for n in range(70)]
    file = proto_file("many", *messages)
    events = {"M0": {"f0": 1}, "M1": {"f1": 2}, "M69": {"f69": 3}, "M69.Inner": {"deep": 4}}
    records = [Writer(registry, "PROTOBUF", proto_class(file, n))(e) for n, e in events.items()]
    assert read(*records) == list(events.values())


def test_a_descriptor_with_relative_names_as_java_writes_them(registry, read):
    file = FileDescriptorProto(name="default", package="shop", syntax="proto3")
    file.message_type.add(name="Event").field.add(name="key", number=1, type_name="Key")
    file.message_type.add(name="Key").field.add(name="id", number=1, type="TYPE_INT64")
    text = base64.b64encode(file.SerializeToString()).decode()
    registry.register("s", {"schema": text, "schemaType": "PROTOBUF"})
    assert read(b"\0\0\0\0\1\0" + b"\x0a\x02\x08\x07") == [{"key": {"id": 7}}]


def test_a_float_becomes_the_decimal_that_numpy_prints():
    rng = np.random.default_rng(1)
    floats = np.concatenate([rng.random(5000), np.arange(1001) / 1000, [1e-9, -3e8]]).astype("f4")
    assert as_written(floats.tolist()) == [float(str(value)) for value in floats]


def test_keys_are_read_only_where_they_are_needed(registry, new_reader):
    keys = [
        Writer(registry, "AVRO", FLAT["AVRO"], part="key")({"id": 7, "label": 0}),
        Writer(registry, "AVRO", {"type": "string"}, part="key")('é"'),
        Writer(registry, "AVRO", {"type": "long"}, part="key")(BIG),
        Writer(registry, "AVRO", {"type": "long"}, in_header=True, part="key")(8, headers := []),
        b"plain",
    ]
    as_text = [b'{"id":7,"label":0}', 'é"'.encode(), b"%d" % BIG, b"8", b"plain"]
    for value, path, expected in (
        (None, "id", as_text),
        (b"{}", "$key.id", as_text),
        (b"{}", "id", keys),
    ):
        task = TaskConfig(labels={"fields": {"id": path}})
        read = new_reader(registry.url, decoder=Decoder(task, "labels", task.classes))
        read(*(Message(value, key, dict(headers * (key == keys[3]))) for key in keys))
        assert read.keys == expected


@pytest.mark.parametrize("kind", ["AVRO", "PROTOBUF"])
def test_a_damaged_record_costs_only_itself(registry, read, kind):
    event, rng = {"id": BIG, "label": 1}, random.Random(1)
    good = Writer(registry, kind, FLAT[kind])(event)
    misfit = "its value does not fit schema 1"
    assert read(good[:-1], good, good + b"\xff", good[:3], good + bytes(1 << 20)) == [
        misfit,
        event,
        misfit,
        "its value is not JSON, and has no whole schema id",
        "its value is over 1048576 bytes",
    ]
    noise = [good[:5] + rng.randbytes(rng.randrange(20)) for _ in range(300)]
    results = read(*(record for bad in noise for record in (bad, good)))
    assert results[1::2] == [event] * len(noise)
