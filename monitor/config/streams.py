"""Where a task's two streams come from, and where their events keep each field."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from monitor.config.section import Items, KeyedError, Section


def _check_topic(topic: str | None) -> str:
    if topic is None:
        raise ValueError("is empty; name the topic, or remove the key to take events over HTTP")
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", topic):
        raise ValueError(f'"{topic}" is not a topic name; use letters, digits, ".", "_" and "-"')
    return topic


def _check_path(path: str) -> str:
    if not all(path.split(".")):
        raise ValueError(f'"{path}" is not a field path; write it like txn.id')
    return path


FieldPath = Annotated[str, AfterValidator(_check_path)]


class EventFields(Section):
    id: Annotated[Items[FieldPath], Field(min_length=1)] = ("id",)
    time: FieldPath = "time"


class PredictionFields(EventFields):
    model: FieldPath = "model"
    version: FieldPath = "version"
    prediction: FieldPath = "prediction"
    score: FieldPath = "score"


class LabelFields(EventFields):
    label: FieldPath = "label"
    deleted: FieldPath = "deleted"


class Source(Section):
    topic: Annotated[str | None, AfterValidator(_check_topic)] = None
    format: Literal["json", "avro", "protobuf", "json_schema"] = "json"
    envelope: Literal["kserve", "seldon", "sagemaker", "debezium"] | None = None


class Predictions(Source):
    fields: PredictionFields = PredictionFields()


class Labels(Source):
    fields: LabelFields = LabelFields()


def check_streams(predictions: Predictions, labels: Labels) -> None:
    if labels.topic is not None and labels.topic == predictions.topic:
        raise KeyedError(("labels", "topic"), "is the predictions topic too; use two topics")
    if len(labels.fields.id) != len(predictions.fields.id):
        raise KeyedError(
            ("labels", "fields", "id"), "must list as many fields as the predictions' id"
        )
