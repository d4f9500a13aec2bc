"""Works out what wraps a stream's events, and how to tell two streams on one topic apart."""

from collections import Counter

import numpy as np

from monitor.config.envelopes import ENVELOPES, NO_ENVELOPE
from monitor.config.paths import ANY_VALUE
from monitor.config.task import STREAMS
from monitor.connect import names
from monitor.connect.answers import class_fields
from monitor.connect.draft import Draft
from monitor.connect.profile import Profile, read_messages
from monitor.connect.sample import Log, Sample
from monitor.connect.topic import TopicLog
from monitor.core.events import Cause
from monitor.decode.decoder import REMEDIES
from monitor.decode.mapping import Mapping
from monitor.decode.payloads import Payloads
from monitor.decode.selection import meets
from monitor.errors import UserError
from monitor.report.classes import list_some

_RARE = 0.002
_MOST_KINDS = 20


def take_sample(log: Log, seconds: float) -> tuple[Sample, str | None]:
    """With its envelope. Raises UserError unless most of it can be read."""
    sample = Sample(log, seconds)
    if not sample.records:
        raise UserError(f"{log.name}: has no events to learn from; run init once it has some")
    if _unreadable(sample) and isinstance(log, TopicLog) and log.stream == "predictions":
        # Seldon alone sends Protobuf with no schema id.
        header = next(iter(ENVELOPES["predictions"]["seldon"].signs))
        if any(header in message for message in read_messages(sample, NO_ENVELOPE)):
            log.read_as("seldon")
            sample = Sample(log, seconds)
    if reason := _unreadable(sample):
        raise UserError(f"{log.name}: most records cannot be read: {reason}")
    return sample, _envelope(sample)


def _payloads(sample: Sample) -> list[Payloads]:
    return [batch.content for batch in sample.batches if isinstance(batch.content, Payloads)]


def _unreadable(sample: Sample) -> str | None:
    mapping, reasons = Mapping(["[0]"]), Counter[str]()
    for payloads in _payloads(sample):
        causes = mapping.read(payloads).causes[payloads.records["start"] >= 0]
        reasons.update(REMEDIES[Cause(cause)] for cause in causes[causes > 0].tolist())
        reasons.update(payloads.reasons.values())
    return reasons.most_common(1)[0][0] if 2 * reasons.total() > sample.records else None


def _envelope(sample: Sample) -> str | None:
    parts = _payloads(sample)
    with_values = sum(np.count_nonzero(payloads.records["start"] >= 0) for payloads in parts)
    for name, envelope in ENVELOPES[sample.stream].items():
        mapping = Mapping(envelope.signs)
        if (
            2 * sum(meets(mapping.read(p).fields, envelope.signs).sum() for p in parts)
            > with_values
        ):
            return name
    return None


def separate(draft: Draft, sample: Sample, envelope: str | None) -> list[Profile]:
    """Sets the filters for a shared topic, and returns the fields of each stream."""
    preset = ENVELOPES["predictions"][envelope] if envelope else NO_ENVELOPE
    whole = Profile(read_messages(sample, preset), _RARE)
    for field in names.named(whole.fields, names.KIND):
        kinds = list(field.values)
        of_labels = [kind for kind in kinds if names.LABEL_EVENT.search(kind.lower())]
        others = [kind for kind in kinds if kind not in of_labels]
        of_predictions = [kind for kind in others if names.PREDICTION_EVENT.search(kind.lower())]
        if not (of_predictions and 1 < len(kinds) <= _MOST_KINDS):
            continue
        if not of_labels:
            of_labels, others = (
                [kind for kind in kinds if kind not in of_predictions],
                of_predictions,
            )
        draft.set("predictions.where", {field.path: of_predictions})
        # Not `where`: a rare kind of label that the sample lacks would be dropped in silence.
        comment = f"That leaves {list_some(of_labels)}."
        draft.set("labels.unless", {field.path: others}, comment)
        if others != of_predictions:
            doubt = (
                f"{list_some(sorted(set(others) - set(of_predictions)))}: read by neither stream"
            )
            draft.guess("labels.unless", {field.path: others}, doubt)
        return [
            Profile(m for m in whole.messages if set(m.get(field.path, ())) & set(wanted))
            for wanted in (of_predictions, of_labels)
        ]
    paths = _telling_fields(draft, whole)
    if len(set(paths)) < len(STREAMS):
        raise UserError(
            f"{sample.log.name}: nothing tells predictions from labels; "
            "name a field that only each has, with --prediction and --label"
        )
    for stream, path in zip(STREAMS, paths, strict=True):
        draft.set(f"{stream}.where", {path: ANY_VALUE}, "Both streams are on this topic.")
    return [Profile(message for message in whole.messages if path in message) for path in paths]


def _telling_fields(draft: Draft, whole: Profile) -> list[str]:
    """That of the predictions, and that of the labels, as far as they are found."""
    paths = []
    for stream, role in zip(STREAMS, ("prediction", "label"), strict=True):
        options = names.named(class_fields(whole, stream), names.CLASS_FIELDS[stream])
        if stream == "predictions":
            sure = names.named(options, names.CLASS_FIELDS[stream][:1])
            options = sure or names.named(whole.fields, names.SCORE) or options
        given = draft.given.get(f"{stream}.fields.{role}")
        paths += [given] if given else [field.path for field in options[:1]]
    return paths
