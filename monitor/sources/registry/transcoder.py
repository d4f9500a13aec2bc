"""Turns one stream's records into JSON, wherever their frame or their envelope calls for it."""

import contextlib
import json
import re
from collections.abc import Collection, Iterator

import numpy as np

from monitor.config.kafka import RegistryConfig
from monitor.core.jit import Array, as_bytes, kernel
from monitor.decode.decoder import Decoder
from monitor.decode.headers import find_headers
from monitor.decode.payloads import TOMBSTONE, UNDECODABLE, Payloads
from monitor.decode.scan import MAX_EVENT_BYTES
from monitor.decode.syntax import OPEN_OBJECT, STRING, peek
from monitor.sources.registry.cache import SchemaCache
from monitor.sources.registry.client import RegistryError, Schema, SchemaId
from monitor.sources.registry.frames import LAST_MAGIC, Frame, group_by_frame
from monitor.sources.registry.values import Convert

_SPANS = {"value": ("start", "stop"), "key": ("key_start", "key_stop")}
_EMPTY = 0xFF  # Stands for the first byte of an empty span.
_MAX_DATA_BYTES = np.iinfo(np.int32).max
_MAX_CONVERTERS = 1000
_BARE = Frame(0, (), 0)  # Of a record that has none.


class _UnusableError(Exception):
    """The records with one frame cannot be decoded. The message follows "its value"."""


class _Draft:
    """Payloads being rewritten. New bytes go after the old, so that other spans stay true."""

    def __init__(self, payloads: Payloads) -> None:
        self.data, self.records = payloads.data, payloads.records.copy()
        self._reasons = dict(payloads.reasons)
        self._added: list[bytes] = []
        self._size = len(self.data)

    def read(self, part: str, rows: Array) -> list[bytes]:
        starts, stops = (self.records[name][rows] for name in _SPANS[part])
        first = starts.min(initial=len(self.data))
        text = self.data[first : stops.max(initial=0)].tobytes()
        places = map(slice, (starts - first).tolist(), (stops - first).tolist())
        return list(map(text.__getitem__, places))

    def write(self, part: str, rows: Array, texts: list[bytes]) -> None:
        lengths = np.fromiter(map(len, texts), np.int64, len(texts))
        if self._size + lengths.sum() > _MAX_DATA_BYTES:
            raise _UnusableError("is in a batch that is too large as JSON")
        start, stop = _SPANS[part]
        stops = self._size + np.cumsum(lengths)
        self.records[start][rows], self.records[stop][rows] = stops - lengths, stops
        self._added += texts
        self._size += int(lengths.sum())

    def refuse(self, rows: Array, reason: str) -> None:
        self.records["start"][rows], self.records["stop"][rows] = UNDECODABLE, 0
        self._reasons |= dict.fromkeys(rows.tolist(), reason)

    def finish(self) -> Payloads:
        data = as_bytes(b"".join([self.data.data, *self._added])) if self._added else self.data
        return Payloads(data, self.records, self._reasons)


@kernel
def _all_open_objects(data: Array, records: Array) -> bool:
    for record in records:
        if record.start < 0 or peek(data, record.start, record.stop) != OPEN_OBJECT:
            return False
    return True


class Transcoder:
    """For one thread. Keep it: it remembers the schemas."""

    def __init__(
        self,
        registry: RegistryConfig | None,
        envelope: str | None = None,
        decoder: Decoder | None = None,
        reads_tombstones: bool = True,
    ) -> None:
        """Given the `decoder` that comes next, it leaves out what that will not read."""
        self._schemas = SchemaCache(registry) if registry else None
        self._is_inference, self._reads_tombstones = envelope == "seldon", reads_tombstones
        paths = decoder.paths if decoder and not envelope else ()
        self._fields = {word for path in paths for word in re.findall(r"\w+", path)}
        self._reads_keys = decoder is None or decoder.reads_key
        self._converters: dict[tuple[str, Frame], Convert | None] = {}
        self.formats: set[str] = set()  # Of the values so far: AVRO, PROTOBUF or JSON.

    def to_json(self, payloads: Payloads) -> Payloads:
        """The same records. One that cannot be decoded becomes UNDECODABLE, with the reason.

        Blocks on the registry. Raises RegistryError if the same call may succeed later.
        """
        is_plain = not (self._schemas or self._reads_keys)
        if is_plain and _all_open_objects(payloads.data, payloads.records):
            return payloads
        starts = payloads.records["start"]
        has_value, draft = starts >= 0, None
        needs_key = (starts == TOMBSTONE) & self._reads_tombstones | has_value & self._reads_keys
        for part, is_read in (("key", needs_key), ("value", has_value)):
            for frame, rows, skipped in self._find_frames(payloads, part, is_read):
                draft = draft or _Draft(payloads)
                rows = rows[draft.records["start"][rows] != UNDECODABLE]
                try:
                    if frame is None:
                        raise _UnusableError("is not JSON, and has no whole schema id")
                    draft.records[_SPANS[part][0]][rows] += skipped
                    self._convert(draft, part, frame, rows)
                except _UnusableError as error:
                    draft.refuse(rows, f"its {part} {error}")
        return draft.finish() if draft else payloads

    def _find_frames(
        self, payloads: Payloads, part: str, is_read: Array
    ) -> Iterator[tuple[Frame | None, Array, int]]:
        """Each frame, the rows that have it, and how many of their bytes it takes up."""
        if not is_read.any():
            return
        data, records = payloads.data, payloads.records
        starts, stops = (records[name] for name in _SPANS[part])
        firsts = np.where(stops > starts, data.take(starts, mode="clip"), _EMPTY)
        is_inference = self._is_inference and part == "value"
        if is_inference or not self._schemas:  # Avro may begin with a brace too.
            is_read = is_read & (firsts != OPEN_OBJECT)
            if not is_read.any():
                return

        def has_indexes(schema_id: SchemaId) -> bool:
            if is_inference or not self._schemas:
                return is_inference
            schema = self._schemas.get(schema_id)
            return schema is not None and schema.kind == "PROTOBUF"

        headers = find_headers(payloads, [f"__{part}_schema_id"])[:, 0]
        has_header = headers["kind"] == STRING
        rows = np.flatnonzero(is_read & has_header)
        spans = headers["start"][rows], headers["stop"][rows]
        for frame, at in group_by_frame(data, *spans, has_indexes):
            yield frame, rows[at], 0
        rows = np.flatnonzero(is_read & ~has_header & (firsts <= LAST_MAGIC))
        for frame, at in group_by_frame(data, starts[rows], stops[rows], has_indexes):
            yield frame, rows[at], frame.size if frame else 0
        if is_inference and (is_bare := is_read & ~has_header & (firsts > LAST_MAGIC)).any():
            yield _BARE, np.flatnonzero(is_bare), 0

    def _convert(self, draft: _Draft, part: str, frame: Frame, rows: Array) -> None:
        if (part, frame) not in self._converters:
            if len(self._converters) == _MAX_CONVERTERS:
                self._converters.clear()
            self._converters[part, frame] = self._new_converter(part, frame)
        if (convert := self._converters[part, frame]) is None:
            return
        starts, stops = (draft.records[name][rows] for name in _SPANS[part])
        is_large = stops - starts > MAX_EVENT_BYTES
        draft.refuse(rows[is_large], f"its {part} is over {MAX_EVENT_BYTES} bytes")
        rows = rows[~is_large]
        texts = convert(draft.read(part, rows))
        if None in texts:
            is_bad = np.array([text is None for text in texts])
            expected = f"schema {frame.schema_id}" if frame.size else "a ModelInferResponse"
            draft.refuse(rows[is_bad], f"its {part} does not fit {expected}")
            rows = rows[~is_bad]
        draft.write(part, rows, list(filter(None, texts)))

    def _new_converter(self, part: str, frame: Frame) -> Convert | None:
        """None if there is nothing to do but skip the frame."""
        if self._is_inference and part == "value":
            with _extra("PROTOBUF"):
                from monitor.sources.registry import open_inference
            self.formats.add("PROTOBUF")
            return open_inference.converter()
        if not self._schemas:
            raise _UnusableError("was written with a schema registry; set kafka.schema_registry")
        if (schema := self._schemas.get(frame.schema_id)) is None:
            raise _UnusableError(
                f"has schema {frame.schema_id}, which the registry does not know; "
                "check that its producer uses the registry in kafka.schema_registry"
            )
        if part == "key":
            return _for_keys(_converter(schema, frame, None))
        self.formats.add(schema.kind)
        return _converter(schema, frame, self._fields)


def _converter(schema: Schema, frame: Frame, fields: Collection[str] | None) -> Convert | None:
    if schema.kind == "JSON":
        return None
    try:
        with _extra(schema.kind):
            if schema.kind == "PROTOBUF":
                from monitor.sources.registry import protobuf

                return protobuf.converter(schema, frame.indexes, fields)
            from monitor.sources.registry import avro

            return avro.converter(schema, fields)
    except RegistryError:
        raise
    except Exception as error:  # Neither library has one error for a bad schema.
        reason = f"{type(error).__name__}: {error!s:.200}"
        raise _UnusableError(
            f"has schema {frame.schema_id}, which is unusable ({reason})"
        ) from None


def _for_keys(convert: Convert | None) -> Convert:
    """A key that is one string loses its quotes, as if no serializer had been used."""

    def unquote(text: bytes | None) -> bytes | None:
        try:
            is_quoted = text and text.startswith(b'"')
            return (json.loads(text or b"").encode() if is_quoted else text) or None
        except ValueError:
            return None

    return lambda keys: list(map(unquote, convert(keys) if convert else keys))


@contextlib.contextmanager
def _extra(kind: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise RegistryError(
            f"the records are {kind.title()}, which needs an extra: "
            f"pip install 'recallwatch[{kind.lower()}]', and restart"
        ) from None
