"""Times whole processes, from their launch to their last count, and checks the counts."""

import contextlib
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.services import CACHE, ROOT, eventually
from tests.services.daemon import Daemon
from tests.support.topics import topic_of


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    peak_bytes: int


def cost_of(process, started_at):
    seconds = time.perf_counter() - started_at
    peak_kb = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]
    return Cost(seconds, sum(psutil.Process(process.pid).cpu_times()[:2]), int(peak_kb) * 1024)


def scratch_folder():
    """Beside the project, as the system's temporary folder may be memory, where syncs are free."""
    CACHE.mkdir(exist_ok=True)
    return tempfile.TemporaryDirectory(dir=CACHE)


@contextlib.contextmanager
def fresh_daemon(task, broker=None):
    with scratch_folder() as folder:
        daemon = Daemon(folder, {"fraud": task}, broker)
        try:
            yield daemon
        finally:
            daemon.kill()


def events_counted(daemon):
    """Cheaper than parsing the whole scrape, which would take CPU from what is being measured."""
    counts = re.findall(r"^recallwatch_events_total\S* (\S+)$", daemon.request("/metrics")[1], re.M)
    return sum(map(float, counts))


def drain_with_daemon(daemon, backlog):
    started_at = time.perf_counter()
    daemon.start(wait=False)
    eventually(lambda: events_counted(daemon) == backlog.events, 1800, interval_s=0.2)
    cost = cost_of(daemon.process, started_at)
    assert daemon.scrape().matrix("1d") == backlog.matrix, "the daemon's counts are wrong"
    return cost


def drain_with_plain_loop(broker, backlog):
    names = [topic_of(backlog.task, stream) for stream in ("predictions", "labels")]
    command = [
        sys.executable,
        "-m",
        "benchmarks.plain_loop",
        broker.address,
        *names,
        str(backlog.events),
    ]
    started_at = time.perf_counter()
    with subprocess.Popen(
        command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        cells = json.loads(process.stdout.readline())
        cost = cost_of(process, started_at)
        process.kill()
    assert {(a, p): n for a, p, n in cells} == backlog.matrix, "the plain loop's counts are wrong"
    return cost


def report(name, events, costs):
    """Prints the medians of some runs, and returns their events per second."""
    rates = [events / cost.seconds for cost in costs]
    per_cpu = statistics.median(events / cost.cpu_seconds for cost in costs)
    print(
        f"  {name:<26} {statistics.median(rates):>10,.0f} events/s "
        f"({min(rates):,.0f} to {max(rates):,.0f})  {per_cpu:>10,.0f} per CPU second  "
        f"{max(cost.peak_bytes for cost in costs) / 1e6:>6,.0f} MB peak",
        flush=True,
    )
    return statistics.median(rates)
