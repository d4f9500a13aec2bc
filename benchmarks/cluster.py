"""A cluster beside a lone daemon, on the same backlog."""

import statistics
import time
from pathlib import Path

import psutil

from benchmarks.backlog import write_backlog
from benchmarks.measure import events_counted, fresh_daemon, scratch_folder
from tests.services import eventually
from tests.support.cluster import Cluster


def cpu_s(daemons):
    return sum(sum(psutil.Process(daemon.process.pid).cpu_times()[:2]) for daemon in daemons)


def drain(daemons, backlog):
    """CPU seconds, from launch to the last count."""
    eventually(lambda: sum(map(events_counted, daemons)) == backlog.events, 1800, interval_s=0.5)
    return cpu_s(daemons)


def cluster(broker, topics, runs, ids=10_000_000):
    """10 million ids: CPU against a lone daemon's, shares of the state, and a takeover."""
    backlog, costs = write_backlog(topics, ids), {0: [], 1: [], 3: []}
    for _ in range(runs):
        with fresh_daemon(backlog.task, broker) as daemon:
            costs[0].append(drain([daemon.start(wait=False)], backlog))
        for size in (1, 3):
            with scratch_folder() as folder, Cluster(Path(folder), broker, backlog.task) as group:
                costs[size].append(drain([group.add() for _ in range(size)], backlog))
                assert group.leader().scrape().matrix("1d") == backlog.matrix
                if size == 3:
                    take_over(group, backlog)
                group.delete(topics)
    for size, seconds in costs.items():
        median, name = statistics.median(seconds), f"cluster of {size}" if size else "lone daemon"
        ratio = median / statistics.median(costs[0])
        print(f"  {name:<14} {median / backlog.events * 1e6:.2f} µs of CPU an event, {ratio:.2f}x")


def take_over(group, backlog):
    held = [replica.scrape().value("cluster_ids_held") for replica in group.replicas]
    print("  ids in each replica:", ", ".join(f"{ids / sum(held):.1%}" for ids in held))
    for replica in list(group.replicas):
        group.remove(replica).kill()
    killed_at, killed_s = time.perf_counter(), time.time()
    heir = group.add()
    eventually(lambda: heir.scrape().value("clock_timestamp_seconds") > killed_s, 600)
    seconds, scrape = time.perf_counter() - killed_at, group.leader().scrape()
    assert (scrape.matrix("1d"), scrape.value("cluster_ids_held")) == (backlog.matrix, sum(held))
    print(
        f"  from kill -9 of all to one new replica counting {sum(held):,.0f} ids: {seconds:.0f} s"
    )
