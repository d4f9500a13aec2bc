"""Logs a few invalid events of each kind each minute, and counts the rest."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
from structlog.typing import FilteringBoundLogger

from monitor.config.task import Stream
from monitor.config.values import MINUTE_MS
from monitor.core.events import INVALID, PUSHED, Block, InputId
from monitor.decode.decoder import explain

LINES_PER_MINUTE = 5


class RejectionLog:
    def __init__(self, topics: Mapping[Stream, str], log: FilteringBoundLogger) -> None:
        self._topics, self._log, self._minute = topics, log, 0
        # By stream and cause: lines this minute, and events passed over since the last line.
        self._logged: Counter[tuple[Stream, int]] = Counter()
        self._skipped: Counter[tuple[Stream, int]] = Counter()

    def note(self, key: InputId, block: Block, now_ms: int) -> None:
        rejected = np.flatnonzero(block.events["kind"] == INVALID)
        if not len(rejected):
            return
        if now_ms // MINUTE_MS != self._minute:
            self._minute = now_ms // MINUTE_MS
            self._logged.clear()
        causes = block.events["value"][rejected]
        for code in np.flatnonzero(np.bincount(causes)).tolist():
            kind, indexes = (key.stream, code), rejected[causes == code]
            shown = indexes[: LINES_PER_MINUTE - self._logged[kind]].tolist()
            for index in shown:
                self._write(key, block, index, self._skipped.pop(kind, 0))
            self._logged[kind] += len(shown)
            self._skipped[kind] += len(indexes) - len(shown)

    def _write(self, key: InputId, block: Block, index: int, skipped: int) -> None:
        place: dict[str, object] = {"index": index}
        if key.partition != PUSHED:
            offset = int(block.events["offset"][index])
            place = {
                "topic": self._topics[key.stream],
                "partition": key.partition,
                "offset": offset,
            }
        cause, detail = explain(block, index)
        facts = {"cause": cause.name, "detail": detail, "not_logged": skipped}
        self._log.warning("invalid event", stream=key.stream, **place, **facts)
