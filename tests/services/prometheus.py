"""Prometheus and promtool: those on the PATH, or else Debian's, unpacked without installing."""

import json
import shutil
import subprocess
import urllib.error
import urllib.parse
import urllib.request

from tests.services import CACHE, cache_lock, eventually, fetch, free_port


@cache_lock()
def debian_program(package, name):
    if installed := shutil.which(name):
        return installed
    folder = CACHE / package
    if not folder.exists():
        work, purpose = CACHE / "apt", f"fetching {package}"
        (work / "lists" / "partial").mkdir(parents=True, exist_ok=True)
        # Lists of our own, so that this needs no root and leaves the system as it is.
        apt = ["apt-get", "-o", f"Dir::State::Lists={work}/lists", "-o", f"Dir::Cache={work}"]
        fetch([*apt, "update"], purpose)
        fetch([*apt, "download", package], purpose, cwd=work)
        archive = max(work.glob(f"{package}_*.deb"))
        fetch(["dpkg-deb", "--extract", archive, work / package], purpose)
        # Debian's Alertmanager will not start without its templates, which it looks for under
        # /usr. A relative path of the same length finds them in the unpacked folder instead.
        program = work / package / "usr" / "bin" / "prometheus-alertmanager"
        if program.exists():
            absolute, relative = b"/usr/share/prometheus/alert", b"usr//share/prometheus/alert"
            program.write_bytes(program.read_bytes().replace(absolute, relative))
        (work / package).rename(folder)
    return str(folder / "usr" / "bin" / name)


class Prometheus:
    def __init__(self, folder, target, *other_targets):
        """Each of the others is an address, and labels for what is scraped from it."""
        self.address = f"127.0.0.1:{free_port()}"
        groups = [
            {"targets": [at], "labels": labels} for at, labels in [(target, {}), *other_targets]
        ]
        job = {"job_name": "recallwatch", "static_configs": groups}
        config = folder / "prometheus.yml"
        config.write_text(
            json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]})
        )
        self._command = [
            debian_program("prometheus", "prometheus"),
            f"--config.file={config}",
            f"--storage.tsdb.path={folder / 'tsdb'}",
            f"--web.listen-address={self.address}",
        ]

    def __enter__(self):
        self._process = subprocess.Popen(self._command, stderr=subprocess.DEVNULL)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def ask(self, route, parameters):
        url = f"http://{self.address}/api/v1/{route}?{urllib.parse.urlencode(parameters)}"

        def answer():
            try:
                return urllib.request.urlopen(url)
            except urllib.error.HTTPError as error:
                if error.status == 503:  # It is starting.
                    raise
                raise ValueError(f"{parameters}: {error.read().decode()}") from None

        with eventually(answer) as response:
            return json.load(response)["data"]

    def query(self, expression, **parameters):
        results = self.ask("query", {"query": expression, **parameters})["result"]
        return [(result["metric"], float(result["value"][1])) for result in results]

    def value(self, expression):
        results = self.query(expression)
        assert len(results) == 1, results
        return results[0][1]
