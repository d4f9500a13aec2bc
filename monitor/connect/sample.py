"""Some records of a topic or a file, and what the daemon's decoder makes of them."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from monitor.config.task import Stream, TaskConfig
from monitor.core.events import DELETION, EVENT, FILTERED, Block, concatenate
from monitor.core.jit import Array
from monitor.decode.decoder import Decoder
from monitor.decode.fields import Fields
from monitor.decode.mapping import Rows
from monitor.decode.payloads import Payloads
from monitor.sources.files.base import Batch
from monitor.sources.files.decoder import FileDecoder
from monitor.sources.files.formats import open_file

TIME_FOR_SAMPLE = 0.1  # Of the time allowed, for each stream.
MOST_RECORDS = 200_000
_MOST_BYTES = 64 << 20


class Decoded(NamedTuple):
    block: Block
    fields: Fields  # A row for each event.

    def texts(self, path: str) -> Array:
        """Each event's value. None where it has none that is text."""
        column, _ = self.fields.texts(path)
        return np.array(column.values, object)[column.codes]

    @property
    def is_answer(self) -> Array:
        """Where an event is meant to carry a class, valid or not."""
        return ~np.isin(self.block.events["kind"], (DELETION, FILTERED))


class Inspector(Decoder):
    """Keeps the fields that the last block was read from."""

    fields: Fields

    def _read(self, rows: Rows, *arguments: Any, **options: Any) -> Block:
        self.fields = rows.fields
        return super()._read(rows, *arguments, **options)


class Stretch(NamedTuple):
    """Records that lie side by side."""

    batches: list[Batch]
    share: float  # Of the era that it was drawn from.


Decode = Callable[[Batch], Decoded]


class Log(Protocol):
    """One stream's topic or file. Its methods raise UserError."""

    name: str
    stream: Stream

    def newest(self) -> Iterator[Batch]: ...

    def eras(self, since_ms: int) -> list[Iterator[Stretch]]:
        """The records since then, and the older ones. However few of an era's stretches are
        taken, they are spread evenly over it.
        """

    def decoder(self, config: TaskConfig) -> Decode: ...


class FileLog:
    def __init__(self, path: Path, stream: Stream) -> None:
        self.name, self.stream = str(path), stream
        self.file = open_file(path, ("id", "prediction", "score", "label"))

    def newest(self) -> Iterator[Batch]:
        """A file can only be read from its start."""
        return self.file.batches([name for name in self.file.names if name])

    def eras(self, since_ms: int) -> list[Iterator[Stretch]]:
        """With no share, a stretch is never taken to stand for others, so all are read."""
        return [(Stretch([batch], 0) for batch in self.newest())]

    def decoder(self, config: TaskConfig) -> Decode:
        reader = FileDecoder(self.file, config, self.stream, needs_ids=True)
        reader.decoder = inspector = Inspector(config, self.stream, config.classes)

        def decode(batch: Batch) -> Decoded:
            if not isinstance(columns := batch.content, Payloads):
                found = {path: self.file.find(path) for path in reader.paths}
                batch = batch._replace(content={p: columns[n] for p, n in found.items() if n})
            block = reader.decode(batch)
            block.events["arrival_ms"] = block.events["time_ms"].clip(0)
            return Decoded(block, inspector.fields)

        return decode


class Sample:
    """A log's newest records, as many as time and memory allow."""

    def __init__(self, log: Log, seconds: float) -> None:
        self.log, self.stream, self.records = log, log.stream, 0
        self.batches: list[Batch] = []
        deadline, size = time.monotonic() + seconds, 0
        for batch in log.newest():
            if not len(batch.rows):
                continue
            self.batches.append(batch)
            self.records += len(batch.rows)
            content = batch.content
            parts = [content.data] if isinstance(content, Payloads) else content.values()
            size += sum(part.nbytes for part in parts)
            if self.records >= MOST_RECORDS or size >= _MOST_BYTES or time.monotonic() > deadline:
                break

    def decode(self, config: TaskConfig) -> Iterator[Decoded]:
        return map(self.log.decoder(config), self.batches)

    def events(self, config: TaskConfig) -> Array:
        return join_events([decoded.block.events for decoded in self.decode(config)])

    def count(self, config: TaskConfig, role: str) -> Counter[str]:
        """How often a field holds each text."""
        counts: Counter[str] = Counter()
        for path in config.source(self.stream).paths(role):
            for decoded in self.decode(config):
                counts.update(decoded.texts(path)[decoded.is_answer].tolist())
        return Counter({text: count for text, count in counts.items() if text is not None})


def join_events(parts: list[Array]) -> Array:
    return concatenate(parts) if parts else np.zeros(0, EVENT)


def with_fields(config: TaskConfig, stream: Stream, **fields: object) -> TaskConfig:
    source = config.source(stream)
    changed = source.model_copy(update={"fields": source.fields.model_copy(update=fields)})
    return config.model_copy(update={stream: changed})
