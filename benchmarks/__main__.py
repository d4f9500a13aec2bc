import argparse
import inspect
import os
import platform
import signal
import time

from benchmarks.binary_formats import binary_formats
from benchmarks.cluster import cluster
from benchmarks.contenders import PEERS
from benchmarks.detection import detection
from benchmarks.formats import formats
from benchmarks.from_kafka import (
    WORKLOAD_BENCHMARKS,
    all_peers,
    drain,
    limits,
    malformed,
    restart,
    tenfold,
)
from benchmarks.large_state import hundred_million
from benchmarks.measure import scratch_folder
from benchmarks.over_http import http
from benchmarks.report import files
from benchmarks.responsiveness import answers, commands, idle, latency
from benchmarks.status_page import page
from tests.services.kafka import Broker
from tests.support.topics import Topics


def by_name(*functions):
    return {function.__name__: function for function in functions}


def options_for(benchmark, arguments):
    """Those that it takes. Where it takes a number of ids or rows instead, that is scaled."""
    taken = inspect.signature(benchmark).parameters
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    sizes = {n: round(taken[n].default * arguments.scale) for n in taken.keys() & {"ids", "rows"}}
    return {name: given[name] for name in given.keys() & taken.keys()} | sizes


TARGETS = by_name(latency, answers, page, http, idle, commands, tenfold)
USUAL = by_name(all_peers, limits) | WORKLOAD_BENCHMARKS | TARGETS
USUAL |= by_name(restart, cluster, malformed, formats, binary_formats, files, detection)
# `drain` is a part of `all_peers`, and `hundred_million` takes 8 GB of memory and 10 GB of disk.
BENCHMARKS = USUAL | by_name(drain, hundred_million)
GROUPS = {"workloads": WORKLOAD_BENCHMARKS, "targets": TARGETS}

parser = argparse.ArgumentParser(prog="benchmarks")
known = ", ".join(GROUPS | BENCHMARKS)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {known}")
parser.add_argument("--runs", type=int, default=3)
parser.add_argument("--scale", type=float, default=1, help="multiplies backlogs and durations")
parser.add_argument(
    "--peers", nargs="*", choices=PEERS, help="for drain and the workloads; none for no peers"
)
arguments = parser.parse_args()
names = [name for word in arguments.names or USUAL for name in GROUPS.get(word, [word])]
if unknown := set(names) - set(BENCHMARKS):
    parser.error(f"{unknown.pop()} is not one of {known}")

signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the broker is stopped too.
print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
# Long enough for all of a Kafka Streams job's threads to join before any of them has state.
settings = {"group.initial.rebalance.delay.ms": 500}
with scratch_folder() as folder, Broker(folder, for_benchmarks=True, **settings) as broker:
    for name in names:
        benchmark, started_at = BENCHMARKS[name], time.perf_counter()
        print(f"\n{name}: {benchmark.__doc__}", flush=True)
        benchmark(broker, Topics(broker), **options_for(benchmark, arguments))
        print(f"  ({time.perf_counter() - started_at:.0f} s)", flush=True)
