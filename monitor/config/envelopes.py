"""What model servers and label stores wrap their events in, in the terms of a stream's config."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from monitor.config.paths import ANY_VALUE, BODY, OR

Conditions = Mapping[str, tuple[str, ...]]  # Each path, and the values that it may have.
_PRESENT = (ANY_VALUE,)
_IN_BODY = (BODY,)


@dataclass(frozen=True)
class Envelope:
    """Its own paths start from the top of the message."""

    signs: Conditions = field(default_factory=dict)  # A message that meets all is one of these.
    # `output` is a class or, given a threshold, a score.
    fields: Mapping[str, str] = field(default_factory=dict)
    where: Conditions = field(default_factory=dict)
    unless: Conditions = field(default_factory=dict)
    # The first of these that begins a user's path is replaced by each of its meanings in turn.
    prefixes: Mapping[str, tuple[str, ...]] = field(default_factory=lambda: {"": ("",)})
    body: str | None = None  # What `$body` stands for.
    body_encoding: str | None = None  # If set, the body is CSV or JSON in a string, or in base64.
    # For a database's change log: which messages delete a row, and which update one.
    deletes: Conditions = field(default_factory=dict)
    updates: Conditions = field(default_factory=dict)
    before: tuple[str, ...] = ()  # Prefixes that lead into the row as it was before an update.


def _either(*paths: str) -> str:
    return OR.join(paths)


def _attribute(name: str) -> str:
    """A CloudEvent's attribute is a header in binary mode, and a field in structured mode."""
    return _either(f"$header.ce_{name}", name)


def _change(name: str) -> str:
    """Kafka Connect puts a message under `payload` when it sends the schema too."""
    return _either(name, f"payload.{name}")


_TENSOR_ROWS = "outputs[0].data[*]"
# A structured CloudEvent wraps the response in `data`, or in `data_base64`.
_IN_RESPONSE = ("data.", BODY, "")


def _in_response(*paths: str) -> str:
    return _either(*(prefix + path for prefix in _IN_RESPONSE for path in paths))


_KSERVE_ROWS = _in_response("predictions[*]", _TENSOR_ROWS)
_RESPONSE = "org.kubeflow.serving.inference.response"
_KSERVE = Envelope(
    signs={_attribute("type"): (_RESPONSE, "org.kubeflow.serving.inference.request")},
    fields={
        "id": _attribute("id"),
        "time": _attribute("time"),
        "model": _attribute("inferenceservicename"),
        "version": _in_response("model_version"),
        "output": _KSERVE_ROWS,
        "scores": _KSERVE_ROWS,
    },
    # What is no CloudEvent at all is let through, to be rejected aloud.
    where={_either(_attribute("type"), f"={_RESPONSE}"): (_RESPONSE,)},
    unless={_attribute("component"): ("explainer",)},
    prefixes={"": _IN_RESPONSE},
    body="data_base64",
    body_encoding="=base64",
)

_SELDON = Envelope(
    signs={"$header.x-request-id": _PRESENT, "outputs[0].datatype": _PRESENT},
    fields={
        "id": _either("$header.x-request-id", "id"),
        "model": "model_name",
        "version": "model_version",
        "output": _TENSOR_ROWS,
        "scores": _TENSOR_ROWS,
    },
)

_SAGEMAKER_ID = _either("eventMetadata.inferenceId", "eventMetadata.eventId")
_SAGEMAKER_CAPTURE = Envelope(
    signs={"captureData": _PRESENT, "eventMetadata.eventId": _PRESENT},
    # Not `scores`: two columns are as often a class and its probability.
    fields={
        "id": _SAGEMAKER_ID,
        "time": "eventMetadata.inferenceTime",
        "prediction": _either("$body.predictions[*].predicted_label", "$body.predicted_label"),
        "score": _either("$body.predictions[*].score", "$body.score"),
        "output": _either("$body.predictions[*]", "$body.prediction", "$body[*]"),
    },
    prefixes={key: (key,) for key in ("captureData.", "groundTruthData.", "eventMetadata.")}
    | {"": _IN_BODY},
    body="captureData.endpointOutput.data",
    body_encoding="captureData.endpointOutput.encoding",
)
_SAGEMAKER_TRUTH = replace(
    _SAGEMAKER_CAPTURE,
    signs={"groundTruthData.data": _PRESENT},
    fields={"id": _SAGEMAKER_ID, "label": _either("$body[*]", "$body.label")},
    body="groundTruthData.data",
    body_encoding="groundTruthData.encoding",
)

_BEFORE = ("before.", "payload.before.")
_DEBEZIUM = Envelope(
    signs={_change("op"): ("c", "u", "r", "d"), _change("source"): _PRESENT},
    # Not source.ts_ms first: a snapshot's can be later than that of the changes that follow it.
    fields={"time": _either(_change("ts_ms"), _change("source.ts_ms"))},
    unless={_change("op"): ("t", "m")},  # Truncations and messages name no row.
    prefixes={
        "after.": _IN_BODY,
        "payload.after.": _IN_BODY,
        "before.": _BEFORE,
        "source.": ("source.", "payload.source."),
        "": _IN_BODY,
    },
    body=_either(_change("after"), _change("before")),
    deletes={_change("op"): ("d",)},
    updates={_change("op"): ("u",)},
    before=_BEFORE,
)

NO_ENVELOPE = Envelope()
# By stream, and then by name.
ENVELOPES: Mapping[str, Mapping[str, Envelope]] = {
    "predictions": {
        "kserve": _KSERVE,
        "seldon": _SELDON,
        "sagemaker": _SAGEMAKER_CAPTURE,
        "debezium": _DEBEZIUM,
    },
    "labels": {"sagemaker": _SAGEMAKER_TRUTH, "debezium": _DEBEZIUM},
}
