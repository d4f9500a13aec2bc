import argparse
import os
import platform

from benchmarks.detection import detection
from benchmarks.from_kafka import drain, malformed, restart, shapes
from benchmarks.large_state import hundred_million
from benchmarks.measure import scratch_folder
from benchmarks.over_http import http
from tests.services.kafka import Broker
from tests.support.topics import Topics

BENCHMARKS = {
    function.__name__: function
    for function in (drain, restart, shapes, malformed, http, detection, hundred_million)
}
# It takes 8 GB of memory and 10 GB of disk, so it runs only when named.
ON_REQUEST = "hundred_million"

parser = argparse.ArgumentParser(prog="benchmarks")
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}")
parser.add_argument("--runs", type=int, default=3)
arguments = parser.parse_args()
if unknown := set(arguments.names) - set(BENCHMARKS):
    parser.error(f"{unknown.pop()} is not one of {', '.join(BENCHMARKS)}")

print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
with scratch_folder() as folder, Broker(folder, for_benchmarks=True) as broker:
    for name in arguments.names or [name for name in BENCHMARKS if name != ON_REQUEST]:
        print(f"\n{name}: {BENCHMARKS[name].__doc__}", flush=True)
        BENCHMARKS[name](broker, Topics(broker), arguments.runs)
