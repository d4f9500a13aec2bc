"""Carries every task's notices to one receiver: in order, and until it has taken each."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, Protocol

import aiohttp
from structlog.typing import FilteringBoundLogger

from monitor.core.snapshot import Snapshot
from monitor.notify.messages import Message
from monitor.notify.receivers import DeliveryError, Receiver

REMINDER_S = 60.0
_IDLE_S = 0.25
_FIRST_RETRY_S, _LONGEST_RETRY_S = 1.0, 60.0
_REFUSALS_BEFORE_GIVING_UP = 5
_SLACK_PACE_S = 1.0
_ALERTS_PER_REMINDER = 100


class Mailbox(Protocol):
    @property
    def snapshot(self) -> Snapshot:
        """The latest that is on disk."""

    def acknowledge(self, receiver: str, number: int) -> None: ...


class _Letter(NamedTuple):
    message: Message
    number: int
    mailbox: Mailbox


def _age(letter: _Letter) -> int:
    return letter.message.notice.resolved_ms or letter.message.notice.fired_ms


class Courier:
    def __init__(
        self,
        receiver: Receiver,
        mailboxes: Callable[[], Mapping[str, Mailbox]],
        link: str,
        log: FilteringBoundLogger,
        now_s: Callable[[], float] = time.monotonic,
    ) -> None:
        self.receiver, self._mailboxes, self._link = receiver, mailboxes, link
        self._log, self._now_s = log.bind(receiver=receiver.name), now_s
        self.outcomes = dict.fromkeys(("delivered", "failed", "dropped"), 0)
        self._taken: Counter[str] = Counter()  # By task. The outbox learns of it a moment later.
        self._failures = self._refusals = 0
        self._remind_at_s = 0.0

    async def step(self, session: aiohttp.ClientSession) -> float:
        """Makes one attempt at what is next, and returns how long to wait after it."""
        try:
            return await self._deliver_next(session)
        except DeliveryError as error:
            self.outcomes["failed"] += 1
            self._failures += 1
            if self._failures.bit_count() == 1:  # Ever more rarely.
                self._log.error(
                    "cannot notify; retrying", error=str(error), attempts=self._failures
                )
            backoff_s = _FIRST_RETRY_S * 2 ** min(self._failures - 1, 16)
            return max(error.retry_after_s, min(_LONGEST_RETRY_S, backoff_s))

    async def _deliver_next(self, session: aiohttp.ClientSession) -> float:
        if (letter := min(self._next_of_each_task(), default=None, key=_age)) is None:
            if self.receiver.kind == "alertmanager" and self._now_s() >= self._remind_at_s:
                await self._remind(session)
            return _IDLE_S
        task, notice = letter.message.task, letter.message.notice
        try:
            await self._send(session, [letter.message])
            self.outcomes["delivered"] += 1
        except DeliveryError as error:
            self._refusals += error.is_refusal
            if self._refusals < _REFUSALS_BEFORE_GIVING_UP:
                raise
            self._log.error(
                "notification dropped", task=task, alert=notice.alert.alert, error=str(error)
            )
            self.outcomes["dropped"] += 1
        self._taken[task], self._refusals = letter.number, 0
        letter.mailbox.acknowledge(self.receiver.name, letter.number)
        return _SLACK_PACE_S if self.receiver.kind == "slack" else 0.0

    def _next_of_each_task(self) -> Iterator[_Letter]:
        for task, mailbox in self._mailboxes().items():
            snapshot = mailbox.snapshot
            outbox = snapshot.ledger.alerts.outbox
            recorded = outbox.taken.get(self.receiver.name, outbox.last)
            if recorded < self._taken[task] <= outbox.last:
                # It may have gone astray, to a task that was reloading or could not save.
                mailbox.acknowledge(self.receiver.name, recorded := self._taken[task])
            number = recorded + 1
            if notice := snapshot.mail.notices.get(number):
                yield _Letter(Message(task, notice, self._link), number, mailbox)

    async def _send(self, session: aiohttp.ClientSession, messages: list[Message]) -> None:
        await self.receiver.send(session, messages)
        if self._failures:
            self._log.info("notifying again")
            self._failures = 0

    async def _remind(self, session: aiohttp.ClientSession) -> None:
        """Alertmanager forgets its alerts when it restarts, and expects to be told again."""
        messages = list(self._current_alerts())
        for start in range(0, len(messages), _ALERTS_PER_REMINDER):
            await self._send(session, messages[start : start + _ALERTS_PER_REMINDER])
        self._remind_at_s = self._now_s() + REMINDER_S

    def _current_alerts(self) -> Iterator[Message]:
        for task, mailbox in self._mailboxes().items():
            mail = mailbox.snapshot.mail
            latest = {n.alert: n for n in mail.notices.values() if n.reason} | dict(mail.firing)
            yield from (Message(task, notice, self._link) for notice in latest.values())
