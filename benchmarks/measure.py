"""Times whole processes, and checks their counts.

Start-up is timed apart from the work, and alike for all. A peer's ends when its first record is in
hand, and the daemon's sooner, when its state is open and it has yet to connect to the broker.
"""

import contextlib
import re
import statistics
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.services import CACHE, eventually
from tests.services.daemon import Daemon

SCRAPE_INTERVAL_S = 5
PATIENCE_S = 1800


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    peak_bytes: int

    def since(self, earlier):
        seconds, cpu_seconds = (
            self.seconds - earlier.seconds,
            self.cpu_seconds - earlier.cpu_seconds,
        )
        return Cost(seconds, cpu_seconds, self.peak_bytes)


@dataclass
class Run:
    events: int
    start_up: Cost
    work: Cost


def peak_bytes(process):
    """0 once it has exited."""
    peak_kb = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(peak_kb[1]) * 1024 if peak_kb else 0


def cost_of(process, started_at):
    seconds = time.perf_counter() - started_at
    return Cost(seconds, sum(psutil.Process(process.pid).cpu_times()[:2]), peak_bytes(process))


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


@contextlib.contextmanager
def repeating(action, interval_s):
    """Calls `action` on another thread after each interval, and passes on what it raises."""
    done = threading.Event()

    def repeat():
        while not done.wait(interval_s):
            action()

    with ThreadPoolExecutor(1) as pool:
        repeats = pool.submit(repeat)
        try:
            yield
        finally:
            done.set()
        repeats.result()


def timed_get(daemon, path):
    started_at = time.perf_counter()
    status, text = daemon.request(path)
    assert status == 200, text
    return time.perf_counter() - started_at, text


def total_of(family, text):
    """Cheaper than parsing the whole scrape, which would take CPU from what is being measured."""
    return sum(map(float, re.findall(rf"\nrecallwatch_{family}\S* (\S+)", text)))


def events_counted(daemon):
    return total_of("events_total", daemon.request("/metrics")[1])


def open_state(daemon):
    """Launches the daemon. Returns when it did, and what the start-up cost."""
    launched_at = time.perf_counter()
    daemon.start(wait=False)
    while not daemon.logs("state opened"):
        assert daemon.process.poll() is None, daemon.log_path.read_text()
        time.sleep(0.005)
    return launched_at, cost_of(daemon.process, launched_at)


def check_counts(daemon, backlog):
    """By model and version, and by each segment's values."""
    scrape, expected, counted = daemon.scrape(), Counter(), Counter()
    assert scrape.total("events_total") == backlog.events, "the daemon was ready too soon"
    for (model, version, *values, predicted, actual), n in backlog.cells.items():
        for segment in [(None, None), *zip(backlog.workload.segments, values, strict=True)]:
            expected[model, version, *segment, predicted, actual] += n
    names = "model", "version", "segment", "value", "predicted", "actual"
    for family in ("confusion", "segment_confusion"):
        for sample in scrape.select(family, window="1d"):
            counted[*map(sample.labels.get, names)] += sample.value
    assert counted == expected, "the daemon's counts are wrong"


def run_daemon(daemon, backlog):
    """It is ready once it has counted and saved the backlog: asking costs less than a scrape."""
    launched_at, start_up = open_state(daemon)
    with repeating(lambda: timed_get(daemon, "/metrics"), SCRAPE_INTERVAL_S):
        eventually(lambda: daemon.request("/-/ready")[0] == 200, PATIENCE_S)
        cost = cost_of(daemon.process, launched_at)
    check_counts(daemon, backlog)
    return Run(backlog.events, start_up, cost.since(start_up))


def drain_with_daemon(daemon, backlog):
    """The cost from its launch, start-up included."""
    run = run_daemon(daemon, backlog)
    seconds = run.start_up.seconds + run.work.seconds
    return Cost(seconds, run.start_up.cpu_seconds + run.work.cpu_seconds, run.work.peak_bytes)


def spread(values, unit, digits=0):
    low, middle, high = (f"{pick(values):,.{digits}f}" for pick in (min, statistics.median, max))
    return f"{middle} {unit} ({low} to {high})"


def verdict(is_met):
    return "met" if is_met else "MISSED"


def report(name, events, costs):
    return _report(name, [(events, cost) for cost in costs])


def report_runs(name, runs, note=""):
    start_up_s = statistics.median(run.start_up.seconds for run in runs)
    note = f"  {start_up_s:>4.1f} s to start{note}"
    return _report(name, [(run.events, run.work) for run in runs], note)


def _report(name, runs, note=""):
    """Prints the medians of some runs, and returns their events per second."""
    rates = [events / cost.seconds for events, cost in runs]
    per_cpu = statistics.median(events / cost.cpu_seconds for events, cost in runs)
    print(
        f"  {name:<26} {spread(rates, 'events/s'):>43} {per_cpu:>10,.0f} per CPU second "
        f"{max(cost.peak_bytes for _, cost in runs) / 1e6:>6,.0f} MB peak{note}",
        flush=True,
    )
    return statistics.median(rates)
