import json
import subprocess
import urllib.request
from pathlib import Path

from tests.services import eventually, free_port
from tests.services.prometheus import debian_program


class Alertmanager:
    """Passes each change on to a webhook within a second."""

    def __init__(self, folder, webhook_url):
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        folder.mkdir()
        route = {
            "receiver": "local",
            "group_by": ["..."],
            "group_wait": "0s",
            "group_interval": "1s",
        }
        receivers = [{"name": "local", "webhook_configs": [{"url": webhook_url}]}]
        (folder / "config.yml").write_text(json.dumps({"route": route, "receivers": receivers}))
        self._command = [
            debian_program("prometheus-alertmanager", "prometheus-alertmanager"),
            f"--config.file={folder / 'config.yml'}",
            f"--storage.path={folder}",
            f"--web.listen-address={address}",
            "--cluster.listen-address=",
        ]

    def start(self):
        self._process = subprocess.Popen(
            self._command, cwd=Path(self._command[0]).parents[2], stderr=subprocess.DEVNULL
        )
        eventually(self.alerts, 20)
        return self

    def stop(self):
        self._process.kill()
        self._process.wait()

    def alerts(self):
        with urllib.request.urlopen(f"{self.url}/api/v2/alerts") as response:
            return json.load(response)
