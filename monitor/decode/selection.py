"""Tells which events are left out by a filter, and which delete a label."""

from collections.abc import Iterable

import numpy as np

from monitor.config.envelopes import Conditions
from monitor.config.paths import OR, is_batched, parse_paths
from monitor.config.streams import Source
from monitor.core.events import DELETION, FILTERED, LABEL
from monitor.core.jit import Array
from monitor.decode.fields import Fields
from monitor.decode.mapping import Mapping
from monitor.decode.payloads import Payloads
from monitor.decode.scan import NULL


def meets(fields: Fields, conditions: Conditions) -> Array:
    """Where every condition holds."""
    met = [fields.holds(path, values) for path, values in conditions.items()]
    return np.asarray(np.all(met, axis=0))


class Selection:
    def __init__(self, source: Source) -> None:
        self._preset = preset = source.preset
        self._labels, self._flags = source.paths("label"), source.paths("deleted")
        self._where = [*preset.where.items(), *_located(source, source.where)]
        self._unless = [*preset.unless.items(), *_located(source, source.unless)]
        filtered_by = [path for path, _ in self._where + self._unless]
        self.paths = (*filtered_by, *preset.deletes, *preset.updates)

    def apply(self, fields: Fields, kinds: Array, causes: Array) -> None:
        """Changes `kinds` in place."""
        for path in self._flags:
            _change(kinds, fields.holds(path, ["true"]), DELETION)
        if self._preset.deletes:
            self._follow_changes(fields, kinds)
        for path, values in self._where:
            # A deletion or a broken message may lack the field, and is not to be lost for that.
            is_excused = (fields.spans(path)["kind"] <= NULL) & ((kinds == DELETION) | (causes > 0))
            np.putmask(kinds, ~(fields.holds(path, values) | is_excused), FILTERED)
        for path, values in self._unless:
            np.putmask(kinds, fields.holds(path, values), FILTERED)

    def _follow_changes(self, fields: Fields, kinds: Array) -> None:
        """A row whose label is null has none yet or, after an update, none any more."""
        _change(kinds, meets(fields, self._preset.deletes), DELETION if self._labels else FILTERED)
        for path in self._labels:
            is_null = fields.spans(path)["kind"] == NULL
            _change(kinds, is_null & meets(fields, self._preset.updates), DELETION)
            _change(kinds, is_null, FILTERED)


def _located(source: Source, conditions: Conditions) -> Iterable[tuple[str, tuple[str, ...]]]:
    return ((source.locate(path), values) for path, values in conditions.items())


def _change(kinds: Array, where: Array, kind: int) -> None:
    if where.any():
        np.putmask(kinds, where & (kinds <= LABEL), kind)


class Tombstones:
    """A tombstone has no payload, so the id's fields are looked for in its key."""

    def __init__(self, source: Source) -> None:
        # A change log's key is its table's, which need not be the id; its deletes say as much.
        self._is_change_log = bool(source.preset.deletes)
        is_bare = len(source.fields.id) == 1 and not self._is_change_log
        self._ids = [OR.join([*_in_key(part), *["$key"] * is_bare]) for part in source.fields.id]
        self._mapping = Mapping(self._ids)

    def identify(
        self, tombstones: Payloads, rows: Array, hashes: Array, is_unusable: Array, kinds: Array
    ) -> None:
        """Fills in the events at `rows`."""
        hashes[rows], is_unusable[rows] = self._mapping.read(tombstones).fields.ids(self._ids)
        if self._is_change_log:
            kinds[rows[is_unusable[rows]]] = FILTERED


def _in_key(expression: str) -> Iterable[str]:
    for text, path in zip(expression.split(OR), parse_paths(expression), strict=True):
        if is_batched(text):
            yield "$key"
        elif path.origin != "payload":
            yield text
        else:  # Kafka Connect puts a key under `payload` when it sends the schema too.
            yield from (f"$key.{text}", f"$key.payload.{text}")
