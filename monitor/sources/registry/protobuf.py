"""Protobuf to JSON, a field at a time over many messages.

The library's own `json_format` is ten times slower, and leaves out a class that is 0.
"""

import base64
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache, partial
from itertools import chain, compress, repeat
from operator import attrgetter, methodcaller
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass
from google.protobuf.wrappers_pb2 import BytesValue

from monitor.sources.registry.client import Schema
from monitor.sources.registry.descriptors import batch_of, find_message
from monitor.sources.registry.values import Convert, as_written, convert_within, decimal, to_json

_BATCH_SIZE = 256  # Messages parsed in one call: few enough to stay in the cache.
_WRAPPERS = "google/protobuf/wrappers.proto"
# These stand for their one field.
_TRANSPARENT = ("google.protobuf.Struct", "google.protobuf.ListValue")


def converter(schema: Schema, indexes: Sequence[int], fields: Collection[str] | None) -> Convert:
    descriptor = find_message(schema, indexes)
    return message_converter(descriptor, partial(_messages, descriptor, wanted=fields))


def message_converter(descriptor: Any, to_values: Callable[[list[Any]], list[Any]]) -> Convert:
    """`to_values` gives None for a message that it cannot take."""
    parse = GetMessageClass(batch_of(descriptor)).FromString

    def convert(bodies: list[bytes]) -> list[bytes | None]:
        if len(bodies) > _BATCH_SIZE:
            starts = range(0, len(bodies), _BATCH_SIZE)
            return [text for at in starts for text in convert(bodies[at : at + _BATCH_SIZE])]
        heads = map(_item_head, map(len, bodies))
        try:
            batch: Any = parse(b"".join(chain.from_iterable(zip(heads, bodies, strict=True))))
        except DecodeError:
            return [None] if len(bodies) == 1 else [convert([body])[0] for body in bodies]
        return [None if value is None else to_json(value) for value in to_values(batch.items[:])]

    return convert


@lru_cache(4096)
def _item_head(length: int) -> bytes:
    """The tag of field 1 and the length, as the library writes them."""
    return BytesValue(value=bytes(length)).SerializeToString()[:-length] or b"\x0a\0"


def _convert_present(
    convert: Callable[[list[Any]], list[Any]], items: list[Any], is_present: list[bool]
) -> list[Any]:
    if all(is_present):
        return convert(items)
    values = iter(convert(list(compress(items, is_present))))
    return [next(values) if is_there else None for is_there in is_present]


def _messages(
    descriptor: Any, messages: list[Any], wanted: Collection[str] | None = None
) -> list[Any]:
    name = descriptor.full_name
    if not messages:
        return []
    if name == "google.protobuf.Timestamp":
        return [each.seconds * 1000 + each.nanos // 1_000_000 for each in messages]
    if name == "confluent.type.Decimal":
        return [decimal(each.value, each.scale) for each in messages]
    if name in _TRANSPARENT or descriptor.file.name == _WRAPPERS:
        return _column(descriptor.fields[0], messages)
    fields = [field for field in descriptor.fields if not wanted or field.name in wanted]
    rows = zip(*(_column(field, messages) for field in fields), strict=True)
    if name == "google.protobuf.Value":
        return [next((value for value in row[1:] if value is not None), None) for row in rows]
    names = [field.name for field in fields]
    return list(map(dict, map(zip, repeat(names), rows))) or [{}] * len(messages)


def _column(field: Any, messages: list[Any]) -> list[Any]:
    values = list(map(attrgetter(field.name), messages))
    if field.message_type and field.message_type.GetOptions().map_entry:
        convert = partial(_values, field.message_type.fields_by_name["value"])
        keys = list(map(list, values))
        items = [[each[key] for key in names] for each, names in zip(values, keys, strict=True)]
        return list(map(dict, map(zip, keys, convert_within(convert, items))))
    if field.is_repeated:
        return convert_within(partial(_values, field), values)
    if field.has_presence and not field.has_default_value:
        is_present = list(map(methodcaller("HasField", field.name), messages))
        return _convert_present(partial(_values, field), values, is_present)
    # The wire cannot tell a default from an unset field. Zero is a class, but "" is not.
    values = _values(field, values)
    return [value or None for value in values] if "" in values else values


def _values(field: Any, values: list[Any]) -> list[Any]:
    match field.type:
        case FieldDescriptor.TYPE_MESSAGE | FieldDescriptor.TYPE_GROUP:
            return _messages(field.message_type, values)
        case FieldDescriptor.TYPE_ENUM:
            names = {each.number: each.name for each in reversed(field.enum_type.values)}
            return list(map(names.get, values, values))
        case FieldDescriptor.TYPE_FLOAT:
            return as_written(values)
        case FieldDescriptor.TYPE_BYTES:
            return [base64.b64encode(value).decode() for value in values]
    return values
