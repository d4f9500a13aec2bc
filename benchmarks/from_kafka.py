"""Backlogs drained from a real broker, with default settings and so with durability on."""

import re
import time

from benchmarks.backlog import write_backlog
from benchmarks.measure import (
    cost_of,
    drain_with_daemon,
    drain_with_plain_loop,
    fresh_daemon,
    report,
)


def time_daemon(broker, backlog):
    with fresh_daemon(backlog.task, broker) as daemon:
        return drain_with_daemon(daemon, backlog)


def drain(broker, topics, runs):
    """5 million events: the daemon and the plain loop, in turn."""
    backlog = write_backlog(topics, 2_500_000)
    costs = [
        (time_daemon(broker, backlog), drain_with_plain_loop(broker, backlog)) for _ in range(runs)
    ]
    ours, theirs = zip(*costs, strict=True)
    ratio = report("recallwatch", backlog.events, ours) / report(
        "plain loop", backlog.events, theirs
    )
    print(f"  The counts agree. recallwatch is {ratio:.1f} times as fast.")


def restart(broker, topics, runs):
    """10 million ids, each with its label: memory, disk, and the time from kill -9 to ready."""
    backlog = write_backlog(topics, 10_000_000)
    with fresh_daemon(backlog.task, broker) as daemon:
        report("recallwatch", backlog.events, [drain_with_daemon(daemon, backlog)])
        for _ in range(runs):
            daemon.kill()
            started_at = time.perf_counter()
            cost = cost_of(daemon.start().process, started_at)
            scrape = daemon.scrape()
            assert scrape.matrix("1d") == backlog.matrix
            print(
                f"  ready in {cost.seconds:.1f} s with {scrape.value('ids_held'):,.0f} ids: "
                f"{cost.peak_bytes / 1e6:,.0f} MB peak, "
                f"{scrape.value('state_disk_bytes') / 1e6:,.0f} MB on disk"
            )


def shapes(broker, topics, runs):
    """4 million events, as other producers would send them."""
    variants = {
        "large batches": {},
        "5 records a batch": {"batch.num.messages": 5},
        "lz4": {"compression.type": "lz4"},
        "zstd": {"compression.type": "zstd"},
    }
    for name, settings in variants.items():
        backlog = write_backlog(topics, 2_000_000, **settings)
        report(name, backlog.events, [time_daemon(broker, backlog) for _ in range(runs)])


def malformed(broker, topics, runs):
    """4 million events: all good, and with every other one spoilt."""
    spoilers = {
        "all good": None,
        "half cut short": lambda text: text[:-7],
        "half with a new class each": lambda text: re.sub(
            r'"(label|prediction)":\d', rf'"\1":"{text[7:20]}"', text
        ),
    }
    for name, spoil in spoilers.items():
        backlog = write_backlog(topics, 1_000_000 if spoil else 2_000_000, spoil)
        report(name, backlog.events, [time_daemon(broker, backlog) for _ in range(runs)])
