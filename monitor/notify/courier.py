"""Carries every task's notices to one receiver: in order, and until it has taken each."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Protocol

from structlog.typing import FilteringBoundLogger

from monitor.core.alerts.notice import Notice
from monitor.core.snapshot import Snapshot
from monitor.notify.messages import Message
from monitor.notify.receivers import DeliveryError, Receiver

REMINDER_S = 60.0
_IDLE_S = 0.25
_LONGEST_RETRY_S = 60
_REFUSALS_BEFORE_GIVING_UP = 5
_SLACK_PACE_S = 1.0
_ALERTS_PER_REMINDER = 100


class Mailbox(Protocol):
    @property
    def snapshot(self) -> Snapshot:
        """The latest that is on disk."""

    def acknowledge(self, receiver: str, number: int) -> None: ...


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

    def step(self) -> float:
        """Blocks for one attempt at what is next, and returns how long to wait after it."""
        try:
            return self._deliver_next()
        except DeliveryError as error:
            self.outcomes["failed"] += 1
            self._failures += 1
            if self._failures.bit_count() == 1:  # Ever more rarely.
                self._log.error(
                    "cannot notify; retrying", error=str(error), attempts=self._failures
                )
            return max(error.retry_after_s, min(_LONGEST_RETRY_S, 1 << (self._failures - 1)))
        finally:
            self._acknowledge()

    def _deliver_next(self) -> float:
        if not (waiting := list(self._next_of_each_task())):
            if self.receiver.kind == "alertmanager" and self._now_s() >= self._remind_at_s:
                self._remind()
            return _IDLE_S
        _, task, number, notice = min(waiting)
        try:
            self._send([Message(task, notice, self._link)])
            self.outcomes["delivered"] += 1
        except DeliveryError as error:
            self._refusals += error.is_refusal
            if self._refusals < _REFUSALS_BEFORE_GIVING_UP:
                raise
            alert = notice.alert.alert
            self._log.error("notification dropped", task=task, alert=alert, error=str(error))
            self.outcomes["dropped"] += 1
        self._taken[task], self._refusals = number, 0
        return _SLACK_PACE_S if self.receiver.kind == "slack" else 0.0

    def _next_of_each_task(self) -> Iterator[tuple[int, str, int, Notice]]:
        """Each notice's time, task and number come first, so that the least is the oldest."""
        for task, mailbox in self._mailboxes().items():
            snapshot = mailbox.snapshot
            number = self._progress(task, snapshot)[0] + 1
            if notice := snapshot.mail.notices.get(number):
                yield notice.resolved_ms or notice.fired_ms, task, number, notice

    def _acknowledge(self) -> None:
        """Again and again until it is saved: a task that is reloading or cannot save loses it."""
        for task, mailbox in self._mailboxes().items():
            taken, is_saved = self._progress(task, mailbox.snapshot)
            if not is_saved:
                mailbox.acknowledge(self.receiver.name, taken)

    def _progress(self, task: str, snapshot: Snapshot) -> tuple[int, bool]:
        """The last notice that the receiver has taken, and whether the outbox knows that."""
        outbox = snapshot.ledger.alerts.outbox
        saved, taken = outbox.taken.get(self.receiver.name, outbox.last), self._taken[task]
        return (taken, False) if saved < taken <= outbox.last else (saved, True)

    def _send(self, messages: list[Message]) -> None:
        self.receiver.send(messages)
        if self._failures:
            self._log.info("notifying again")
            self._failures = 0

    def _remind(self) -> None:
        """Alertmanager forgets its alerts when it restarts, and expects to be told again."""
        messages = []
        for task, mailbox in self._mailboxes().items():
            mail = mailbox.snapshot.mail
            latest = {n.alert: n for n in mail.notices.values() if n.reason} | dict(mail.firing)
            messages += [Message(task, notice, self._link) for notice in latest.values()]
        for start in range(0, len(messages), _ALERTS_PER_REMINDER):
            self._send(messages[start : start + _ALERTS_PER_REMINDER])
        self._remind_at_s = self._now_s() + REMINDER_S
