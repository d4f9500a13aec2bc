"""Decodes one stream out of a file's batches."""

from collections import Counter

import numpy as np
import pyarrow as pa

from monitor.config.task import CLASS_ROLES, Stream, TaskConfig
from monitor.config.values import MISSING_WORDS, class_key
from monitor.core.events import Block
from monitor.decode.decoder import Decoder
from monitor.decode.fields import Fields
from monitor.decode.path_tree import build_tree
from monitor.decode.payloads import Payloads
from monitor.decode.scan import scan
from monitor.errors import UserError
from monitor.sources.files.base import Batch, DataFile
from monitor.sources.files.cells import as_fields, as_text, with_plain_decimals
from monitor.sources.files.dates import TimeColumn


class FileDecoder:
    """An event's offset is its row's index in the batch."""

    def __init__(
        self,
        file: DataFile,
        config: TaskConfig,
        stream: Stream,
        needs_ids: bool,
        time_format: str | None = None,
    ) -> None:
        self.file, self.stream, self.needs_ids = file, stream, needs_ids
        self.decoder = decoder = Decoder(config, stream, config.classes, needs_ids)
        self.class_paths = decoder.paths_of(CLASS_ROLES[stream])
        self._times = {path: TimeColumn(time_format) for path in decoder.paths_of("time")}
        score_roles = ("score", "scores") if stream == "predictions" else ()
        self._scores = [path for role in score_roles for path in decoder.paths_of(role)]
        self._missing = dict.fromkeys([*self._times, *self._scores], MISSING_WORDS)
        aliases = config.source(stream).aliases
        not_classes = MISSING_WORDS - set(map(class_key, [*config.classes, *aliases]))
        self._missing |= dict.fromkeys(self.class_paths, not_classes)
        others = {*self._missing, *config.segments}
        unused = set() if needs_ids else set(decoder.paths_of("id")) - others
        self.paths = [path for path in decoder.paths if path not in unused]

    def has(self, role: str) -> bool:
        return any(map(self.file.find, self.decoder.paths_of(role)))

    def decode(self, batch: Batch) -> Block:
        if isinstance(batch.content, Payloads):
            batch.content.records["offset"] = np.arange(len(batch.rows))
            return self.decoder.decode(batch.content)
        columns = {p: self._text(p, batch.content[p]) for p in self.paths if p in batch.content}
        fields = as_fields(columns, self.decoder.paths, len(batch.rows), self._missing)
        return self.decoder.decode_fields(fields)

    def count_classes(self, batch: Batch) -> Counter[str]:
        """How often the class field holds each text."""
        path = self.class_paths[0]
        if isinstance(batch.content, Payloads):
            data, records = batch.content.data, batch.content.records
            spans, causes = scan(data, records, build_tree([path]))
            fields = Fields(data, spans[causes == 0], {path: 0})
        else:
            columns = {path: self._text(path, batch.content[path])} if path in batch.content else {}
            fields = as_fields(columns, [path], len(batch.rows), {})
        column, _ = fields.texts(path)
        counts: Counter[str] = Counter()
        for text, count in zip(column.values, np.bincount(column.codes).tolist(), strict=True):
            # Files that were put end to end repeat their header.
            if text is not None and text != self.file.find(path):
                counts[text] += count
        return counts

    def _text(self, path: str, column: pa.Array) -> pa.Array:
        try:
            text = as_text(column)
            if path in self._times and not pa.types.is_temporal(column.type):
                return self._times[path].rewrite(text)
        except (ValueError, pa.ArrowNotImplementedError) as error:
            raise UserError(f"{self.file.path}: column {self.file.find(path)}: {error}") from None
        is_typed = pa.types.is_floating(column.type) or pa.types.is_nested(column.type)
        return with_plain_decimals(text) if path in self._scores and not is_typed else text
