"""Writes records with confluent-kafka's own serializers."""

import json

from confluent_kafka.schema_registry import Schema, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import descriptor_pool, text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message_factory import GetMessageClass


def avro_record(name, /, **fields):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": field, "type": kind} for field, kind in fields.items()],
    }


def proto_message(name, /, extra="", **fields):
    """A descriptor's text. A field is a type, after `repeated` or `optional`, or is left out."""
    parts, optionals = [], []
    for number, (field, declared) in enumerate(fields.items(), 1):
        if declared is None:
            continue
        label, _, kind = declared.rpartition(" ")
        text = f"type_name: '{kind}'" if "." in kind else f"type: TYPE_{kind.upper()}"
        text += " label: LABEL_REPEATED" if label == "repeated" else " label: LABEL_OPTIONAL"
        if label == "optional":
            text += f" proto3_optional: true oneof_index: {len(optionals)}"
            optionals.append(f"oneof_decl {{ name: '_{field}' }}")
        parts.append(f"field {{ name: '{field}' number: {number} {text} }}")
    return f"{{ name: '{name}' {' '.join(parts + optionals)} {extra} }}"


def proto_file(name, *messages, imports=(), extra="", syntax="proto3"):
    """Builds NAME.proto, in package NAME. `imports` are file descriptors."""
    pool, added = descriptor_pool.DescriptorPool(), set()

    def add(file):
        if file.name not in added:
            added.add(file.name)
            for dependency in file.dependencies:
                add(dependency)
            pool.AddSerializedFile(file.serialized_pb)

    for file in imports:
        add(file)
    draft = FileDescriptorProto(name=f"{name}.proto", package=name, syntax=syntax)
    draft.dependency.extend(file.name for file in imports)
    text_format.Merge(extra + "".join(f" message_type {text}" for text in messages), draft)
    return pool.AddSerializedFile(draft.SerializeToString())


def proto_class(file, name):
    return GetMessageClass(file.pool.FindMessageTypeByName(f"{file.package}.{name}"))


class Writer:
    """Calling it with an event gives the bytes, and adds any headers to the list that is given."""

    def __init__(self, registry, kind, schema, references=(), in_header=False, part="value"):
        settings = {"subject.name.strategy.type": "TOPIC"}
        settings |= {"schema.id.serializer": header_schema_id_serializer} if in_header else {}
        self._part, self._build = part, lambda event: event
        if kind == "PROTOBUF":
            self._build = lambda event: schema(**event)
            self._serialize = ProtobufSerializer(schema, registry.client(), settings)
        elif kind == "AVRO":
            schema = Schema(json.dumps(schema), kind, list(references))
            self._serialize = AvroSerializer(registry.client(), schema, conf=settings)
        else:
            self._serialize = JSONSerializer(json.dumps(schema), registry.client(), conf=settings)

    def __call__(self, event, headers=None):
        return self._serialize(self._build(event), SerializationContext("t", self._part, headers))


def delimited(number, content):
    return bytes([number << 3 | 2, len(content)]) + content


def inference_response(datatype, count, contents=None, raw=None):
    """A ModelInferResponse with one output, from the protocol's field numbers."""
    tensor = (
        delimited(1, b"predict") + delimited(2, datatype.encode()) + delimited(3, bytes([count, 1]))
    )
    tensor += delimited(5, contents) if contents else b""
    names = delimited(1, b"fraud_1") + delimited(2, b"1") + delimited(3, b"r7")
    return names + delimited(5, tensor) + (b"" if raw is None else delimited(6, raw))
