"""Seldon Core's bare Protobuf."""

import json
import struct

import pytest

from tests.support.serializers import delimited, inference_response


def expected(datatype, data):
    output = {"name": "predict", "datatype": datatype, "shape": [len(data), 1], "data": data}
    return {"model_name": "fraud_1", "model_version": "1", "id": "r7", "outputs": [output]}


@pytest.mark.parametrize(
    ("datatype", "data", "contents", "raw"),
    [
        ("BOOL", [False, True], delimited(1, b"\0\1"), b"\0\1"),
        ("INT8", [0, 2], delimited(2, b"\0\2"), b"\0\2"),
        ("INT64", [0, -1], delimited(3, b"\0" + b"\xff" * 9 + b"\1"), struct.pack("<2q", 0, -1)),
        ("UINT16", [300], delimited(4, b"\xac\2"), b"\x2c\1"),
        ("UINT64", [2**64 - 1], delimited(5, b"\xff" * 9 + b"\1"), b"\xff" * 8),
        ("FP32", [0.7], delimited(6, struct.pack("<f", 0.7)), struct.pack("<f", 0.7)),
        ("FP64", [0.1], delimited(7, struct.pack("<d", 0.1)), struct.pack("<d", 0.1)),
        ("BYTES", ["a", ""], delimited(8, b"a") + delimited(8, b""), b"\1\0\0\0a\0\0\0\0"),
        ("FP16", [0.75], None, b"\0\x3a"),
        ("BF16", [0.75], None, b"\x40\x3f"),
    ],
)
def test_each_datatype_listed_and_raw(new_reader, datatype, data, contents, raw):
    records = [inference_response(datatype, len(data), raw=raw)]
    records += [inference_response(datatype, len(data), contents)] if contents else []
    assert new_reader(None, envelope="seldon")(*records) == [expected(datatype, data)] * len(
        records
    )


def test_json_framed_and_broken_records_share_a_topic(new_reader):
    good, event = inference_response("INT8", 1, raw=b"\0"), expected("INT8", [0])
    broken = [
        good[:-1],
        inference_response("INT8", 2, raw=b"\0"),
        inference_response("INT64", 1, raw=b"\0"),
        inference_response("BYTES", 1, raw=b"\xff\xff\xff\x7fa"),
        inference_response("INT4", 1, raw=b"\0"),
    ]
    read = new_reader(None, envelope="seldon")
    results = read(json.dumps(event).encode(), b"\0\0\0\0\7\0" + good, good, *broken)
    assert results == [event] * 3 + ["its value does not fit a ModelInferResponse"] * len(broken)
