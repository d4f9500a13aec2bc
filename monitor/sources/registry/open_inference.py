"""The Open Inference Protocol's ModelInferResponse, from Protobuf to its JSON form."""

import math
import struct
from typing import Any

import numpy as np
from google.protobuf.descriptor_pool import DescriptorPool

from monitor.sources.registry.descriptors import build_file, message_type
from monitor.sources.registry.protobuf import message_converter
from monitor.sources.registry.values import Convert, as_written, convert_within

_FILE = build_file(
    "inference",
    message_type(
        "Contents",
        bools=(1, "repeated bool"),
        ints=(2, "repeated int32"),
        longs=(3, "repeated int64"),
        unsigned_ints=(4, "repeated uint32"),
        unsigned_longs=(5, "repeated uint64"),
        floats=(6, "repeated float"),
        doubles=(7, "repeated double"),
        texts=(8, "repeated bytes"),
    ),
    message_type(
        "Tensor",
        name=(1, "string"),
        datatype=(2, "string"),
        shape=(3, "repeated int64"),
        contents=(5, ".inference.Contents"),
    ),
    message_type(
        "Response",
        model_name=(1, "string"),
        model_version=(2, "string"),
        id=(3, "string"),
        outputs=(5, "repeated .inference.Tensor"),
        raw_output_contents=(6, "repeated bytes"),
    ),
)
# Each number's code in `struct`. All are little-endian.
_CODES = {"BOOL": "?", "FP16": "e", "FP32": "f", "FP64": "d"}
_CODES |= {"INT8": "b", "INT16": "h", "INT32": "i", "INT64": "q"}
_CODES |= {f"U{name}": code.upper() for name, code in _CODES.items() if name.startswith("INT")}
_LENGTH_BYTES = 4


def converter() -> Convert:
    pool = DescriptorPool()
    pool.Add(_FILE)
    return message_converter(pool.FindMessageTypeByName("inference.Response"), _responses)


def _responses(messages: list[Any]) -> list[Any]:
    responses = list(map(_response, messages))
    outputs = (output for response in responses if response for output in response["outputs"])
    floats = [output for output in outputs if output["datatype"] == "FP32"]
    written = convert_within(as_written, [output["data"] for output in floats])
    for output, data in zip(floats, written, strict=True):
        output["data"] = data
    return responses


def _response(message: Any) -> dict[str, Any] | None:
    raws, outputs = message.raw_output_contents[:], []
    try:
        for index, tensor in enumerate(message.outputs[:]):
            datatype, shape = tensor.datatype, tensor.shape[:]
            data = _unpack(datatype, raws[index]) if raws else _listed(datatype, tensor.contents)
            if datatype == "BYTES":
                data = [str(text, errors="replace") for text in data]
            elif len(data) != math.prod(shape) and min(shape, default=-1) >= 0:
                return None
            outputs.append(
                {"name": tensor.name, "datatype": datatype, "shape": shape, "data": data}
            )
    except (LookupError, ValueError, struct.error):
        return None
    return {
        "model_name": message.model_name or None,
        "model_version": message.model_version or None,
        "id": message.id or None,
        "outputs": outputs,
    }


def _listed(datatype: str, contents: Any) -> Any:
    """Whichever list is filled: some servers widen their numbers."""
    for field, values in contents.ListFields():
        if (field.name == "texts") == (datatype == "BYTES"):
            return values[:]
    return []


def _unpack(datatype: str, raw: bytes) -> Any:
    if datatype == "BF16":  # The top half of a 32-bit float.
        return (np.frombuffer(raw, "<u2").astype(np.uint32) << 16).view(np.float32).tolist()
    if datatype != "BYTES":
        code = _CODES[datatype]
        return struct.unpack(f"<{len(raw) // struct.calcsize(code)}{code}", raw)
    texts: list[bytes] = []
    at = 0
    while at < len(raw):
        (length,) = struct.unpack_from("<I", raw, at)
        texts += struct.unpack_from(f"{length}s", raw, at + _LENGTH_BYTES)
        at += _LENGTH_BYTES + length
    return texts
