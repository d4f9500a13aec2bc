"""Reads what a message answers: its class, its score, and the score of each class."""

from collections.abc import Sequence

import numpy as np

from monitor.config.streams import Source
from monitor.config.task import TaskConfig
from monitor.config.values import class_key
from monitor.core.events import Cause
from monitor.core.jit import Array
from monitor.core.scores.codes import encode_confidences, encode_scores
from monitor.decode.fields import Fields
from monitor.decode.members import Members, pick, scatter, split
from monitor.decode.syntax import CONTAINER, NULL

MISSING_CLASS, UNKNOWN_CLASS = -1, -2


class Classes:
    def __init__(self, source: Source, classes: Sequence[str]) -> None:
        """`classes` are in the order of their codes."""
        self._declared = {class_key(name): code for code, name in enumerate(classes)}
        aliases = {class_key(alias): self.code(name) for alias, name in source.aliases.items()}
        self._codes = self._declared | aliases

    def code(self, name: str) -> int:
        return self._declared[class_key(name)]

    def read(self, fields: Fields, path: str) -> Array:
        """Codes, MISSING_CLASS or UNKNOWN_CLASS."""
        column, is_unusable = fields.texts(path)
        codes = np.array(
            [
                MISSING_CLASS if text is None else self._codes.get(class_key(text), UNKNOWN_CLASS)
                for text in column.values
            ],
            np.int16,
        )
        codes[is_unusable] = UNKNOWN_CLASS
        return np.asarray(codes.take(column.codes))


class Answers:
    def __init__(self, config: TaskConfig, classes: Classes) -> None:
        source, self._classes, self._threshold = config.predictions, classes, config.threshold
        (self._prediction,), (self._score,) = source.paths("prediction"), source.paths("score")
        self._outputs, self._scores = source.paths("output"), source.paths("scores")
        self._listed = np.array([classes.code(name) for name in config.classes])
        named = source.fields.scores
        self._named = [classes.code(name) for name in named] if isinstance(named, dict) else None
        positive = config.positive_class
        self._positive = None if positive is None else classes.code(positive)

    def read(self, fields: Fields) -> tuple[Array, Array]:
        """The codes of the classes, and of the scores."""
        codes = self._classes.read(fields, self._prediction)
        scores = fields.scores(self._score, self._threshold)
        for path in self._outputs:
            codes, scores = self._fill_from_output(fields, path, codes, scores)
        by_class = self._class_scores(fields)
        if by_class is not None and self._positive is not None:
            scores = _or_else(by_class[:, self._positive], scores)
        if self._threshold is not None and self._positive is not None:
            by_score = np.where(scores >= self._threshold, self._positive, 1 - self._positive)
            codes = np.where((codes == MISSING_CLASS) & ~np.isnan(scores), by_score, codes)
        elif by_class is not None and (is_open := codes == MISSING_CLASS).any():
            # Of equals, the first listed wins. A class with no score might have had the highest,
            # and is what argmax picks.
            best = self._listed.take(by_class.take(self._listed, axis=1).argmax(axis=1))
            is_open &= ~np.isnan(by_class[np.arange(len(best)), best])
            codes = np.where(is_open, best, codes)
        if self._positive is None:
            return codes, encode_confidences(scores, by_class, codes)
        return codes, encode_scores(scores)

    def hint(self, fields: Fields, index: int, cause: Cause) -> str | None:
        """What else may be behind an event's rejection."""
        if cause == Cause.unknown_class and self._outputs and self._threshold is None:
            return "if it is a score, set threshold"
        has_scores = any(fields.spans(path)["kind"][index] > NULL for path in self._scores)
        if cause == Cause.no_class and has_scores:
            return f"the scores must be one number for each of the {len(self._listed)} classes"
        if cause == Cause.no_class and self._threshold is not None:
            return f"the score is {fields.describe(index, self._score)}, and must be a number"
        return None

    def _fill_from_output(
        self, fields: Fields, path: str, codes: Array, scores: Array
    ) -> tuple[Array, Array]:
        """A bare output is a class, unless it is a number and there is a threshold."""
        spans = fields.spans(path)
        is_class = spans["kind"] != CONTAINER
        if self._threshold is not None:
            numbers = fields.scores(path, self._threshold)
            scores, is_class = _or_else(scores, numbers), is_class & np.isnan(numbers)
        if is_class.any():
            spans = scatter(pick(spans, np.flatnonzero(is_class)), is_class)
            named = self._classes.read(Fields.of(fields.data, spans), "")
            codes = np.where(codes == MISSING_CLASS, named, codes)
        return codes, scores

    def _class_scores(self, fields: Fields) -> Array | None:
        """A column for each class code, with NaN where a class has no score."""
        if not any((fields.spans(path)["kind"] > NULL).any() for path in self._scores):
            return None
        shape = len(fields), len(self._listed)
        if self._named is not None:
            table = np.full(shape, np.nan)
            for code, path in zip(self._named, self._scores, strict=True):
                table[:, code] = fields.scores(path, self._threshold)
            return table
        data, spans = fields.opened(self._scores[0])
        arrays = split(data, spans)
        is_whole = arrays.counts == len(self._listed)
        numbers = self._numbers(data, arrays.spans)[np.repeat(is_whole, arrays.counts)]
        numbers = numbers.reshape(-1, len(self._listed)).take(self._listed.argsort(), axis=1)
        if is_whole.all():
            return np.asarray(numbers)
        table = self._read_maps(data, split(data, spans, of_objects=True), shape)
        table[is_whole] = numbers
        return table

    def _read_maps(self, data: Array, maps: Members, shape: tuple[int, int]) -> Array:
        """Aliases of one class add up. A map with a key that is no class gives no scores."""
        codes = self._classes.read(Fields.of(data, maps.spans[::2]), "")
        numbers, rows = self._numbers(data, maps.spans[1::2]), maps.owners[::2]
        cells, size = rows * shape[1] + codes.clip(0), shape[0] * shape[1]
        is_given = np.bincount(cells, minlength=size) > 0
        table = np.where(is_given, np.bincount(cells, numbers, size), np.nan).reshape(shape)
        table[rows[codes < 0]] = np.nan
        return table

    def _numbers(self, data: Array, spans: Array) -> Array:
        return Fields.of(data, spans).scores("", self._threshold)


def _or_else(scores: Array, fallback: Array) -> Array:
    return np.where(np.isnan(scores), fallback, scores)
