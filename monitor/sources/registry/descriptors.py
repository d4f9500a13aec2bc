"""Builds Protobuf message types from the descriptors that a registry serves."""

import base64
import binascii
import importlib
import re
from collections.abc import Iterable, Sequence
from typing import Any

from google.protobuf import descriptor_pool
from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field

from monitor.sources.registry.client import RegistryError, Schema

_DECIMAL_FILE = "confluent/type/decimal.proto"
# A registry takes these for granted, and does not serve them. They are read as plain bytes.
_UNSERVED_TYPE = re.compile(r"\.?(google\.type\.|confluent\.type\.(?!Decimal$))")


def message_type(name: str, /, **fields: tuple[int, str]) -> DescriptorProto:
    """Each field is a number and a type, like `string`, `repeated int64` or `.package.Message`."""
    message = DescriptorProto(name=name)
    for field_name, (number, declared) in fields.items():
        label, _, kind = declared.rpartition(" ")
        field = message.field.add(name=field_name, number=number)
        field.label = Field.LABEL_REPEATED if label else Field.LABEL_OPTIONAL
        if kind.startswith("."):
            field.type, field.type_name = Field.TYPE_MESSAGE, kind
        else:
            field.type = Field.Type.Value(f"TYPE_{kind.upper()}")
    return message


def build_file(package: str, *messages: DescriptorProto) -> FileDescriptorProto:
    return FileDescriptorProto(
        name=f"{package}.proto", package=package, syntax="proto3", message_type=messages
    )


def batch_of(descriptor: Any) -> Any:
    """Adds to the descriptor's pool a message whose `items` are of its type."""
    batch = message_type("Batch", items=(1, f"repeated .{descriptor.full_name}"))
    descriptor.file.pool.Add(build_file("recallwatch_batch", batch))
    return descriptor.file.pool.FindMessageTypeByName("recallwatch_batch.Batch")


def find_message(schema: Schema, indexes: Sequence[int]) -> Any:
    """`indexes` lead from the file, through nested messages, to the one that is wanted."""
    pool = descriptor_pool.DescriptorPool()  # Its own: versions of a schema share their names.
    added: set[str] = set()
    for name, text in [*schema.references.items(), ("the record's schema", schema.text)]:
        file = _parse(text)
        _add(pool, file, name, added)
    names, siblings = [file.package], file.message_type
    for index in indexes:
        # A map's entry is a nested message in a descriptor, but not in the file as it is written.
        message = [each for each in siblings if not each.options.map_entry][index]
        names, siblings = [*names, message.name], message.nested_type
    return pool.FindMessageTypeByName(".".join(filter(None, names)))


def _parse(text: str) -> FileDescriptorProto:
    try:
        return FileDescriptorProto.FromString(base64.b64decode(text, validate=True))
    except binascii.Error:
        raise RegistryError(
            "the schema registry serves Protobuf schemas only as text; "
            "upgrade it to a version that has format=serialized"
        ) from None


def _add(pool: Any, file: FileDescriptorProto, name: str, added: set[str]) -> None:
    for dependency in file.dependency:
        if dependency not in added and (built_in := _built_in(dependency)):
            _add(pool, built_in, dependency, added)
    # A pool finds a type in any of its files. Imports that only declare options are not needed.
    for key in ("dependency", "public_dependency", "weak_dependency", "extension", "service"):
        file.ClearField(key)
    _blur_unserved(file.message_type)
    file.name = name
    pool.Add(file)
    added.add(name)


def _built_in(name: str) -> FileDescriptorProto | None:
    if name == _DECIMAL_FILE:
        decimal = message_type("Decimal", value=(1, "bytes"), scale=(3, "int32"))
        return build_file("confluent.type", decimal)
    if found := re.fullmatch(r"google/protobuf/(\w+)\.proto", name):
        module = importlib.import_module(f"google.protobuf.{found[1]}_pb2")
        return FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
    return None


def _blur_unserved(messages: Iterable[DescriptorProto]) -> None:
    for message in messages:
        for field in message.field:
            if _UNSERVED_TYPE.match(field.type_name):
                field.type = Field.TYPE_INT32 if field.type == Field.TYPE_ENUM else Field.TYPE_BYTES
                field.ClearField("type_name")
        _blur_unserved(message.nested_type)
