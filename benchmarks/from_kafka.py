"""Backlogs drained from a real broker, with default settings and so with durability on."""

import contextlib
import re
import time
from dataclasses import replace

from benchmarks.backlog import SEGMENTS, USUAL, Workload, write_backlog
from benchmarks.contenders import LIMITS, PEERS, run_recallwatch
from benchmarks.measure import (
    check_counts,
    cost_of,
    fresh_daemon,
    report_runs,
    run_daemon,
    verdict,
)
from tests.support.topics import topic_of

BUDGET_S, WARM_UP_S = 8, 6
IDS_TO_CHECK = 20_000


def cut_short(text):
    return text[:-7]


def with_new_class(text):
    return re.sub(rb'"(label|prediction)":\d', rb'"\1":"x%b"' % text[7:20], text)


def either_fault(text):
    return (cut_short, with_new_class)[text[7] % 2](text)


# Each with its ids: 10 million events, or as many as make 5 GB.
WORKLOADS = {
    "small_batches": (5_000_000, Workload(small_batches=True)),
    "zstd": (5_000_000, Workload(compression="zstd")),
    "lz4": (5_000_000, Workload(compression="lz4")),
    "features_2kb": (2_000_000, Workload(features=90)),
    "partitions_64": (5_000_000, Workload(partitions=64)),
    "models_100": (5_000_000, Workload(models=100)),
    "classes_50": (5_000_000, Workload(classes=50)),
    "segments_3": (5_000_000, Workload(segments=tuple(SEGMENTS))),
    "invalid_1pc": (5_000_000, Workload(spoil=either_fault, spoil_one_in=100)),
    "corrections": (3_400_000, Workload(corrected=True)),
}


@contextlib.contextmanager
def passing_backlog(topics, ids, workload=USUAL):
    """Deleted afterwards, with the peers' own topics, so that the next one fits in memory."""
    backlog = write_backlog(topics, round(ids), workload)
    yield backlog
    names = [topic_of(backlog.task, stream) for stream in ("predictions", "labels")]
    names += [n for n in topics.admin.list_topics(timeout=60).topics if n.startswith("streams-")]
    for deletion in topics.admin.delete_topics(names).values():
        deletion.result()


def race(broker, backlog, runs, peers, target):
    """Runs recallwatch and each peer in turn. It must be `target` times as fast as the fastest."""
    results = {name: [] for name in ("recallwatch", *peers)}
    for _ in range(runs):
        results["recallwatch"].append(run_recallwatch(broker, backlog))
        for name in peers:
            results[name].append(PEERS[name].run(broker, backlog, BUDGET_S, WARM_UP_S))
    rates = {}
    for name, its_runs in results.items():
        share = min(run.events for run in its_runs) / backlog.events
        rates[name] = report_runs(name, its_runs, f"; read {share:.0%}" if share < 1 else "")
    peak = {name: max(run.work.peak_bytes for run in r) for name, r in results.items()}
    for name in peers:
        if name.startswith("streams") and results[name][0].events == backlog.events:
            print(f"  It takes {peak['recallwatch'] / peak[name]:.0%} of the memory of {name}.")
    if peers:
        ratio = rates["recallwatch"] / max(rates[name] for name in peers)
        print(f"  {ratio:.2f} times the fastest peer, against {target}: {verdict(ratio >= target)}")


def drain(broker, topics, runs, scale, peers=("tuned", "tuned-per-core", "streams")):
    """10 million events: recallwatch and the fastest peers, in turn."""
    slow = [PEERS[name] for name in peers if PEERS[name].is_slow]
    with passing_backlog(topics, IDS_TO_CHECK) as backlog:
        for peer in slow:  # Their counts cannot be checked when their time runs out.
            peer.run(broker, backlog)
    with passing_backlog(topics, 5_000_000 * scale) as backlog:
        race(broker, backlog, runs, peers, target=2)


def all_peers(broker, topics, runs, scale):
    """10 million events: every peer. A slow one's rate is that of its first seconds."""
    drain(broker, topics, runs, scale, tuple(PEERS))


def limits(broker, topics, runs, scale):
    """Fetching alone and parsing alone, on 5 million events."""
    with passing_backlog(topics, 2_500_000 * scale) as backlog:
        for name, stage in LIMITS.items():
            report_runs(name, [stage.run(broker, backlog, 2) for _ in range(runs)])


def _workload_benchmark(ids, workload):
    def benchmark(broker, topics, runs, scale, peers=("tuned-per-core", "streams")):
        """Another shape of traffic, beside the fastest peers."""
        with passing_backlog(topics, ids * scale, workload) as backlog:
            print(f"  {backlog.events:,} events", flush=True)
            race(broker, backlog, runs, peers, target=1)

    return benchmark


WORKLOAD_BENCHMARKS = {name: _workload_benchmark(*sized) for name, sized in WORKLOADS.items()}


def restart(broker, topics, runs, scale):
    """10 million ids, each with its label: memory, disk, and the time from kill -9 to ready."""
    with (
        passing_backlog(topics, 10_000_000 * scale) as backlog,
        fresh_daemon(backlog.task, broker) as daemon,
    ):
        report_runs("recallwatch", [run_daemon(daemon, backlog)])
        for _ in range(runs):
            daemon.kill()
            started_at = time.perf_counter()
            cost = cost_of(daemon.start().process, started_at)
            check_counts(daemon, backlog)
            scrape = daemon.scrape()
            print(
                f"  ready in {cost.seconds:.1f} s with {scrape.value('ids_held'):,.0f} ids: "
                f"{cost.peak_bytes / 1e6:,.0f} MB peak, "
                f"{scrape.value('state_disk_bytes') / 1e6:,.0f} MB on disk"
            )


def malformed(broker, topics, runs, scale):
    """4 million events: all good, and with every other one spoilt."""
    spoilers = {"all good": None, "half cut short": cut_short, "half a new class": with_new_class}
    for name, spoil in spoilers.items():
        ids = (1_000_000 if spoil else 2_000_000) * scale
        with passing_backlog(topics, ids, Workload(spoil=spoil)) as backlog:
            report_runs(name, [run_recallwatch(broker, backlog) for _ in range(runs)])


def tenfold(broker, topics, runs, scale):
    """Ten times the ids, models or window span, which must cost at most ten times as much."""

    def trial(name, backlog):
        its_runs = [run_recallwatch(broker, backlog) for _ in range(runs)]
        report_runs(name, its_runs)
        return sorted((run.work for run in its_runs), key=lambda cost: cost.cpu_seconds)[runs // 2]

    ids, usual, costs = 500_000 * scale, Workload(models=10), {}
    with passing_backlog(topics, ids, usual) as backlog:
        base = trial("10 models", backlog)
        spans = {"5m": "50m", "1h": "10h", "1d": "10d"}
        task = backlog.task | {"windows": [{"name": n, "span": s} for n, s in spans.items()]}
        costs["span"] = trial("ten times the span", replace(backlog, task=task))
    for name, size in {"models": (ids, Workload(models=100)), "ids": (10 * ids, usual)}.items():
        with passing_backlog(topics, *size) as backlog:
            costs[name] = trial(f"ten times the {name}", backlog)
    for name, cost in costs.items():
        cpu, memory = cost.cpu_seconds / base.cpu_seconds, cost.peak_bytes / base.peak_bytes
        print(
            f"  {name}: {cpu:.1f} times the CPU, {memory:.1f} times the memory: "
            f"{verdict(max(cpu, memory) <= 10)}"
        )
