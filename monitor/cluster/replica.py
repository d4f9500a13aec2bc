"""One replica's part in a task. A thread of its own does the work, shift after shift."""

import contextlib
import dataclasses
import math
import queue
import threading
import time
from collections.abc import Callable, Sequence

from kafka import KafkaAdminClient
from kafka import errors as kafka_errors
from structlog.typing import FilteringBoundLogger

from monitor.cluster.leader import Leader
from monitor.cluster.membership import Membership, Term
from monitor.cluster.messages import LeaderHead
from monitor.cluster.pace import TELLING_BYTES
from monitor.cluster.shift import Clients, Seat, Shift, catch_up
from monitor.cluster.state import Lead, State
from monitor.cluster.topics import Topics, size_of
from monitor.cluster.wire import open_reader, open_writer
from monitor.config.daemon import Config
from monitor.core.alerts.alerting import Alerting
from monitor.core.snapshot import Snapshot
from monitor.daemon.status import Share, Status, partition_statuses
from monitor.daemon.steady_clock import SteadyClock, elapsed_s
from monitor.daemon.watch import BUSY_COMMIT_S, IDLE_COMMIT_S, UnavailableError, Watch, answer
from monitor.errors import UserError
from monitor.sources.kafka.clients import open_admin
from monitor.sources.kafka.problems import explain_error

_RETRY_S = 2.0
_LEAVE_WITHIN_S = 3.0
_TOO_SLOW = (
    kafka_errors.KafkaTimeoutError,
    kafka_errors.ProducerFencedError,
    kafka_errors.InvalidProducerEpochError,
)
_JOINING = "joining the cluster"


class Replica(Watch):
    def __init__(self, name: str, config: Config, log: FilteringBoundLogger) -> None:
        assert config.cluster
        self._inbox: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        super().__init__(name, config, self._inbox.put, log)
        self._cluster, self._clock = config.cluster, SteadyClock(0)
        self._group = f"{config.kafka.group_prefix}.{config.cluster.name}.{name}"
        self._seat = Seat(
            name,
            self.config,
            config.kafka,
            config.cluster.shards,
            config.state_dir,
            self._clock.now_ms,
            self.rejections,
            self._log,
        )
        self._receivers: Sequence[str] | None = None
        self._problem: str | None = _JOINING
        self._started_ms = self._clock.now_ms()
        self._state: State | None = None
        self._shift: Shift | None = None
        self._membership: Membership | None = None
        self._blank = Leader(self.config, 0, LeaderHead(), {}).snapshot()
        self._followed = Lead(LeaderHead(), {}), self._blank
        # What it last committed as the leader, in which term, and when that commit began.
        self._led: tuple[Snapshot, Term, float] | None = None
        self._failures = 0
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="replica", daemon=True)

    @property
    def snapshot(self) -> Snapshot:
        """A replica that does not lead works it out from what the leader has committed."""
        if led := self._led:
            return led[0]
        lead, (known, snapshot) = self._state.lead if self._state else None, self._followed
        if lead and lead is not known:
            with contextlib.suppress(UserError):  # The leader has another config.
                snapshot = Leader(self.config, 0, *lead).snapshot()
            self._followed = lead, snapshot
        return snapshot

    @property
    def may_notify(self) -> bool:
        """While Kafka stays out of reach, the last leader keeps its alerts alive."""
        return self._leading() is not None or (self._led is not None and self._failures > 1)

    def status(self) -> Status:
        state, shift, led = self._state, self._shift, self._leading()
        clock_ms = state.lead.head.clock_ms if state else 0
        snapshot = led or dataclasses.replace(self._blank, clock_ms=clock_ms)
        ends = dict(end for head in state.routers.values() for end in head.ends) if state else {}
        held = [ids for shard in self._seat.held.values() if (ids := shard.ids_held) is not None]
        problem = self._problem or (shift.reader.problem if shift and shift.reader else None)
        if len(held) < len(self._seat.held):
            problem = problem or "restoring its shards"
        # One that has only just started knows nothing yet, which is not the task's fault.
        behind_ms = self._clock.now_ms() - (
            self._started_ms if problem == _JOINING else snapshot.clock_ms
        )
        return Status(
            snapshot,
            0,
            self._clock.skew_s(),
            behind_ms > self.config.stale_after_ms,
            problem,
            None,
            partition_statuses(snapshot, ends) if led else [],
            Share(led is not None, len(held), sum(held)),
        )

    def address_to(self, receivers: Sequence[str]) -> None:
        is_new, self._receivers = self._receivers is None, receivers
        if is_new:  # Any sooner, it could drop the notices that wait for them.
            self._thread.start()

    def save(self) -> None:
        pass  # Only its own thread can.

    def close(self) -> None:
        self._stopping.set()
        self._thread.join(_LEAVE_WITHIN_S)
        self._is_closed, self._led = True, None

    def _leading(self) -> Snapshot | None:
        """Only while no other replica can have taken over, even if this one was paused."""
        if (led := self._led) is None or (membership := self._membership) is None:
            return None
        snapshot, term, committed_at = led
        is_fresh = elapsed_s() - committed_at < 0.8 * self._cluster.failover_after_ms / 1000
        return snapshot if is_fresh and membership.term is term else None

    def _alerting(self) -> Alerting:
        if not (self._shift and self._shift.leader):
            raise UnavailableError("another replica leads this task; ask again, or ask that one")
        return self._shift.leader.alerting

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                with open_admin(self._seat.kafka) as admin:
                    self._take_part(admin)
            except UserError as error:
                self._give_up_share()
                self._report(str(error))
            except (kafka_errors.KafkaError, OSError) as error:
                self._report(f"cannot use the cluster: {explain_error(error, self._seat.kafka)}")
            except Exception as error:
                self._give_up_share()  # It may be half changed.
                self._report(f"the replica failed: {type(error).__name__}", exc_info=True)
        self._give_up_share()

    def _report(self, problem: str, exc_info: bool = False) -> None:
        if problem != self._problem and not self._stopping.is_set():
            self._log.error("cluster unavailable", problem=problem, exc_info=exc_info)
        self._problem, self._failures = problem, self._failures + 1
        self._stopping.wait(_RETRY_S)

    def _give_up_share(self) -> None:
        held, self._seat.held, self._led = self._seat.held, {}, None
        for shard in held.values():
            shard.close()

    def _take_part(self, admin: KafkaAdminClient) -> None:
        kafka, timeout_ms = self._seat.kafka, self._cluster.failover_after_ms
        topics = Topics(admin, self._group, self._cluster)
        if self._state is None or self._state.topics != topics.ids:
            self._state = State(topics.partition("state"), topics.ids)
        with open_reader(kafka) as consumer:  # One that cannot work must not unsettle the group.
            catch_up(self._state, admin, consumer, self.config)
        writer = f"{self._group}.{self._seat.writer}"
        membership = Membership(kafka, self._group, topics.partition("events").topic, timeout_ms)
        self._membership = membership
        with contextlib.closing(membership):
            while term := self._next_term(membership):
                with (
                    open_writer(kafka, writer, timeout_ms) as producer,
                    open_reader(kafka) as consumer,
                ):
                    shift = Shift(
                        self._seat, Clients(admin, consumer, producer, topics), self._state, term
                    )
                    try:
                        self._work(shift, membership)
                    except _TOO_SLOW:
                        self._slow_down()
                        raise
                    except kafka_errors.CommitFailedError:
                        self._log.info("a commit was refused, as the group has moved on")
                    finally:
                        self._shift = None
                        shift.close()
                        answer(self._waiters, "the cluster is changing")

    def _slow_down(self) -> None:
        """A turn that was too large to write is done again in smaller ones."""
        seat = self._seat
        seat.pace.start_again()
        if sum(size_of(held.unsaved) for held in seat.held.values()) > 10 * TELLING_BYTES:
            self._give_up_share()

    def _next_term(self, membership: Membership) -> Term | None:
        while not self._stopping.wait(0.02):
            if membership.error:
                raise membership.error
            if term := membership.term:
                return term
        return None

    def _work(self, shift: Shift, membership: Membership) -> None:
        self._shift, self._problem, self._failures = shift, None, 0
        self._log.info("took its share", shards=sorted(shift.term.slots), leads=bool(shift.leader))
        if not shift.leader:
            self._led = None
        turned_at = committed_at = -math.inf
        while membership.term is shift.term and not (shift.is_over or self._stopping.is_set()):
            shift.read(until=max(turned_at + BUSY_COMMIT_S, time.monotonic() + BUSY_COMMIT_S / 10))
            turned_at = time.monotonic()
            if shift.leader:
                shift.leader.alerting.outbox.address_to(self._receivers or ())
            for _ in range(self._inbox.qsize()):
                self._inbox.get_nowait()()
            if shift.is_busy or self._waiters or turned_at - committed_at >= IDLE_COMMIT_S:
                committed_at, began_at = turned_at, elapsed_s()
                if snapshot := shift.commit():
                    self._led = snapshot, shift.term, began_at
                    self._log_notices(snapshot)
                    answer(self._waiters, None)
