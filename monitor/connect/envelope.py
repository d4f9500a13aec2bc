"""Samples a stream, and works out which envelope wraps its events."""

from collections import Counter

import numpy as np

from monitor.config.envelopes import ENVELOPES, NO_ENVELOPE
from monitor.connect.profile import read_messages
from monitor.connect.sample import Log, Sample
from monitor.connect.topic import TopicLog
from monitor.core.events import Cause
from monitor.decode.decoder import REMEDIES
from monitor.decode.mapping import Mapping
from monitor.decode.payloads import Payloads
from monitor.decode.selection import meets
from monitor.errors import UserError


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
        signed = sum(meets(mapping.read(part).fields, envelope.signs).sum() for part in parts)
        if 2 * signed > with_values:
            return name
    return None
