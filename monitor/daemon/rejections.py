"""Logs and remembers a few invalid events of each kind each minute, and counts the rest."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from structlog.typing import FilteringBoundLogger

from monitor.config.task import Stream
from monitor.config.values import MINUTE_MS
from monitor.core.events import INVALID, PUSHED, Block, Cause, InputId
from monitor.decode.decoder import explain

LINES_PER_MINUTE = 5
EXAMPLES_KEPT = 5

Kind = tuple[Stream, Cause]


class Example(NamedTuple):
    at_ms: int
    place: dict[str, str | int]
    detail: str


class Rejected(NamedTuple):
    """The events of one kind since the task was opened. The newest example comes first."""

    events: int = 0
    last_ms: int = 0
    examples: tuple[Example, ...] = ()


class RejectionLog:
    """`recent` is replaced whole and never changed in place, so any thread may read it."""

    def __init__(self, topics: Mapping[Stream, str], log: FilteringBoundLogger) -> None:
        self._topics, self._log, self._minute = topics, log, 0
        # Lines this minute, and events passed over since the last line.
        self._logged: Counter[Kind] = Counter()
        self._skipped: Counter[Kind] = Counter()
        self.recent: dict[Kind, Rejected] = {}

    def note(self, key: InputId, block: Block, now_ms: int) -> None:
        rejected = np.flatnonzero(block.events["kind"] == INVALID)
        if not len(rejected):
            return
        if now_ms // MINUTE_MS != self._minute:
            self._minute = now_ms // MINUTE_MS
            self._logged.clear()
        causes = block.events["value"][rejected]
        for code in np.flatnonzero(np.bincount(causes)).tolist():
            kind, indexes = (key.stream, Cause(code)), rejected[causes == code]
            shown = indexes[: LINES_PER_MINUTE - self._logged[kind]].tolist()
            events, _, examples = self.recent.get(kind, Rejected())
            for index in shown:
                example = Example(now_ms, self._place(key, block, index), explain(block, index)[1])
                self._write(kind, example)
                examples = (example, *examples[: EXAMPLES_KEPT - 1])
            self._logged[kind] += len(shown)
            self._skipped[kind] += len(indexes) - len(shown)
            self.recent = self.recent | {kind: Rejected(events + len(indexes), now_ms, examples)}

    def _place(self, key: InputId, block: Block, index: int) -> dict[str, str | int]:
        if key.partition == PUSHED:
            return {"index": index}
        offset = int(block.events["offset"][index])
        return {"topic": self._topics[key.stream], "partition": key.partition, "offset": offset}

    def _write(self, kind: Kind, example: Example) -> None:
        stream, cause = kind
        skipped = self._skipped.pop(kind, 0)
        facts = {"cause": cause.name, "detail": example.detail, "not_logged": skipped}
        self._log.warning("invalid event", stream=stream, **example.place, **facts)
