"""Keeps all that a task counts, in chunks that never slide away. Reports are made of these."""

import numpy as np

from monitor.config.values import DAY_MS, format_time
from monitor.core.catalog import Series
from monitor.core.jit import Array, kernel
from monitor.core.snapshot import Snapshot
from monitor.core.task import Task
from monitor.core.windows.cells import Changes
from monitor.core.windows.counts import (
    NO_COUNTS,
    SERIES_BITS,
    WHOLE,
    Pile,
    add,
    distinct,
    part_of,
    pile_up,
    sum_of,
)
from monitor.errors import UserError
from monitor.evaluation.estimates import describe_estimates
from monitor.evaluation.labelling import Coverage, Delays
from monitor.evaluation.model import Past, Question, describe_model
from monitor.evaluation.scoring import Json, Scoring, plain
from monitor.evaluation.thresholds import ranking_scores

MAX_CHUNKS = 20_000
_WEEK_MS, _FIRST_MONDAY_MS = 7 * DAY_MS, 4 * DAY_MS


@kernel
def _number_pairs(pairs: Array, size: int, seen: Array, by_row: Array, chunks: Array) -> None:
    """A correction goes to the chunk that its pair was first counted in."""
    for index, pair in enumerate(pairs):
        if pair.is_first:
            by_row[pair.slot] = seen[pair.series] // size
            seen[pair.series] += 1
        chunks[index] = by_row[pair.slot]


class Periods:
    """Cuts chunks of so many `pairs` of each series, or of `span_ms` by time of prediction."""

    def __init__(self, task: Task, pairs: int | None = None, span_ms: int | None = None) -> None:
        self._task, self._size, self._span_ms = task, pairs, span_ms
        self._origin_ms = _FIRST_MONDAY_MS * (span_ms is not None and span_ms % _WEEK_MS == 0)
        self._seen = np.zeros(1 << SERIES_BITS, np.int64)
        self._by_row = np.zeros(0, np.uint32)
        self._chunks: dict[int, Pile] = {}
        self._times_ms: dict[tuple[int, int], tuple[int, int]] = {}  # By series and chunk.
        self._total: Pile = ()
        self._labelling: Pile = ()
        task.observer = self._add

    def pairs(self, model: str, version: str) -> int:
        """So far."""
        codes = {series: code for code, series in self._task.catalog.names.series.items()}
        return int(self._seen[codes[Series(model, version)]])

    @property
    def all_pairs(self) -> int:
        return int(self._seen.sum())

    def models(
        self, snapshot: Snapshot, threshold: float | None = None, target_recall: float | None = None
    ) -> list[Json]:
        """Each MODEL, with no alerts."""
        scoring, models = Scoring(snapshot.config, snapshot.ledger.names), []
        for code in sorted(scoring.names.series, key=scoring.names.series.__getitem__):
            counts, labelling = sum_of(self._total, code), sum_of(self._labelling, code)
            past = Past(
                scoring,
                code,
                snapshot.hindsight.score_bins[code],
                counts,
                Coverage.of(labelling, code, len(scoring.classes)),
                Delays.of(labelling, code),
            )
            # Predictions after this have their real labels, but not yet their defaults.
            mature_ms = snapshot.clock_ms - snapshot.config.default_after_ms
            is_immature = snapshot.ledger.predicted_ms[code][1] > mature_ms
            question = Question(threshold, target_recall)
            model = describe_model(past, snapshot, counts, is_immature, question)
            models.append(model | {"chunks": self._describe_chunks(past, mature_ms), "alerts": []})
        return models

    def _add(self, changes: Changes) -> None:
        parts = changes.matrices, changes.scores, changes.delays, changes.forecasts, changes.duels
        self._total = pile_up(self._total, *(cells.counts for cells in parts if cells))
        labelling = (cells.counts for cells in (changes.predictions, changes.delays) if cells)
        self._labelling = pile_up(self._labelling, *labelling)
        if changes.matrices:
            chunks = self._number(changes.matrices.batch.deltas)
        for cells in filter(None, (changes.matrices, changes.scores, changes.forecasts)):
            if self._span_ms:
                chunks = (cells.batch.columns.cohort_ms - self._origin_ms).clip(0) // self._span_ms
            elif not self._size or cells is changes.forecasts:
                continue
            for chunk, counts in cells.by_place(chunks):
                self._chunks[chunk] = pile_up(self._chunks.get(chunk, ()), counts)
        if self._chunks and max(self._chunks) - min(self._chunks) >= MAX_CHUNKS:
            raise UserError(f"that makes over {MAX_CHUNKS:,} chunks; ask for larger ones")

    def _number(self, pairs: Array) -> Array:
        if not self._size:
            firsts = np.bincount(pairs["series"], pairs["is_first"]).astype(np.int64)
            self._seen[: len(firsts)] += firsts
            return NO_COUNTS
        if (rows := int(pairs["slot"].max()) + 1) > len(self._by_row):
            self._by_row = np.pad(self._by_row, (0, rows))
        chunks = np.empty(len(pairs), np.int64)
        _number_pairs(pairs, self._size, self._seen, self._by_row, chunks)
        codes, firsts = distinct(chunks << SERIES_BITS | pairs["series"])
        first_ms, last_ms = pairs["cohort_ms"][firsts], pairs["cohort_ms"][firsts]
        np.minimum.at(first_ms, codes, pairs["cohort_ms"].copy())
        np.maximum.at(last_ms, codes, pairs["cohort_ms"].copy())
        found = np.stack([pairs["series"][firsts], chunks[firsts], first_ms, last_ms], axis=1)
        for code, chunk, *times_ms in found.tolist():
            times_ms += self._times_ms.get((code, chunk), ())
            self._times_ms[code, chunk] = min(times_ms), max(times_ms)
        return chunks

    def _describe_chunks(self, past: Past, mature_ms: int) -> list[Json]:
        scoring, code = past.scoring, past.code
        found = {number: sum_of(pile, code) for number, pile in self._chunks.items()}
        if not (used := [number for number, counts in found.items() if counts.size]):
            return []
        numbers = range(min(used) if self._span_ms else 0, max(used) + 1)
        parts = [found.get(number, NO_COUNTS) for number in numbers]
        times_ms = [self._edges_ms(code, number) for number in numbers]
        has_default = scoring.default_class is not None
        is_immature = np.array([has_default and end_ms > mature_ms for _, end_ms in times_ms])
        chunks = scoring.describe([part_of(counts, code, WHOLE) for counts in parts], is_immature)
        earlier, expected = NO_COUNTS, []
        for chunk, counts, edges_ms, is_young in zip(
            chunks, parts, times_ms, is_immature, strict=True
        ):
            ranked = ranking_scores(scoring, past.ranking(counts), is_young)
            chunk |= zip(ranked, plain(list(ranked.values())), strict=True)
            chunk |= zip(("start", "end"), map(format_time, edges_ms), strict=True)
            expected.append(past.expect(counts, earlier, as_pairs=not self._span_ms))
            earlier = earlier if is_young else add(earlier, counts)
        for chunk, estimate in zip(chunks, describe_estimates(scoring, expected), strict=True):
            chunk["estimated"] = estimate
        return chunks

    def _edges_ms(self, code: int, chunk: int) -> tuple[int, int]:
        if self._span_ms:
            start_ms = self._origin_ms + chunk * self._span_ms
            return start_ms, start_ms + self._span_ms
        return self._times_ms[code, chunk]
