"""Turns the tasks' snapshots into Prometheus samples."""

import itertools
import math
import platform
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import get_args

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from monitor import __version__
from monitor.config.alerts import DropRule, FeedRule
from monitor.config.task import STREAMS
from monitor.core.alerts.notice import AlertId, alerts_on
from monitor.core.events import Cause, GapCause
from monitor.core.ledger import EVENT_OUTCOMES
from monitor.core.snapshot import Snapshot
from monitor.daemon.status import Status
from monitor.web.board import Board
from monitor.web.metrics.details import Details
from monitor.web.metrics.exposition import Sample, expose
from monitor.web.metrics.scores import score_samples


class Scraper:
    def __init__(self, board: Board) -> None:
        self._board, self._process = board, CollectorRegistry()
        self._details: defaultdict[str, Details] = defaultdict(Details)
        ProcessCollector(registry=self._process)

    def scrape(self) -> bytes:
        return expose(self._samples()) + generate_latest(self._process)

    def _samples(self) -> Iterator[Sample]:
        yield "build_info", (__version__, platform.python_version()), 1
        yield "config_last_reload_successful", (), not self._board.reload_failed
        for courier in self._board.couriers:
            for outcome, count in courier.outcomes.items():
                yield "notifications_total", (courier.receiver.name, outcome), count
        statuses = self._board.statuses()
        for task in self._board.config.tasks.keys() - statuses.keys():
            yield "stale", (task,), 1
        for task, status in statuses.items():
            parts: list[Iterable[Sample]] = [_health(status)]
            if status.share is None or status.share.is_leader:
                snapshot = status.snapshot
                parts += (
                    score_samples(snapshot),
                    self._details[task].samples(snapshot),
                    _alerts(snapshot),
                    _accounts(snapshot),
                    _sizes(status),
                )
            for name, labels, value in itertools.chain(*parts):
                yield name, (task, *labels), value


def _alerts(snapshot: Snapshot) -> Iterator[Sample]:
    """An alert for a segment shows only while it fires."""
    config, outbox = snapshot.config, snapshot.ledger.alerts.outbox
    keys = {AlertId(rule.title): False for rule in config.alerts if isinstance(rule, FeedRule)}
    for series in snapshot.shown.values():
        for rule, key in alerts_on(config, series):
            keys[key] = False
            if isinstance(rule, DropRule):
                labels = rule.title, rule.metric, *series, key.class_name
                yield "baseline", labels, snapshot.baseline(rule, key)
    keys |= dict.fromkeys(snapshot.mail.firing, True)
    yield from (("alert_firing", key, is_firing) for key, is_firing in keys.items())
    for receiver, taken in outbox.taken.items():
        yield "notifications_pending", (receiver,), outbox.last - taken
        yield "notifications_overflowed_total", (receiver,), outbox.overflowed[receiver]


def _accounts(snapshot: Snapshot) -> Iterator[Sample]:
    ledger = snapshot.ledger
    for stream in STREAMS:
        outcomes = ledger.account(stream)
        for outcome in EVENT_OUTCOMES:
            yield "events_total", (stream, outcome), outcomes[outcome]
        for cause in Cause.__members__:
            yield "invalid_events_total", (stream, cause), ledger.rejected[stream].get(cause, 0)
        yield "joined_total", (stream,), outcomes["joined"]
        yield "expired_total", (stream,), outcomes["expired"]
        yield "waiting", (stream,), outcomes["waiting"]
        if stream in snapshot.config.topics:
            yield "retimed_events_total", (stream,), snapshot.retimed[stream]
            yield "missed_records_total", (stream,), sum(ledger.missed_records[stream].values())
            for cause in get_args(GapCause):
                yield "gaps_total", (stream, cause), ledger.gaps[stream].get(cause, 0)
    if snapshot.config.default_label:
        yield "default_labels_total", (), ledger.outcomes["predictions"]["defaulted"]


def _sizes(status: Status) -> Iterator[Sample]:
    snapshot = status.snapshot
    for stream, topic, partition, offset, end in status.partitions:
        lag = math.nan if offset is None else max(0, end - offset)
        yield "consumer_lag_records", (stream, topic, str(partition)), lag
    yield "ids_held", (), snapshot.ids_held
    yield "state_memory_bytes", (), snapshot.memory_bytes
    if status.share is None:
        yield "state_disk_bytes", (), status.disk_bytes


def _health(status: Status) -> Iterator[Sample]:
    """Each replica of a cluster has these."""
    yield "clock_timestamp_seconds", (), status.snapshot.clock_ms / 1000 or math.nan
    yield "stale", (), status.is_stale
    yield "input_up", (), status.input_problem is None
    yield "storage_up", (), status.storage_problem is None
    yield "wall_clock_skew_seconds", (), round(status.skew_s, 2)
    if share := status.share:
        yield "cluster_leader", (), share.is_leader
        yield "cluster_shards", (), share.shards
        yield "cluster_ids_held", (), share.ids_held
