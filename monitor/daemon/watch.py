"""One task at work, as the routes and the notifier see it. Only what is saved is ever shown."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, Protocol, TypeVar

from structlog.typing import FilteringBoundLogger

from monitor.config.daemon import Config
from monitor.core.alerts.alerting import Alerting
from monitor.core.alerts.notice import AlertId
from monitor.core.events import Delivery, Layout
from monitor.core.snapshot import Snapshot
from monitor.daemon.rejections import RejectionLog
from monitor.daemon.status import Status

Result = TypeVar("Result")
Post = Callable[[Callable[[], None]], None]  # Runs a function on the thread that owns the state.
Waiter = tuple[Future[Any], Any]  # With the answer that it gets once its change is saved.

BUSY_COMMIT_S, IDLE_COMMIT_S = 0.2, 1.0


class UnavailableError(Exception):
    """A change cannot be taken now. Asking again later is safe."""


class _Inputs(Protocol):
    def declare(self, layout: Layout, now_ms: int) -> None: ...

    def deliver(self, delivery: Delivery, now_ms: int) -> None: ...


class Watch(ABC):
    """`address_to`, `turn`, `save` and `close` are for the daemon's thread; the rest is for any."""

    def __init__(self, name: str, config: Config, post: Post, log: FilteringBoundLogger) -> None:
        self.config = config.tasks[name]
        self._post, self._log = post, log.bind(task=name)
        self.rejections = RejectionLog(self.config.topics, self._log)
        self._waiters: list[Waiter] = []
        self._storage_problem: str | None = None
        self._is_closed = False
        self.writing_since = math.inf  # By the monotonic clock, if a write is under way.

    @property
    @abstractmethod
    def snapshot(self) -> Snapshot: ...

    @property
    def may_notify(self) -> bool:
        return True

    @abstractmethod
    def status(self) -> Status: ...

    @abstractmethod
    def address_to(self, receivers: Sequence[str]) -> None: ...

    def turn(self) -> float:
        """Does what is due. Returns the monotonic time at which it wants its next turn."""
        return math.inf

    @abstractmethod
    def save(self) -> None:
        """Blocks until the changes so far are saved, where that is in its power."""

    @abstractmethod
    def close(self) -> None: ...

    def reset_baselines(self, is_chosen: Callable[[AlertId], bool]) -> Future[int]:
        """Gives the number reset, once that is saved."""
        return self._request(lambda: self._alerting().drops.reset(is_chosen))

    def acknowledge(self, receiver: str, number: int) -> None:
        self._request(lambda: self._alerting().outbox.acknowledge(receiver, number))

    @abstractmethod
    def _alerting(self) -> Alerting:
        """May raise UnavailableError."""

    def _request(self, change: Callable[[], Result]) -> Future[Result]:
        saved: Future[Result] = Future()

        def apply() -> None:
            if not saved.set_running_or_notify_cancel():
                return
            try:
                if self._is_closed or self._storage_problem:
                    raise UnavailableError(self._storage_problem or "the task is restarting")
                self._waiters.append((saved, change()))
            except UnavailableError as error:
                saved.set_exception(error)

        self._post(apply)
        return saved

    def _log_notices(self, snapshot: Snapshot) -> None:
        for notice in snapshot.new_notices:
            facts = notice.model_dump(
                include={"summary", "reason", "hits", "trials"}, exclude_none=True
            )
            if notice.cause:
                facts["cause"] = notice.cause.summary
            if notice.reason:
                self._log.info("alert resolved", **notice.alert.labels(), **facts)
            else:
                self._log.warning("alert firing", **notice.alert.labels(), **facts)


def answer(waiters: list[Waiter], problem: str | None) -> None:
    for waiter, result in waiters:
        if problem:
            waiter.set_exception(UnavailableError(problem))
        else:
            waiter.set_result(result)
    waiters.clear()


def hand_over(
    messages: Sequence[Layout | Delivery], to: _Inputs, rejections: RejectionLog, now_ms: int
) -> bool:
    """Passes on what a reader has sent. Returns whether there were events in it."""
    has_events = False
    for message in messages:
        if isinstance(message, Layout):
            to.declare(message, now_ms)
            continue
        to.deliver(message, now_ms)
        if message.block:
            rejections.note(message.input, message.block, now_ms)
            has_events = True
    return has_events
