"""Backlogs in each binary format: the daemon against a plain loop on the same library."""

import json
import subprocess
import sys
import time
from datetime import datetime

from benchmarks.backlog import write_backlog
from benchmarks.measure import cost_of, drain_with_daemon, fresh_daemon, report
from benchmarks.plain_binary_loop import FORMATS
from tests.services import ROOT
from tests.services.registry import Registry
from tests.support.serializers import Writer
from tests.support.topics import topic_of


class Serializing:
    """Stands in for `Topics` and for its producer, to send the usual backlog in another format."""

    def __init__(self, topics, writers):
        self._topics, self._writers, self.task = topics, writers, topics.task

    def producer(self, **settings):
        self._producer = self._topics.producer(**settings)
        self.flush = self._producer.flush
        return self

    def produce(self, topic, text, key, timestamp):
        event = json.loads(text)
        event["time"] = round(datetime.fromisoformat(event["time"]).timestamp() * 1000)
        value = self._writers["label" in event](event)
        self._producer.produce(topic, value, key, timestamp=timestamp)


def as_response(event):
    output = {"name": "predict", "datatype": "INT32", "shape": [1, 1]}
    output["contents"] = {"ints": [event["prediction"]]}
    names = {"model_name": event["model"], "model_version": event["version"], "id": event["id"]}
    return FORMATS["SELDON"][0](**names, outputs=[output]).SerializeToString()


def backlog_in(kind, topics, registry, ids):
    if kind != "SELDON":
        writers = [Writer(registry, kind, schema) for schema in FORMATS[kind]]
        return write_backlog(Serializing(topics, writers), ids)
    backlog = write_backlog(Serializing(topics, [as_response, json.dumps]), ids)
    backlog.task["predictions"]["envelope"] = "seldon"
    return backlog


def time_daemon(broker, registry, backlog):
    with fresh_daemon(backlog.task, broker) as daemon:
        daemon.config["kafka"]["schema_registry"] = registry.url
        return drain_with_daemon(daemon, backlog)


def time_plain_loop(broker, kind, backlog):
    names = [topic_of(backlog.task, stream) for stream in ("predictions", "labels")]
    arguments = [kind, broker.address, *names, str(backlog.events)]
    command = [sys.executable, "-m", "benchmarks.plain_binary_loop", *arguments]
    started_at, pipe = time.perf_counter(), subprocess.PIPE
    with subprocess.Popen(command, cwd=ROOT, stdin=pipe, stdout=pipe) as process:
        cells = json.loads(process.stdout.readline())
        cost = cost_of(process, started_at)
        process.kill()
    assert {(a, p): n for a, p, n in cells} == backlog.matrix, "the plain loop's counts are wrong"
    return cost


def binary_formats(broker, topics, runs, ids=2_000_000, kinds=tuple(FORMATS)):
    """4 million events in each binary format: the daemon and a plain loop, in turn."""
    for kind in kinds:
        with Registry() as registry:
            backlog = backlog_in(kind, topics, registry, ids)
            costs = [
                (time_daemon(broker, registry, backlog), time_plain_loop(broker, kind, backlog))
                for _ in range(runs)
            ]
        ours, theirs = zip(*costs, strict=True)
        ratio = report(f"{kind}: recallwatch", backlog.events, ours)
        ratio /= report(f"{kind}: plain loop", backlog.events, theirs)
        print(f"  The counts agree. recallwatch is {ratio:.1f} times as fast.")
