"""All of a task's counts: its windows and its history, and how far each can be trusted."""

import numpy as np

from monitor.config.task import TaskConfig, Window
from monitor.core.arrays import ArrayKey, Arrays, load_piles, save_piles
from monitor.core.catalog import Catalog, Series
from monitor.core.jit import Array
from monitor.core.join.join import Deltas
from monitor.core.ledger import Ledger
from monitor.core.windows.cells import Changes, changes_of
from monitor.core.windows.counts import (
    CLASS_BITS,
    DUEL,
    KEYS,
    NO_COUNTS,
    RIVAL,
    SCORE,
    split_cell,
    split_group,
)
from monitor.core.windows.history import History
from monitor.core.windows.score_bins import ScoreBins
from monitor.core.windows.sliding import Sieve, SlidingWindow
from monitor.core.windows.view import Hindsight, WindowView

# Each window has a ring of matrices and one of all else, which is larger and seldom read. A third
# kind follows predictions for two horizons, to see which of them get labels and when.
_MATRICES, _DETAILS, _LABELLING = "window", "details", "labelling"


def _groups_of(keys: Array) -> tuple[Array, Array, Array]:
    return split_group(split_cell(keys)[0])


class WindowSet:
    def __init__(
        self,
        config: TaskConfig,
        catalog: Catalog,
        ledger: Ledger,
        saved: Arrays,
        clock_ms: int,
        is_replay: bool,
    ) -> None:
        self._config, self._catalog, self._ledger = config, catalog, ledger
        has_same_scores = ledger.note_config(config, clock_ms)
        self.history = History(saved, ledger.history_opened_ms)
        self._bins = ScoreBins(ledger.score_bins, config.positive_class is None)
        labelling = Window.model_construct(name=_LABELLING, span_ms=2 * config.horizon_ms)
        shapes = [(kind, w) for w in config.windows for kind in (_MATRICES, _DETAILS)]
        self._rings: dict[tuple[str, str], SlidingWindow] = {}
        before, ledger.window_opened_ms = ledger.window_opened_ms, {}
        for kind, window in (*shapes, (_LABELLING, labelling)):
            key = kind, SlidingWindow.identity(window)
            opened_ms = before.get(name := " ".join(key), clock_ms + 1)
            ledger.window_opened_ms[name] = opened_ms
            self._rings[key] = SlidingWindow(window, load_piles(saved, *key), opened_ms)
        self._labelling = self._rings[key]
        # A replay keeps its own details, which never slide away.
        self._fed = [(k, r) for (k, _), r in self._rings.items() if k == _MATRICES or not is_replay]
        lost = [] if has_same_scores else [SCORE, RIVAL]
        if catalog.has_lost_segments:
            lost += [slot for slot in range(1, SCORE) if slot not in catalog.kept_slots]
        if lost:
            self._keep(lambda keys: ~np.isin(_groups_of(keys)[1], lost))
        self.advance(clock_ms)

    def save(self) -> dict[ArrayKey, Array]:
        arrays = self.history.save()
        for key, ring in self._rings.items():
            arrays |= save_piles(*key, ring.buckets)
        return arrays

    def advance(self, clock_ms: int) -> None:
        for ring in self._rings.values():
            ring.advance(clock_ms)

    def add(self, deltas: Deltas) -> Changes:
        self._bins.survey(deltas.forecasts)
        slots = [field.slot for field in self._catalog.names.segments.values()]
        changes = changes_of(deltas, slots, self._bins.widths, self._config.positive_class is None)
        wanted = {
            _MATRICES: (changes.matrices,),
            _DETAILS: (changes.scores, changes.delays, changes.forecasts, changes.duels),
            _LABELLING: (changes.predictions, changes.delays),
        }
        for kind, ring in self._fed:
            for cells in filter(None, wanted[kind]):
                ring.add(cells, "predicted_ms" if kind == _LABELLING else "counted_ms")
        if changes.matrices:
            self.history.add(changes.matrices, changes.scores)
        return changes

    def groups(self, shown_only: bool) -> tuple[Array, Array, Array]:
        """The series, slot and value of every cell of a window's matrices."""
        rings = [ring for (kind, _), ring in self._rings.items() if kind == _MATRICES]
        if shown_only:
            parts = [ring.total for ring in rings]
        else:
            parts = [counts for ring in rings for pile in ring.buckets.values() for counts in pile]
        return _groups_of(np.concatenate([NO_COUNTS, *parts], axis=1)[KEYS])

    def forget_series(self, codes: list[int]) -> None:
        def is_kept(keys: Array) -> Array:
            series, slots, values = _groups_of(keys)
            is_rival = (slots == DUEL) & np.isin(values >> CLASS_BITS, codes)
            return np.asarray(~np.isin(series, codes) & ~is_rival)

        self._keep(is_kept)
        for code in codes:
            self._bins.forget(code)

    def keep_segment_values(self, slot: int, codes: list[int]) -> None:
        def is_kept(keys: Array) -> Array:
            _, slots, values = _groups_of(keys)
            return np.asarray((slots != slot) | np.isin(values, codes))

        self.history.keep(is_kept)

    def hindsight(self, clock_ms: int) -> Hindsight:
        ring, widths = self._labelling, self._bins.widths
        buckets = {number * ring.bucket_ms: pile for number, pile in ring.buckets.items()}
        bins = {code: int(widths[code]) for code in self._catalog.names.series}
        return Hindsight(clock_ms, self.history.eras, ring.pile, buckets, bins)

    def views(
        self, shown: dict[int, Series], first_ms: Array, clock_ms: int
    ) -> dict[str, WindowView]:
        """`first_ms` says when each of the series `shown` first predicted."""
        return {w.name: self._view(w, shown, first_ms, clock_ms) for w in self._config.windows}

    def _keep(self, sieve: Sieve) -> None:
        self.history.keep(sieve)
        for ring in self._rings.values():
            ring.keep(sieve)

    def _view(
        self, config: Window, shown: dict[int, Series], first_ms: Array, clock_ms: int
    ) -> WindowView:
        identity, ledger = SlidingWindow.identity(config), self._ledger
        window = self._rings[_MATRICES, identity]
        whole_ms = max(ledger.whole_ms, window.opened_ms)
        coverage = min(1.0, max(0.0, (clock_ms - config.delay_ms - whole_ms) / config.span_ms))
        codes, after_ms = np.array(list(shown), np.int64), self._config.default_after_ms
        if not after_ms:
            immature = codes[:0]
        elif config.clock == "arrival":
            # A new version's real labels come in long before its first defaults.
            mature_ms = np.maximum(first_ms, ledger.silence_whole_ms) + after_ms
            immature = codes[window.start_ms < mature_ms]
        else:
            is_mature = config.delay_ms >= after_ms and window.start_ms >= ledger.silence_whole_ms
            immature = codes[:0] if is_mature else codes
        return WindowView(
            config,
            window.total,
            self._rings[_DETAILS, identity].pile,
            window.shown,
            dict(window.buckets),
            tuple(self._catalog.names.classes),
            shown,
            coverage,
            self._catalog.default_class,
            immature,
        )
