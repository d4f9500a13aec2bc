"""`recallwatch run` in a process of its own, seen only as a user sees it."""

import json
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.services import eventually, free_port

COMMAND = str(Path(sys.executable).with_name("recallwatch"))


class Scrape:
    def __init__(self, text):
        self.text = text
        self.samples = [
            s for family in text_string_to_metric_families(text) for s in family.samples
        ]

    def select(self, name, **labels):
        return [
            sample
            for sample in self.samples
            if sample.name == f"recallwatch_{name}" and labels.items() <= sample.labels.items()
        ]

    def value(self, name, **labels):
        samples = self.select(name, **labels)
        assert len(samples) == 1, (name, labels, samples)
        return samples[0].value

    def total(self, name, **labels):
        return sum(sample.value for sample in self.select(name, **labels))

    def matrix(self, window="1h", **labels):
        """The cells that are not empty, by actual and predicted class, over all that match."""
        cells = {}
        for sample in self.select("confusion", window=window, **labels):
            if sample.value:
                cell = sample.labels["actual"], sample.labels["predicted"]
                cells[cell] = cells.get(cell, 0) + int(sample.value)
        return cells


class Daemon:
    def __init__(self, folder, tasks, broker=None, **settings):
        self.folder, self.process = Path(folder), None
        self.folder.mkdir(parents=True, exist_ok=True)
        self.address = f"127.0.0.1:{free_port()}"
        self.tls = None  # A client's context, for a daemon that speaks TLS.
        self.state_dir = self.folder / "state"
        self.config_path, self.log_path = self.folder / "config.yaml", self.folder / "daemon.log"
        self.config = {"tasks": tasks, "state_dir": str(self.state_dir), **settings}
        self.config.setdefault("web", {}).setdefault("listen", self.address)
        if broker:
            self.config.setdefault("kafka", {})["bootstrap_servers"] = [broker.address]

    def write_config(self):
        self.config_path.write_text(yaml.safe_dump(self.config))

    def start(self, wait=True, command=(COMMAND,), **options):
        self.write_config()
        with self.log_path.open("a") as log:
            self.process = subprocess.Popen(
                [*command, "run", self.config_path], stderr=log, **options
            )
        if wait:
            self.wait_until_ready()
        return self

    def wait_until_ready(self, timeout_s=90):
        def is_ready():
            if self.process.poll() is not None:
                raise RuntimeError(f"the daemon exited:\n{self.log_path.read_text()}")
            assert self.request("/-/ready") == (200, "ready\n")

        eventually(is_ready, timeout_s)

    def stop(self, how=signal.SIGTERM, timeout_s=10):
        self.process.send_signal(how)
        return self.process.wait(timeout_s)

    def reload(self):
        reloads = len(self.logs("config reloaded"))
        self.write_config()
        self.process.send_signal(signal.SIGHUP)
        eventually(lambda: len(self.logs("config reloaded")) > reloads)

    def kill(self):
        if self.process:
            self.stop(signal.SIGKILL)

    def request(self, path, body=None, **headers):
        scheme = "https" if self.tls else "http"
        request = urllib.request.Request(f"{scheme}://{self.address}{path}", body, headers)
        try:
            response = urllib.request.urlopen(request, timeout=60, context=self.tls)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return response.status, response.read().decode()

    def post(self, task, stream, events, **headers):
        body = events if isinstance(events, bytes) else json.dumps(events).encode()
        status, text = self.request(f"/api/v1/tasks/{task}/{stream}", body, **headers)
        return status, json.loads(text)

    def scrape(self):
        status, text = self.request("/metrics")
        assert status == 200
        return Scrape(text)

    def scrape_after(self, events, timeout_s=60, **labels):
        """The first scrape that accounts for exactly so many events."""

        def has_all():
            scrape = self.scrape()
            counted = scrape.total("events_total", **labels)
            assert counted == events, f"{counted} of {events}\n{self.log_path.read_text()[-1500:]}"
            return scrape

        return eventually(has_all, timeout_s)

    def logs(self, event):
        lines = self.log_path.read_text().splitlines()
        entries = (json.loads(line) for line in lines if line.startswith("{"))
        return [entry for entry in entries if entry["event"] == event]
