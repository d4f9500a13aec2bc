"""Gives classes, models, versions and segment values the small codes that rows and cells hold."""

import heapq
import itertools
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from monitor.config.task import MAX_SEGMENTS, Limits, TaskConfig
from monitor.config.values import class_key
from monitor.core.events import PREDICTION, Block, Cause, TextColumn, reject
from monitor.core.jit import Array
from monitor.core.windows.counts import SEGMENT_BITS, distinct, present, segment_value
from monitor.errors import UserError

UNNAMED = "default"
MISSING_VALUE, OTHER_VALUES = "(missing)", "(other)"
NOT_RECORDED = 0  # The segment code of a prediction from before its field was configured.
_RESERVED_VALUES = ["", MISSING_VALUE, OTHER_VALUES]
_VALUE_MASK = (1 << SEGMENT_BITS) - 1


class Series(NamedTuple):
    model: str
    version: str


Activity = Mapping[Series, tuple[int, int]]  # When each series first and last predicted.


class SegmentField(BaseModel):
    slot: int  # From 1.
    values: dict[int, str] = dict(enumerate(_RESERVED_VALUES))  # By code.


class Names(BaseModel):
    """Codes are stored with the rows, so they outlive any one config."""

    classes: list[str] = []
    series: dict[int, Series] = {}
    segments: dict[str, SegmentField] = {}

    def segment_of(self, slot: int, code: int) -> tuple[str, str]:
        """The field's path and its value. Both are empty for slot 0, a series as a whole."""
        for path, field in self.segments.items():
            if field.slot == slot:
                return path, field.values[code]
        return "", ""

    def used_by(self, events: Array) -> "Names":
        wanted = events["kind"] == PREDICTION
        series = {code: self.series[code] for code in present(events["series"][wanted])}
        segments = {path: field.model_copy() for path, field in self.segments.items()}
        for field in segments.values():
            keep_values(field, present(segment_value(events["segments"][wanted], field.slot)))
        return Names(classes=self.classes, series=series, segments=segments)


class Translation(NamedTuple):
    """From another catalog's codes to this one's."""

    series: Array
    causes: Array  # By the other's series: why it was refused, or 0.
    segments: list[tuple[int, Array]]  # The other's slot, and each value as a part of our word.
    has_segments: bool

    def apply(self, records: Array) -> None:
        """To events or deltas, in place. A label has no names, and what it gets means nothing."""
        if self.causes.any():
            causes = self.causes.take(records["series"], mode="clip")
            reject(records, (causes > 0) & (records["kind"] == PREDICTION), causes)
        if (self.series != np.arange(len(self.series))).any():
            records["series"] = self.series.take(records["series"], mode="clip")
        if self.has_segments:
            records["segments"] = sum(
                values[segment_value(records["segments"], slot)] for slot, values in self.segments
            )


def _shift_of(slot: int) -> int:
    return SEGMENT_BITS * (slot - 1)


def keep_values(field: SegmentField, used: set[int]) -> None:
    codes = used | set(range(len(_RESERVED_VALUES)))
    field.values = {code: value for code, value in field.values.items() if code in codes}


def is_full(field: SegmentField, limits: Limits) -> bool:
    return len(field.values) >= len(_RESERVED_VALUES) + limits.segment_values


def reconcile_classes(stored: list[str], config: TaskConfig) -> list[str]:
    """The config's classes, each at the code that it already has."""
    kept = []
    for name in stored:
        if (declared := config.declared_class(name)) is None:
            raise UserError(
                f'the stored counts use the class "{name}", which the config no longer lists; '
                "put it back, or rename the task to start afresh"
            )
        kept.append(declared)
    return kept + [name for name in config.classes if name not in kept]


class Catalog:
    def __init__(self, config: TaskConfig, stored: Names) -> None:
        self._limits = config.limits
        segments = {
            path: field for path, field in stored.segments.items() if path in config.segments
        }
        self.kept_slots = [field.slot for field in segments.values()]
        self.kept_segments_mask = sum(_VALUE_MASK << _shift_of(slot) for slot in self.kept_slots)
        self.has_lost_segments = len(segments) < len(stored.segments)
        free_slots = (slot for slot in range(1, MAX_SEGMENTS + 1) if slot not in self.kept_slots)
        for path in config.segments:
            if path not in segments:
                segments[path] = SegmentField(slot=next(free_slots))
        classes = reconcile_classes(stored.classes, config)
        self._class_codes = {class_key(name): code for code, name in enumerate(classes)}
        self.names = Names(classes=classes, series=stored.series, segments=segments)
        self._codes = {series: code for code, series in self.names.series.items()}
        self._versions = Counter(series.model for series in self._codes)
        self._free_codes = sorted(set(range(max(stored.series, default=0))) - set(stored.series))
        self.default_class = (
            self.class_code(config.default_label.value) if config.default_label else None
        )

    def class_code(self, spelling: str) -> int:
        return self._class_codes[class_key(spelling)]

    def admit(self, block: Block) -> None:
        """Fills in the codes of a block's predictions, and rejects those past a limit."""
        if block.models is None or block.versions is None:
            return
        events = block.events
        pairs = block.models.codes * len(block.versions.values) + block.versions.codes
        # A rejected event must not use up a name.
        pairs[events["kind"] != PREDICTION] = -1
        local, firsts = distinct(pairs)
        codes = np.zeros(len(firsts), np.uint16)
        causes = np.zeros(len(firsts), np.uint8)
        for index, pair in enumerate(pairs[firsts].tolist()):
            if pair >= 0:
                model, version = divmod(pair, len(block.versions.values))
                codes[index], causes[index] = self._admit_series(
                    block.models.values[model] or UNNAMED, block.versions.values[version] or UNNAMED
                )
        events["series"] = codes[local]
        if causes.any():
            reject(events, causes[local] > 0, causes[local])
        for path, column in block.segments.items():
            field = self.names.segments[path]
            values = self._admit_values(field, column, events["kind"] == PREDICTION)
            events["segments"] |= values << _shift_of(field.slot)

    def adopt(self, names: Names, is_limited: bool = True) -> Translation:
        """Admits another catalog's names. Raises UserError if its classes have other codes."""
        if list(map(class_key, names.classes)) != list(self._class_codes)[: len(names.classes)]:
            raise UserError(
                f"another replica has the classes {', '.join(names.classes)}; "
                "give all replicas the same config"
            )
        codes, causes = np.zeros((2, max(names.series, default=0) + 1), np.uint16)
        for code, series in names.series.items():
            codes[code], causes[code] = self._admit_series(*series, is_limited)
        segments = []
        for path in names.segments.keys() & self.names.segments.keys():
            theirs, ours = names.segments[path], self.names.segments[path]
            column = TextColumn(np.arange(len(theirs.values)), list(theirs.values.values()))
            values = np.zeros(1 << SEGMENT_BITS, np.uint32)
            values[list(theirs.values)] = self._admit_values(ours, column, column.codes >= 0)
            values[NOT_RECORDED] = NOT_RECORDED
            segments.append((theirs.slot, values << _shift_of(ours.slot)))
        return Translation(codes, causes.astype(np.uint8), segments, bool(names.segments))

    def forget(self, code: int) -> Series:
        series = self.names.series.pop(code)
        del self._codes[series]
        self._versions -= Counter([series.model])
        heapq.heappush(self._free_codes, code)
        return series

    def _admit_series(self, model: str, version: str, is_limited: bool = True) -> tuple[int, int]:
        """The code, or the cause of refusal. Names already known are never pushed out."""
        if (
            is_limited
            and model not in self._versions
            and len(self._versions) >= self._limits.models
        ):
            return 0, Cause.too_many_models
        series = Series(model, version)
        if series not in self._codes:
            if is_limited and self._versions[model] >= self._limits.versions:
                return 0, Cause.too_many_versions
            code = heapq.heappop(self._free_codes) if self._free_codes else len(self._codes)
            self._codes[series], self.names.series[code] = code, series
            self._versions[model] += 1
        return self._codes[series], 0

    def _admit_values(self, field: SegmentField, column: TextColumn, is_valid: Array) -> Array:
        known = {value: code for code, value in field.values.items()}
        codes = np.full(len(column.values), known[OTHER_VALUES], np.uint32)
        for index in np.flatnonzero(np.bincount(column.codes[is_valid])).tolist():
            value = column.values[index] or MISSING_VALUE
            if value not in known and not is_full(field, self._limits):
                known[value] = next(code for code in itertools.count() if code not in field.values)
                field.values[known[value]] = value
            if value in known:
                codes[index] = known[value]
        return np.asarray(codes[column.codes])
