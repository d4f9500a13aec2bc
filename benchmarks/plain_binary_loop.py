"""The plain loop, for records behind a schema registry. It is told the schemas, and checks nothing.

python -m benchmarks.plain_binary_loop FORMAT BROKER PREDICTIONS_TOPIC LABELS_TOPIC EVENTS
"""

import json
import sys
from collections import Counter
from io import BytesIO

import fastavro
from kafka import TopicPartition

from benchmarks.peers.plain_loop import open_consumer
from tests.support.serializers import avro_record, proto_class, proto_file, proto_message

NAMES = {"model": "string", "version": "string", "region": "string"}
MILLIS = {"type": "long", "logicalType": "timestamp-millis"}
PROTO = proto_file(
    "fraud",
    proto_message(
        "Prediction", id="string", time="int64", prediction="int32", score="double", **NAMES
    ),
    proto_message("Label", id="string", time="int64", label="int32", source="string"),
)
INFERENCE = proto_file(
    "v2",
    proto_message("Contents", bools=None, ints="repeated int32"),
    proto_message(
        "Tensor",
        name="string",
        datatype="string",
        shape="repeated int64",
        parameters=None,
        contents=".v2.Contents",
    ),
    proto_message(
        "Response",
        model_name="string",
        model_version="string",
        id="string",
        parameters=None,
        outputs="repeated .v2.Tensor",
    ),
)
FORMATS = {
    "AVRO": (
        avro_record(
            "Prediction", id="string", time=MILLIS, prediction="int", score="double", **NAMES
        ),
        avro_record("Label", id="string", time=MILLIS, label="int", source="string"),
    ),
    "PROTOBUF": (proto_class(PROTO, "Prediction"), proto_class(PROTO, "Label")),
    "JSON": ({"title": "Prediction", "type": "object"}, {"title": "Label", "type": "object"}),
    "SELDON": (proto_class(INFERENCE, "Response"), None),  # Its labels are plain JSON.
}


def reader(kind, schema, field):
    """Gives a record's id and class."""
    if kind == "SELDON" and schema:
        parse = schema.FromString
        return lambda value: ((event := parse(value)).id, event.outputs[0].contents.ints[0])
    if kind == "SELDON":
        return lambda value: ((event := json.loads(value))["id"], event[field])
    if kind == "PROTOBUF":
        frame = 6 if field == "prediction" else 7  # The second message has a longer index.
        return lambda value: ((event := schema.FromString(value[frame:])).id, getattr(event, field))
    if kind == "JSON":
        return lambda value: ((event := json.loads(value[5:]))["id"], event[field])
    parsed, read = fastavro.parse_schema(schema), fastavro.schemaless_reader
    return lambda value: ((event := read(BytesIO(value[5:]), parsed))["id"], event[field])


def drain(kind, broker, predictions_topic, labels_topic, events):
    consumer = open_consumer(broker)
    predictions, labels = seen = {}, {}
    sides = {
        topic: (reader(kind, schema, field), classes)
        for topic, schema, field, classes in zip(
            (predictions_topic, labels_topic),
            FORMATS[kind],
            ("prediction", "label"),
            seen,
            strict=True,
        )
    }
    consumer.assign([TopicPartition(t, p) for t in sides for p in consumer.partitions_for_topic(t)])
    matrix = Counter()
    while events:
        for partition, records in consumer.poll(1000).items():
            events -= len(records)
            read, classes = sides[partition.topic]
            for record in records:
                key, classes[key] = read(record.value)
                if key in labels and key in predictions:
                    matrix[labels[key], predictions[key]] += 1
    return matrix


if __name__ == "__main__":
    counts = drain(*sys.argv[1:5], int(sys.argv[5]))
    print(json.dumps([[str(a), str(p), n] for (a, p), n in counts.items()]), flush=True)
    sys.stdin.read()  # Stays, so that it can be measured.
