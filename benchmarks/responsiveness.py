"""How soon the daemon shows a label and answers a request, and what it costs with nothing to do."""

import statistics
import subprocess
import time

import numpy as np
import psutil

from benchmarks.backlog import VERSION, History, Workload, stamp_of
from benchmarks.from_kafka import passing_backlog
from benchmarks.measure import (
    PATIENCE_S,
    SCRAPE_INTERVAL_S,
    check_counts,
    cost_of,
    fresh_daemon,
    open_state,
    repeating,
    spread,
    timed_get,
    total_of,
    verdict,
)
from tests.services import ROOT, eventually
from tests.services.daemon import COMMAND
from tests.support.topics import flush, topic_of

TICK_S, IDS_PER_TICK, TICKS_TO_LABEL = 0.01, 250, 100
SERIES = 10_000


def _send_live(topics, task, ticks):
    """Returns when each tick's labels were due, so that a late sender cannot hide a delay."""
    history, producer = History(IDS_PER_TICK * (ticks + TICKS_TO_LABEL)), topics.producer()
    waves = [("predictions", history.predictions, 0), ("labels", history.labels, TICKS_TO_LABEL)]
    due_at = time.perf_counter() + TICK_S * np.arange(ticks + TICKS_TO_LABEL)
    for tick, due in enumerate(due_at):
        time.sleep(max(0, due - time.perf_counter()))
        for stream, write, lag in waves:
            if tick >= lag:
                ids = slice((tick - lag) * IDS_PER_TICK, (tick - lag + 1) * IDS_PER_TICK)
                values = write(ids, stamp_of(time.time() * 1000))
                for key, value in zip(history.keys(ids), values, strict=True):
                    producer.produce(topic_of(task, stream), value, key)
    flush(producer)
    return due_at[TICKS_TO_LABEL:]


def _label_delays(broker, topics, seconds):
    """Pairs are counted in order, so the nth label shows in the first scrape that has n pairs."""
    task, ticks, answered_at, pairs = topics.task(6, 6), round(seconds / TICK_S), [0], [0]

    def scrape():
        text = timed_get(daemon, "/metrics")[1]
        answered_at.append(time.perf_counter())
        pairs.append(total_of(r'confusion\S*window="1d"', text))

    with fresh_daemon(task, broker) as daemon:
        daemon.start()
        with repeating(scrape, 0.05):
            sent_at = _send_live(topics, task, ticks)
            eventually(lambda: pairs[-1] == ticks * IDS_PER_TICK)
    first_with = np.searchsorted(pairs, IDS_PER_TICK * np.arange(1, ticks + 1))
    return np.array(answered_at)[first_with] - sent_at


def latency(broker, topics, runs, scale):
    """From sending a label to seeing it in /metrics, at 50,000 events a second for 15 s."""
    delays_ms = [1000 * _label_delays(broker, topics, 15 * scale) for _ in range(runs)]
    medians, tails = np.percentile(delays_ms, [50, 99], axis=1)
    print(f"  median {spread(medians, 'ms')}, scraping every 50 ms")
    print(f"  p99 {spread(tails, 'ms')}, against 1,000: {verdict(np.median(tails) < 1000)}")


def _time_requests(daemon):
    """One scrape, and the requests that the status page makes. Returns the series and the times."""
    scrape_s, text = timed_get(daemon, "/metrics")
    evaluation = f"/fraud/evaluation?model=fraud-detector&version={VERSION}&window=1h"
    if (series := text.count("\nrecallwatch_")) < SERIES:
        return series, scrape_s, None
    paths = ("", evaluation, "/fraud/rejections")
    return series, scrape_s, sum(timed_get(daemon, f"/api/v1/tasks{path}")[0] for path in paths)


def answers(broker, topics, runs, scale):
    """A scrape of 10,000 series and the status page's requests, with 125 models."""
    loaded, at_rest = [], []
    with passing_backlog(topics, 2_500_000 * scale, Workload(models=125)) as backlog:
        for _ in range(runs):
            with fresh_daemon(backlog.task, broker) as daemon:
                open_state(daemon)
                deadline = time.monotonic() + PATIENCE_S
                eventually(lambda: daemon.request("/-/healthy")[0] == 200)
                while daemon.request("/-/ready")[0] != 200:
                    assert time.monotonic() < deadline
                    loaded.append(_time_requests(daemon))
                    time.sleep(0.2)
                check_counts(daemon, backlog)
                at_rest += [_time_requests(daemon) for _ in range(3)]
    for name, samples in {"at full load": loaded, "at rest": at_rest}.items():
        most = max((sample[0] for sample in samples), default=0)
        if not (samples := [sample for sample in samples if sample[0] >= SERIES]):
            print(f"  {name}: NOT MEASURED, as no scrape had more than {most:,} series")
            continue
        series, *times = zip(*samples, strict=True)
        print(f"  {name}: {len(samples)} samples of {spread(series, 'series')}")
        for what, seconds, target in zip(("scrape", "page"), times, (250, 1000), strict=True):
            ms = [1000 * each for each in seconds]
            is_met = statistics.median(ms) < target
            print(f"    {what} {spread(ms, 'ms')}, against {target:,}: {verdict(is_met)}")


def _judge(name, values, unit, target, digits):
    is_met = statistics.median(values) < target
    print(f"  {name:<26} {spread(values, unit, digits)}, against {target}: {verdict(is_met)}")


def _idle_costs(broker, topics, seconds):
    with fresh_daemon(topics.task(6, 6), broker) as daemon:
        launched_at = time.perf_counter()
        ready = cost_of(daemon.start().process, launched_at)
        with repeating(lambda: timed_get(daemon, "/metrics"), SCRAPE_INTERVAL_S):
            time.sleep(seconds)
        rest = cost_of(daemon.process, launched_at).since(ready)
        resident_mb = psutil.Process(daemon.process.pid).memory_info().rss / 1e6
    return ready.seconds, 100 * rest.cpu_seconds / rest.seconds, resident_mb


def idle(broker, topics, runs, scale):
    """A daemon on two empty topics, scraped every five seconds for 11 s."""
    costs = [_idle_costs(broker, topics, 11 * scale) for _ in range(runs)]
    ready, cpu, memory = zip(*costs, strict=True)
    _judge("ready", ready, "s", 3, digits=2)
    _judge("CPU", cpu, "% of a core", 2, digits=1)
    _judge("memory", memory, "MB", 250, digits=0)


def commands(_broker, _topics, runs):
    """The commands that must answer at once."""
    for arguments in (["--help"], ["check", "config/kafka.yaml"]):
        seconds = []
        for _ in range(runs):
            started_at = time.perf_counter()
            subprocess.run([COMMAND, *arguments], cwd=ROOT, check=True, capture_output=True)
            seconds.append(time.perf_counter() - started_at)
        _judge(arguments[0], seconds, "s", 1, digits=2)
