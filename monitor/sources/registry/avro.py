"""Avro to JSON. A record is read by the schema that it was written with."""

import base64
import json
from collections.abc import Callable, Collection
from io import BytesIO
from typing import Any
from uuid import UUID

import fastavro
import numpy as np

from monitor.sources.registry.client import Schema
from monitor.sources.registry.values import Convert, decimal, to_json

# These replace fastavro's logical types, which fail a whole record for a date past the year 9999
# and respell a UUID. Timestamps stay numbers, which the decoder reads in any unit.
_READERS: dict[str, Callable[..., Any]] = {
    "int-as_date": lambda days, *_: str(np.datetime64(days, "D")),
    "float-as_written": lambda value, *_: float(str(np.float32(value))),
    "fixed-as_uuid": lambda raw, *_: str(UUID(bytes=raw)),
    "record-as_decimal": lambda parts, *_: decimal(parts["value"], parts["scale"]),
}
for _kind in ("bytes", "fixed"):
    _READERS[f"{_kind}-as_decimal"] = lambda raw, schema, _: decimal(raw, schema.get("scale", 0))
    _READERS[f"{_kind}-as_base64"] = lambda raw, *_: base64.b64encode(raw).decode()
fastavro.read.LOGICAL_READERS.update(_READERS)
_DEFAULT_READERS = {"float": "as_written", "bytes": "as_base64", "fixed": "as_base64"}


def converter(schema: Schema, fields: Collection[str] | None) -> Convert:
    named: dict[str, Any] = {}
    for text in schema.references.values():
        fastavro.parse_schema(_with_readers(json.loads(text)), named)
    root = _with_readers(json.loads(schema.text), fields)
    # Only a record carries the named types along.
    is_wrapped = not (isinstance(root, dict) and root["type"] == "record")
    if is_wrapped:
        root = {"type": "record", "name": "_Root", "fields": [{"name": "root", "type": root}]}
    parsed = fastavro.parse_schema(root, named)

    def convert_one(body: bytes) -> bytes | None:
        stream = BytesIO(body)
        try:
            value: Any = fastavro.schemaless_reader(stream, parsed)
            # Avro has no tags, so bytes left over are the one sign of the wrong schema.
            return None if stream.read(1) else to_json(value["root"] if is_wrapped else value)
        except Exception:  # fastavro has no error of its own for bad bytes.
            return None

    return lambda bodies: list(map(convert_one, bodies))


def _with_readers(schema: Any, fields: Collection[str] | None = None, is_used: bool = True) -> Any:
    """A copy that names our readers, and has no defaults: old producers' are often invalid."""
    if isinstance(schema, list):
        return [_with_readers(branch, None, is_used) for branch in schema]
    schema = {"type": schema} if isinstance(schema, str) else dict(schema)
    kind, logical = schema["type"], schema.pop("logicalType", None)
    if not isinstance(kind, str):
        return _with_readers(kind, fields, is_used)
    if str(schema.get("name")).endswith("VariableScaleDecimal"):  # Debezium's bare NUMERIC.
        return schema | {"logicalType": "as_decimal"}
    for key in {"items", "values"} & schema.keys():
        schema[key] = _with_readers(schema[key], None, is_used)
    if "fields" in schema:
        schema["fields"] = [
            {
                "name": field["name"],
                "type": _with_readers(field["type"], None, not fields or field["name"] in fields),
            }
            for field in schema["fields"]
        ]
    reader = f"as_{logical}" if f"{kind}-as_{logical}" in _READERS else _DEFAULT_READERS.get(kind)
    if reader and (is_used or "name" in schema):  # Another field may use a named type.
        return schema | {"logicalType": reader}
    return schema if schema.keys() & {"name", "items", "values"} else kind
