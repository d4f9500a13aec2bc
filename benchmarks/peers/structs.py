"""msgspec's decoders for the two streams. They build only the fields that the counts need."""

from operator import attrgetter
from typing import Annotated

import msgspec


def decoders(job):
    """One for predictions and one for labels, and what picks a prediction's cell."""
    known_class = Annotated[int, msgspec.Meta(ge=0, lt=job.classes)]
    names = ["model", "version", *job.segments]
    prediction = [("id", str), *((name, str) for name in names), ("prediction", known_class)]
    label = [("id", str), ("label", known_class)]
    return (
        msgspec.json.Decoder(msgspec.defstruct("Prediction", prediction, gc=False)),
        msgspec.json.Decoder(msgspec.defstruct("Label", label, gc=False)),
        attrgetter(*names, "prediction"),
    )


def decode_all(decoder, values):
    """The valid ones. Joining them for `decode_lines` is no faster, and fails them all at once."""
    events, decoded = [], map(decoder.decode, values)
    while True:
        try:
            events.extend(decoded)
            return events
        except msgspec.DecodeError:
            continue  # The map goes on from the next value.
