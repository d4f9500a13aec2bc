"""Sets up each peer in `benchmarks.peers`, runs it on a backlog, and checks its counts."""

import contextlib
import hashlib
import json
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from benchmarks.measure import Cost, Run, cost_of, fresh_daemon, run_daemon, scratch_folder
from benchmarks.peers import Job
from benchmarks.peers.limits import STAGES
from tests.services import CACHE, ROOT, cache_lock, fetch
from tests.services.kafka import COPY_JARS
from tests.support.topics import topic_of

SOURCES = Path(__file__).with_name("peers")
# A row of a Kafka Streams store in memory, with its key and map entry, takes some 175 bytes.
YOUNG_HEAP_MB, BASE_HEAP_MB, HEAP_BYTES_PER_ROW = 512, 900, 190


@cache_lock()
def _built(name, sources, build):
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    folder = CACHE / f"{name}-{digest[:8]}"
    if not (folder / "built").exists():
        build(folder)
        (folder / "built").touch()
    return folder


def _python(module, *arguments, python=sys.executable):
    return lambda job: [python, "-m", f"benchmarks.peers.{module}", _as_json(job), *arguments]


def _as_json(job):
    return json.dumps(asdict(job))


def _quix(job):
    pins = SOURCES / "quix.txt"

    def build(folder):
        fetch([sys.executable, "-m", "venv", folder], "making a virtual environment")
        fetch([folder / "bin/pip", "install", "-r", pins], "installing Quix Streams")

    return _python("quix", python=_built("quix", [pins], build) / "bin/python")(job)


def _streams(join, store, changelog):
    pom, programs = SOURCES / "streams.xml", sorted(SOURCES.glob("*.java"))

    def build(folder):
        copy = ["mvn", "-B", "-q", "-f", pom, COPY_JARS, f"-DoutputDirectory={folder}"]
        fetch(copy, "fetching Kafka Streams")
        fetch(["javac", "-cp", f"{folder}/*", "-d", folder, *programs], "compiling its job")

    def command(job):
        folder = _built("streams", [pom, *programs], build)
        rows = 0 if store == "rocksdb" else job.pairs * (2 if join == "dsl" else 1)
        heap_mb = BASE_HEAP_MB + (rows * HEAP_BYTES_PER_ROW >> 20)
        java = ["java", f"-Xms{heap_mb}m", f"-Xmx{heap_mb}m", f"-Xmn{YOUNG_HEAP_MB}m"]
        java += ["-XX:+UseParallelGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"]
        java += [f"-Djava.io.tmpdir={job.folder}", "-cp", f"{folder}:{folder}/*"]
        return [*java, "Streams", _as_json(job), join, store, changelog]

    return command


@dataclass(frozen=True)
class Peer:
    command: Callable
    processes: int = 1
    is_slow: bool = False  # It gets a time budget instead of a whole large backlog.
    counts: bool = True

    def run(self, broker, backlog, budget_s=None, warm_up_s=0):
        with scratch_folder() as folder, contextlib.ExitStack() as cleanup:
            job = Job(
                broker.address,
                topic_of(backlog.task, "predictions"),
                topic_of(backlog.task, "labels"),
                backlog.workload.partitions,
                backlog.events,
                backlog.cells.total(),
                backlog.workload.classes,
                list(backlog.workload.segments),
                folder,
                budget_s if self.is_slow else None,
                warm_up_s,
                shards=self.processes,
            )
            commands = [self.command(replace(job, shard=n)) for n in range(self.processes)]
            launched_at, pipe, processes = time.perf_counter(), subprocess.PIPE, []
            for command in commands:
                process = subprocess.Popen(command, cwd=ROOT, stdin=pipe, stdout=pipe, text=True)
                processes.append(cleanup.enter_context(process))
                cleanup.callback(process.kill)
            _, start_up = _next_lines(processes, launched_at)
            for process in processes:  # None begins until all can.
                print(file=process.stdin, flush=True)
            lines, cost = _next_lines(processes, launched_at)
        results = list(map(json.loads, lines))
        events = sum(result["events"] for result in results)
        if self.counts and (events == backlog.events or not job.budget_s):
            counted = Counter()
            for cell, n in (count for result in results for count in result["cells"]):
                counted[*cell.split("|")] += n
            assert counted == backlog.cells, f"the counts are wrong: {commands[0]}"
        return Run(events, start_up, cost.since(start_up))


def _next_lines(processes, launched_at):
    lines = [process.stdout.readline() for process in processes]
    assert all(lines), f"a peer has exited: {processes[0].args}"
    costs = [cost_of(process, launched_at) for process in processes]
    cpu_seconds, peak_bytes = sum(c.cpu_seconds for c in costs), sum(c.peak_bytes for c in costs)
    return lines, Cost(costs[0].seconds, cpu_seconds, peak_bytes)


def run_recallwatch(broker, backlog):
    with fresh_daemon(backlog.task, broker) as daemon:
        return run_daemon(daemon, backlog)


PEERS = {
    "tuned": Peer(_python("tuned_loop")),
    "tuned-per-core": Peer(_python("tuned_loop"), processes=os.cpu_count()),
    "streams": Peer(_streams("processor", "memory", "no-changelog")),
    "streams-changelog": Peer(_streams("processor", "memory", "changelog")),
    "streams-rocksdb": Peer(_streams("processor", "rocksdb", "changelog")),
    "streams-dsl": Peer(_streams("dsl", "memory", "no-changelog"), is_slow=True),
    "streams-dsl-rocksdb": Peer(_streams("dsl", "rocksdb", "changelog"), is_slow=True),
    "plain": Peer(_python("plain_loop"), is_slow=True),
    "quix": Peer(_quix, is_slow=True),
}
LIMITS = {name: Peer(_python("limits", name), is_slow=True, counts=False) for name in STAGES}
