"""The recipes of docs/sources.md, and messages in the shape that each source writes them."""

import base64
import json
import re
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import yaml
from kafka.record.default_records import DefaultRecordBatchBuilder

from monitor.decode.payloads import Payloads
from monitor.sources.kafka.batches import Fetch
from tests.services import ROOT

TIME = "2027-01-02T03:04:05.678Z"
TIME_MS = round(datetime(2027, 1, 2, 3, 4, 5, 678000, UTC).timestamp() * 1000)
RESPONSE, REQUEST = (f"org.kubeflow.serving.inference.{kind}" for kind in ("response", "request"))


class Message(NamedTuple):
    value: object
    key: object = None
    headers: dict = {}  # noqa: RUF012

    def encoded(self):
        headers = [(name, _bytes(value)) for name, value in self.headers.items()]
        key = self.key.encode() if isinstance(self.key, str) else _bytes(self.key)
        return _bytes(self.value), key, [(n, v and v.strip(b'"')) for n, v in headers]


def _bytes(value):
    if value is None or isinstance(value, bytes):
        return value
    return json.dumps(value, separators=(",", ":")).encode()


def batch_of(messages, first_offset=0, timestamps=None):
    builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, 1 << 30)
    for number, message in enumerate(messages):
        value, key, headers = (
            message if isinstance(message, Message) else Message(message)
        ).encoded()
        builder.append(number, timestamps[number] if timestamps else TIME_MS, key, value, headers)
    return first_offset.to_bytes(8) + bytes(builder.build())[8:]


def fetched(messages, **options) -> Payloads:
    """As the Kafka reader hands them to the decoder."""
    (payloads,) = Fetch(batch_of(messages, **options), 0, []).payloads(np.empty(0).data)
    return payloads


def block_in_docs(heading, language="yaml"):
    text = (ROOT / "docs" / "sources.md").read_text().split(f"\n### {heading}\n")[1]
    return re.search(f"```{language}\n(.*?)```", text, re.S)[1]


def recipe(heading):
    return yaml.safe_load(block_in_docs(heading))


def score_of(predicted):
    return 0.873412 if predicted else 0.031275


def plain(id, predicted):
    event = {"id": id, "time": TIME, "model": "fraud-detector", "version": "3"}
    return Message(event | {"prediction": predicted, "score": score_of(predicted), "region": "eu"})


def label(id, actual, **fields):
    return Message({"id": id, "label": actual, **fields})


def nested(id, predicted):
    names = ["legit", "fraud"]
    top = [
        {"label": names[predicted], "score": 0.87},
        {"label": names[1 - predicted], "score": 0.13},
    ]
    event = {"meta": {"scored_at": TIME, "region": "eu"}, "result": {"top": top}}
    return Message(event, id, {"model-version": "3"})


def with_scores(id, predicted):
    score = score_of(predicted)
    event = plain(id, predicted).value | {"probabilities": [round(1 - score, 6), score]}
    return Message({k: v for k, v in event.items() if k not in ("prediction", "score")})


def tensor(name, rows, is_flat=True):
    values = np.array(rows)
    datatype = {"i": "INT64", "f": "FP32", "U": "BYTES"}[values.dtype.kind]
    data = (values.ravel() if is_flat else values).tolist()
    return {"name": name, "shape": list(values.shape), "datatype": datatype, "data": data}


def v2_response(*outputs):
    head = {"model_name": "fraud_1", "model_version": "1", "id": "not-the-request-id"}
    return head | {"parameters": {}, "outputs": list(outputs)}


def cloud_event(id, body, type=RESPONSE, prefix="ce_", **more):
    """With no prefix, it is in structured mode."""
    attributes = {"specversion": "1.0", "id": id, "type": type, "source": "http://localhost:9081/"}
    attributes |= {"time": TIME, "inferenceservicename": "fraud", "namespace": "default"}
    attributes |= {"component": "predictor", "endpoint": "default", **more}
    if not prefix:
        return Message(attributes | {"datacontenttype": "application/json", "data": body})
    headers = {prefix + name: value for name, value in attributes.items()}
    return Message(body, None, headers | {"content-type": "application/json"})


def seldon(id, *outputs):
    return Message(v2_response(*outputs), f"fraud.{id}", {"pipeline": "fraud", "x-request-id": id})


def capture(id, output, encoding="CSV"):
    def part(mode, data):
        data = base64.b64encode(data.encode()).decode() if encoding == "BASE64" else data
        return {"observedContentType": "text/csv", "mode": mode, "data": data, "encoding": encoding}

    features = "69,0,153.7,109,194.0,105,256.1,114,14.1,6,1\n"
    parts = {"endpointInput": part("INPUT", features), "endpointOutput": part("OUTPUT", output)}
    metadata = {"eventId": "aaaaaaaa-bbbb-cccc-dddd-eeeeeeeeeeee", "inferenceId": id}
    metadata["inferenceTime"] = TIME
    return Message({"captureData": parts, "eventMetadata": metadata, "eventVersion": "0"})


def ground_truth(id, data):
    truth = {"data": str(data), "encoding": "CSV"}
    return Message(
        {"groundTruthData": truth, "eventMetadata": {"eventId": id}, "eventVersion": "0"}
    )


def change(op, id, before=None, after=None, at_ms=TIME_MS, has_schema=False):
    """`before` and `after` are the row's other columns. With no `op`, it is a tombstone."""
    source = {
        "version": "3.0.0.Final",
        "connector": "postgresql",
        "name": "shop",
        "ts_ms": at_ms - 9,
    }
    source |= {
        "snapshot": str(op == "r").lower(),
        "db": "shop",
        "table": "reviews",
        "lsn": 24023128,
    }
    before, after = (None if row is None else {"payment_id": id} | row for row in (before, after))
    value = {"before": before, "after": after, "source": source, "op": op, "ts_ms": at_ms}
    key = {"payment_id": id}
    if has_schema:
        value, key = ({"schema": {"type": "struct"}, "payload": part} for part in (value, key))
    return Message(value if op else None, key)


def _labels(pairs, **fields):
    return [label(id, actual, **fields) for id, actual, _ in pairs]


def _each(write):
    """For a source with a message for each prediction, and plain labels."""
    return lambda pairs: ([write(id, predicted) for id, _, predicted in pairs], _labels(pairs))


def _in_batches(write, size):
    """For a source whose rows have no ids. The last batch has one row."""

    def messages(pairs):
        batches = [
            pairs[start : min(start + size, len(pairs) - 1)]
            for start in range(0, len(pairs) - 1, size)
        ]
        predictions = [
            write(rows[0][0], [row[2] for row in rows]) for rows in [*batches, pairs[-1:]]
        ]
        labels = [label(f"{b[0][0]}:{n}", row[1]) for b in batches for n, row in enumerate(b)]
        return predictions, labels + _labels(pairs[-1:])

    return messages


def _nested(pairs):
    outcomes = [{"id": id, "outcome": ["settled", "chargeback"][actual]} for id, actual, _ in pairs]
    return [nested(id, p) for id, _, p in pairs], [Message({"payment": each}) for each in outcomes]


def _one_topic(pairs):
    scored = [
        Message(plain(id, predicted).value | {"type": "scored"}) for id, _, predicted in pairs
    ]
    # Each carries a stale field of the other kind, which only the filters keep out.
    scored = [Message(message.value | {"label": 0}) for message in scored]
    return scored, _labels(pairs, type="reviewed", prediction=0)


def _batches(pairs):
    rows = [{"id": id, "class": predicted} for id, _, predicted in pairs]
    batches = [{"model": "fraud", "items": rows[n : n + 7]} for n in range(0, len(rows), 7)]
    return list(map(Message, batches)), _labels(pairs)


def kserve_v1(id, predictions, **options):
    return cloud_event(id, {"predictions": predictions}, **options)


def _kserve(pairs, **options):
    responses, labels = _in_batches(lambda id, rows: kserve_v1(id, rows, **options), 9)(pairs)
    return [cloud_event("r", {"instances": [[6.8, 2.8]]}, REQUEST, **options), *responses], labels


def probabilities(id, predictions):
    return seldon(
        id, tensor("predict_proba", [[1 - score_of(p), score_of(p)] for p in predictions])
    )


def _sagemaker(pairs):
    captures = [capture(id, f"{score_of(predicted)}\n") for id, _, predicted in pairs]
    return captures, [ground_truth(id, actual) for id, actual, _ in pairs]


def _debezium(pairs):
    """Each label starts wrong, and is corrected and then sent again. One more is deleted."""
    changes = []
    for id, actual, _ in [*pairs, ("deleted", 1, 1)]:
        wrong, right = {"is_fraud": not actual}, {"is_fraud": bool(actual)}
        steps = [("c", None, wrong), ("u", None, right), ("r", None, right)]
        steps += [("d", {}, None), (None, None, None)] * (id == "deleted")
        changes += [change(op, id, *rows, TIME_MS + n) for n, (op, *rows) in enumerate(steps)]
    return [plain(id, predicted) for id, _, predicted in [*pairs, ("deleted", 1, 1)]], changes


# By heading: what the source sends on each stream, given each id, actual and predicted class.
SOURCES = {
    "Nested fields, keys and headers": _nested,
    "One topic for both": _one_topic,
    "A score for each class": _each(with_scores),
    "Batches": _batches,
    "KServe": _kserve,
    "KServe without Kafka": lambda pairs: _kserve(pairs, prefix="Ce-"),
    "Seldon Core 2": _in_batches(probabilities, 9),
    "SageMaker": _sagemaker,
    "Debezium": _debezium,
}
