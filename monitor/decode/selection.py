"""Tells which events are left out by a filter, and which delete a label."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from monitor.config.envelopes import Conditions
from monitor.config.paths import BODY, OR, is_batched, parse_paths, split_alternatives
from monitor.config.streams import Source
from monitor.core.events import DELETION, FILTERED, LABEL
from monitor.core.jit import Array
from monitor.decode.fields import Fields
from monitor.decode.mapping import Mapping
from monitor.decode.payloads import Payloads
from monitor.decode.syntax import ABSENT, NULL

Tests = list[tuple[str, tuple[str, ...]]]  # Conditions, of which several may share a path.


def meets(fields: Fields, conditions: Conditions) -> Array:
    """Where every condition holds."""
    met = [fields.holds(path, values) for path, values in conditions.items()]
    return np.asarray(np.all(met, axis=0))


class _Filter(NamedTuple):
    where: Tests
    unless: Tests

    def passes(self, fields: Fields, may_lack_fields: Array) -> Array:
        is_kept = np.ones(len(fields), bool)
        for path, values in self.where:
            is_excused = may_lack_fields & (fields.spans(path)["kind"] <= NULL)
            is_kept &= fields.holds(path, values) | is_excused
        for path, values in self.unless:
            is_kept &= ~fields.holds(path, values)
        return is_kept


class Selection:
    def __init__(self, source: Source) -> None:
        self._preset = preset = source.preset
        self._labels, self._flags = source.paths("label"), source.paths("deleted")
        self._filter = _Filter(
            [*preset.where.items(), *((source.locate(p), v) for p, v in source.where.items())],
            [*preset.unless.items(), *((source.locate(p), v) for p, v in source.unless.items())],
        )
        tests = [*self._filter.where, *self._filter.unless]
        self.paths = [*(path for path, _ in tests), *preset.deletes, *preset.updates]
        if preset.before and self._labels:
            # The label and the filter, as they apply to a row before its update.
            self._old_label = self._before(*self._labels)
            self._old_filter = _Filter(
                *([(self._before(path), values) for path, values in each] for each in self._filter)
            )
            self.paths += [self._old_label, *(self._before(path) for path, _ in tests)]

    def apply(self, fields: Fields, kinds: Array, causes: Array) -> None:
        """Changes `kinds` in place."""
        for path in self._flags:
            _change(kinds, fields.holds(path, ["true"]), DELETION)
        if self._preset.deletes:
            gone = DELETION if self._labels else FILTERED
            _change(kinds, meets(fields, self._preset.deletes), gone)
        if any(self._filter):
            # A deletion or a broken message may lack a field, and is not to be lost for that.
            is_kept = self._filter.passes(fields, (kinds == DELETION) | (causes > 0))
            np.putmask(kinds, ~is_kept, FILTERED)
        if self._preset.before and self._labels:
            self._follow_updates(fields, kinds)

    def _follow_updates(self, fields: Fields, kinds: Array) -> None:
        """A row with a null label has none yet. An update retracts a label that it takes away."""
        is_update, old = meets(fields, self._preset.updates), fields.spans(self._old_label)["kind"]
        is_null = fields.spans(*self._labels)["kind"] == NULL
        _change(kinds, is_null & is_update & (old == ABSENT), DELETION)  # The old row is unknown.
        _change(kinds, is_null, FILTERED)
        if (is_lost := is_update & (kinds == FILTERED) & (old > NULL)).any():
            was_kept = self._old_filter.passes(fields, np.zeros(len(fields), bool))
            np.putmask(kinds, is_lost & was_kept, DELETION)

    def _before(self, expression: str) -> str:
        return OR.join(expression.replace(BODY, prefix) for prefix in self._preset.before)


def _change(kinds: Array, where: Array, kind: int) -> None:
    if where.any():
        np.putmask(kinds, where & (kinds <= LABEL), kind)


class Tombstones:
    """A tombstone has no payload, so the id's fields are looked for in its key."""

    def __init__(self, source: Source) -> None:
        # A change log's key is its table's, which need not be the id; its deletes say as much.
        self._is_change_log = bool(source.preset.deletes)
        is_bare = len(source.fields.id) == 1 and not self._is_change_log
        self._ids = [OR.join([*_in_key(part), *["$key"] * is_bare]) for part in source.paths("id")]
        self._mapping = Mapping(self._ids)

    def identify(
        self, tombstones: Payloads, rows: Array, hashes: Array, is_unusable: Array, kinds: Array
    ) -> None:
        """Fills in the events at `rows`."""
        hashes[rows], is_unusable[rows] = self._mapping.read(tombstones).fields.ids(self._ids)
        if self._is_change_log:
            kinds[rows[is_unusable[rows]]] = FILTERED


def _in_key(expression: str) -> Iterable[str]:
    for text in split_alternatives(expression.replace(BODY, "")):
        if is_batched(text) or text.startswith(("[", "$body")):
            yield "$key"
        elif parse_paths(text)[0].origin != "payload":
            yield text
        else:  # Kafka Connect puts a key under `payload` when it sends the schema too.
            yield from (f"$key.{text}", f"$key.payload.{text}")
