"""A single-node Apache Kafka broker. `make kafka` runs this file."""

import base64
import contextlib
import hashlib
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

from tests.services import CACHE, UnavailableError, cache_lock, eventually, fetch, free_port

POM = Path(__file__).with_name("kafka.xml")
COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"


@cache_lock()
def jars():
    folder = CACHE / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:8]}"
    if not shutil.which("java"):
        raise UnavailableError("Apache Kafka needs Java 17 or newer, which is not installed")
    if not folder.exists():
        draft = folder.with_suffix(".draft")
        command = ["mvn", "-B", "-q", "-f", POM, COPY_JARS, f"-DoutputDirectory={draft}"]
        fetch(command, "fetching Apache Kafka")
        draft.rename(folder)
    return folder


class Broker:
    def __init__(
        self,
        folder,
        port=None,
        for_benchmarks=False,
        proxy_port=None,
        listeners=None,
        java_options=(),
        **settings,
    ):
        """`listeners` gives the protocol and the port of each further one, by name."""
        self.folder, self.port, self.process = Path(folder), port or free_port(), None
        self.address = f"127.0.0.1:{self.port}"
        self.cluster_id = "c" + base64.urlsafe_b64encode(uuid.uuid4().bytes).decode()[1:22]
        controller = f"127.0.0.1:{free_port()}"
        self._java = ["java", "-Xmx1g", *java_options, "-cp", f"{jars()}/*"]
        if not for_benchmarks:
            self._java += ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]  # Starts sooner.
        self._properties = self.folder / "server.properties"
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{controller}",
            "advertised.listeners": f"PLAINTEXT://{self.address}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
            "log.dirs": self.folder / "data",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            **settings,
        }
        self.listeners = dict(listeners or {})
        if proxy_port:  # Its clients are told to come through the proxy.
            self.behind_proxy = free_port()
            self.listeners["PROXIED"] = "PLAINTEXT", self.behind_proxy
        for name, (protocol, bound) in self.listeners.items():
            advertised = proxy_port if name == "PROXIED" else bound
            settings["listeners"] += f",{name}://127.0.0.1:{bound}"
            settings["advertised.listeners"] += f",{name}://127.0.0.1:{advertised}"
            settings["listener.security.protocol.map"] += f",{name}:{protocol}"
        self.folder.mkdir(parents=True, exist_ok=True)
        self._properties.write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
        storage = [
            "kafka.tools.StorageTool",
            "format",
            "-t",
            self.cluster_id,
            "-c",
            self._properties,
        ]
        fetch([*self._java, *storage], "preparing Apache Kafka's storage")

    def start(self):
        log = self.folder / "broker.log"
        with log.open("w") as output:
            command = [*self._java, "kafka.Kafka", self._properties]
            self.process = subprocess.Popen(command, stdout=output, stderr=output)

        def has_started():
            if self.process.poll() is not None:
                raise UnavailableError(f"Apache Kafka did not start: {log.read_text()[-800:]}")
            assert "Kafka Server started" in log.read_text()
            socket.create_connection(("127.0.0.1", self.port)).close()

        eventually(has_started, 120)

    def stop(self, how=signal.SIGKILL):
        if self.process:
            self.process.send_signal(how)
            self.process.wait()

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()


def main():
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with tempfile.TemporaryDirectory() as folder, Broker(folder, 9092) as broker:
            print(
                f"Apache Kafka is on {broker.address}. Ctrl-C stops it and drops its data.",
                flush=True,
            )
            with contextlib.suppress(KeyboardInterrupt):
                broker.process.wait()
    except UnavailableError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
