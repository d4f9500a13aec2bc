"""Numbered notices, kept until each receiver has taken them. They are saved with the alerts."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pydantic import BaseModel

from monitor.config.values import MINUTE_MS
from monitor.core.alerts.notice import AlertId, Notice
from monitor.core.jit import Array, as_bytes

MAX_PENDING = 10_000
# Alertmanager is reminded of a resolution for this long.
RESOLVED_KEPT_MS = 5 * MINUTE_MS


class OutboxState(BaseModel):
    last: int = 0
    firing: list[int] = []
    taken: dict[str, int] = {}  # By receiver: all notices up to this one.
    overflowed: dict[str, int] = {}  # By receiver: notices given up on, as too many were waiting.


class Mail(NamedTuple):
    """An outbox at one moment."""

    notices: Mapping[int, Notice]  # In order.
    firing: Mapping[AlertId, Notice]


class Outbox:
    def __init__(self, state: OutboxState, saved: Mapping[int, Array]) -> None:
        self._state, self.encoded = state, dict(sorted(saved.items()))
        self._notices = {n: Notice.model_validate_json(bytes(a)) for n, a in self.encoded.items()}
        self.firing = {self._notices[number].alert: number for number in state.firing}

    def address_to(self, receivers: Iterable[str]) -> None:
        """A new receiver starts with the next notice."""
        state = self._state
        state.taken = {name: state.taken.get(name, state.last) for name in receivers}
        state.overflowed = {name: state.overflowed.get(name, 0) for name in state.taken}

    def fired(self, key: AlertId) -> Notice | None:
        return self._notices.get(self.firing.get(key, 0))

    def post(self, notice: Notice) -> None:
        state = self._state
        state.last += 1
        self._notices[state.last] = notice
        self.encoded[state.last] = as_bytes(notice.model_dump_json().encode())
        if notice.reason is None:
            self.firing[notice.alert] = state.last
        else:
            del self.firing[notice.alert]
        for receiver, taken in state.taken.items():
            if state.last - taken > MAX_PENDING:
                state.taken[receiver] += 1
                state.overflowed[receiver] += 1

    def acknowledge(self, receiver: str, number: int) -> None:
        if receiver in self._state.taken:
            self._state.taken[receiver] = max(self._state.taken[receiver], number)

    def tidy(self, clock_ms: int) -> Mail:
        state, firing = self._state, set(self.firing.values())
        state.firing = sorted(firing)
        taken_by_all = min(state.taken.values(), default=state.last)
        for number, notice in list(self._notices.items()):
            is_recent = (notice.resolved_ms or 0) > clock_ms - RESOLVED_KEPT_MS
            if number <= taken_by_all and number not in firing and not is_recent:
                del self._notices[number], self.encoded[number]
        return Mail(dict(self._notices), {key: self._notices[n] for key, n in self.firing.items()})
