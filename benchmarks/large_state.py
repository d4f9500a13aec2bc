"""The daemon on a state that would take an hour to send through the broker."""

import time

import numpy as np

from benchmarks.backlog import HISTORY_MS, write_backlog
from benchmarks.measure import cost_of, events_counted, fresh_daemon, report
from monitor.config.task import STREAMS, TaskConfig
from monitor.core.events import EVENT, NO_TIME, PUSHED, Block, Layout, TextColumn
from monitor.store.folder import TaskFolder
from tests.services import eventually

IDS, IDS_PER_COMMIT = 100_000_000, 1_000_000


def fill(path, ids):
    """Saves so many waiting predictions, with random hashes, through the real core and store."""
    path.parent.mkdir()
    folder, rng = TaskFolder(path, TaskConfig()), np.random.default_rng(0)
    task, now_ms = folder.task, round(time.time() * 1000) - 4 * HISTORY_MS
    for stream in STREAMS:
        task.declare(Layout(stream, frozenset([PUSHED])), now_ms)
    for _ in range(ids // IDS_PER_COMMIT):
        events, now_ms = np.zeros(IDS_PER_COMMIT, EVENT), now_ms + 1000
        events["key_low"] = rng.integers(2**64, size=len(events), dtype=np.uint64)
        events["time_ms"] = NO_TIME
        unnamed = TextColumn(np.zeros(len(events), np.int64), [None])
        task.push("predictions", Block(events, unnamed, unnamed), now_ms)
        task.push("labels", None, now_ms)
        task.advance()
        folder.commit(task.checkpoint(task.snapshot()))
    folder.close()


def time_on_top_of(ids, broker, backlog, **settings):
    """The cost of draining the backlog, counted from when the state is open."""
    with fresh_daemon(backlog.task | settings, broker) as daemon:
        fill(daemon.state_dir / "fraud", ids)
        started_at = time.perf_counter()
        daemon.start(wait=False)
        eventually(lambda: bool(daemon.logs("state opened")), 1800)
        opening = cost_of(daemon.process, started_at)
        eventually(lambda: events_counted(daemon) == ids + backlog.events, 1800, interval_s=0.2)
        cost, scrape = cost_of(daemon.process, started_at), daemon.scrape()
    assert scrape.matrix("1d") == backlog.matrix
    held = scrape.value("ids_held")
    print(
        f"  {held:,.0f} ids: opened in {opening.seconds:.1f} s; an id takes "
        f"{scrape.value('state_memory_bytes') / held:.1f} bytes of state, and "
        f"{cost.peak_bytes / held:.1f} of the process's peak"
    )
    cost.seconds -= opening.seconds
    cost.cpu_seconds -= opening.cpu_seconds
    return cost


def hundred_million(broker, topics, runs):
    """5 million events on an empty state, and on one that holds 100 million ids."""
    backlog = write_backlog(topics, 2_500_000)
    trials = {"empty": (0, False), "100 million ids": (IDS, False), "with ids_on_disk": (IDS, True)}
    for name, (ids, on_disk) in trials.items():
        costs = [time_on_top_of(ids, broker, backlog, ids_on_disk=on_disk) for _ in range(runs)]
        report(name, backlog.events, costs)
