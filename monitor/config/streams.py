"""Where a task's two streams come from, and where their events keep each field."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from monitor.config.envelopes import ENVELOPES, NO_ENVELOPE, Envelope
from monitor.config.paths import OR, is_batched, parse_paths, split_alternatives
from monitor.config.section import Items, KeyedError, Section, Text, require_class
from monitor.config.values import class_key

_ANSWERS = frozenset(["prediction", "score", "scores", "output"])


def check_topic(topic: str | None) -> str:
    if topic is None:
        raise ValueError("is empty; name the topic, or remove the key to take events over HTTP")
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", topic):
        raise ValueError(f'"{topic}" is not a topic name; use letters, digits, ".", "_" and "-"')
    return topic


def _check_path(expression: str) -> str:
    if any(path.origin == "body" for path in parse_paths(expression)):
        raise ValueError(f'"{expression}" starts with $body; leave that out')
    return expression


def _check_scores(given: Any) -> str | dict[str, str]:
    if isinstance(given, str):
        return _check_path(given)
    if not (given and isinstance(given, dict) and all(isinstance(p, str) for p in given.values())):
        raise ValueError(
            "must be one path, or a path for each class, like {cat: p.cat, dog: p.dog}"
        )
    return {str(name): _check_path(path) for name, path in given.items()}


def _as_values(given: object) -> object:
    if given is None:
        raise ValueError('is empty; give a value, a list of them, or "*" for any')
    return given if isinstance(given, list | tuple) else [given]


FieldPath = Annotated[str, AfterValidator(_check_path)]
Values = Annotated[tuple[Text, ...], BeforeValidator(_as_values), Field(min_length=1)]


class EventFields(Section):
    id: Annotated[Items[FieldPath], Field(min_length=1)] = ("id",)
    time: FieldPath = "time"


class PredictionFields(EventFields):
    model: FieldPath = "model"
    version: FieldPath = "version"
    prediction: FieldPath = "prediction"
    score: FieldPath = "score"
    scores: Annotated[str | dict[str, str] | None, PlainValidator(_check_scores)] = None


class LabelFields(EventFields):
    label: FieldPath = "label"
    deleted: FieldPath = "deleted"


class Source(Section):
    stream: ClassVar[str]

    topic: Annotated[str | None, AfterValidator(check_topic)] = None
    envelope: str | None = None
    fields: EventFields
    where: dict[FieldPath, Values] = Field(default_factory=dict)
    unless: dict[FieldPath, Values] = Field(default_factory=dict)
    aliases: dict[str, Text] = Field(default_factory=dict)

    @property
    def preset(self) -> Envelope:
        return ENVELOPES[self.stream][self.envelope] if self.envelope else NO_ENVELOPE

    def locate(self, expression: str) -> str:
        """One of the user's paths, as seen from the top of the message."""
        prefixes, located = self.preset.prefixes, []
        for text in split_alternatives(expression):
            if parse_paths(text)[0].origin != "payload":
                located.append(text)
                continue
            prefix = next(filter(text.startswith, prefixes))
            for meaning in prefixes[prefix]:
                located.append((meaning + text.removeprefix(prefix)).replace(".[", "[", 1))
        return OR.join(located)

    def paths(self, role: str) -> tuple[str, ...]:
        """Where a field lies, from the top of the message. An id and scores may have several."""
        stated = self.fields.model_fields_set
        # A preset's guess at the model's answer must not be mixed with what the user knows of it.
        is_stated = role in stated or (role in _ANSWERS and stated & _ANSWERS)
        if role in self.preset.fields and not is_stated:
            return (self.preset.fields[role],)
        given = getattr(self.fields, role, None) or ()
        if isinstance(given, str):
            return (self.locate(given),)
        return tuple(map(self.locate, given.values() if isinstance(given, dict) else given))


class Predictions(Source):
    stream = "predictions"

    envelope: Literal["kserve", "seldon", "sagemaker", "debezium"] | None = None
    fields: PredictionFields = PredictionFields()


class Labels(Source):
    stream = "labels"

    envelope: Literal["sagemaker", "debezium"] | None = None
    fields: LabelFields = LabelFields()


def check_streams(
    predictions: Predictions, labels: Labels, classes: Sequence[str], segments: Sequence[str]
) -> None:
    is_shared = labels.topic is not None and labels.topic == predictions.topic
    for source in (predictions, labels):
        if is_shared and not (source.where or source.unless):
            raise KeyedError(
                (source.stream, "where"),
                "is needed, as both streams read one topic; write it like {type: "
                f"{source.stream.removesuffix('s')}}}",
            )
        if all(
            path.origin == "constant" for part in source.fields.id for path in parse_paths(part)
        ):
            raise KeyedError((source.stream, "fields", "id"), "is a constant; name a field")
        _check_aliases(source, classes)
    _check_rows(predictions, segments)
    _check_rows(labels, ())
    if len(labels.fields.id) != len(predictions.fields.id):
        raise KeyedError(
            ("labels", "fields", "id"), "must list as many fields as the predictions' id"
        )
    if isinstance(predictions.fields.scores, dict):
        for name in predictions.fields.scores:
            require_class(name, classes, "predictions", "fields", "scores", name)


def _check_rows(source: Source, segments: Sequence[str]) -> None:
    """`tags[*]` may be meant as "any tag", but would turn one event into several."""
    if any(is_batched(path) for role in ("id", "label", *_ANSWERS) for path in source.paths(role)):
        return
    places: dict[tuple[str | int, ...], str] = {("segments", n): p for n, p in enumerate(segments)}
    for key in ("where", "unless"):
        places |= {(source.stream, key, path): path for path in getattr(source, key)}
    places |= {
        (source.stream, "fields", role): p for role, p in source.fields if isinstance(p, str)
    }
    for keys, path in places.items():
        if is_batched(path):
            raise KeyedError(keys, "has [*], but the events are no batch; use an index, like [0]")


def _check_aliases(source: Source, classes: Sequence[str]) -> None:
    meanings: dict[object, object] = {}
    for alias, name in source.aliases.items():
        require_class(name, classes, source.stream, "aliases", alias)
        if meanings.setdefault(class_key(alias), class_key(name)) != class_key(name):
            message = "repeats another alias; case and padding do not count"
            raise KeyedError((source.stream, "aliases", alias), message)
