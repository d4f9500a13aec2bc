"""Prometheus and promtool: those on the PATH, or else Debian's, unpacked without installing."""

import json
import shutil
import subprocess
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
    def __init__(self, folder, target):
        self.address = f"127.0.0.1:{free_port()}"
        job = {"job_name": "recallwatch", "static_configs": [{"targets": [target]}]}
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

    def query(self, expression):
        url = f"http://{self.address}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
        with eventually(lambda: urllib.request.urlopen(url)) as response:
            results = json.load(response)["data"]["result"]
        return [(result["metric"], float(result["value"][1])) for result in results]

    def value(self, expression):
        results = self.query(expression)
        assert len(results) == 1, results
        return results[0][1]
