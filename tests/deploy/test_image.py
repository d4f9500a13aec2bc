"""The Dockerfile's steps, replayed without a container engine: each stage is a folder."""

import json
import os
import re
import shlex
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest
import trustme

from tests.conftest import needed
from tests.services import ROOT, eventually, fetch
from tests.support.examples import binary_matrix, events_for

HEALTHCHECK = ROOT / "deploy" / "docker" / "healthcheck.py"
# Runs a command with $1 read-only, but for its state and tmp.
READ_ONLY = """
set -e
root=$1; shift
for folder in "$root/state" "$root/tmp"; do mount --bind "$folder" "$folder"; done
mount --rbind "$root" "$root"
mount -o remount,bind,ro "$root"
exec "$@"
"""


class Image:
    """Every stage is built in `root`, as virtual environments and Numba remember their paths."""

    def __init__(self, folder):
        self.root, self._folder, self.settings = folder / "root", folder, {}
        python = folder / "base"
        python.mkdir()
        (python / "python").symlink_to(Path(sys.executable).resolve())
        self._stage, self.environment = None, {"PATH": f"{python}:/usr/bin:/bin"}
        self._environments = {}
        for line in (ROOT / "Dockerfile").read_text().replace("\\\n", " ").splitlines():
            if line and not line.startswith("#"):
                instruction, arguments = line.split(" ", 1)
                self.settings[instruction] = arguments = self.moved(arguments)
                if instruction in ("FROM", "ENV", "COPY", "RUN"):
                    getattr(self, f"_{instruction.lower()}")(arguments)

    def moved(self, text):
        return re.sub(r"(?<![\w/])/(opt|source|state|tmp|etc)\b", rf"{self.root}/\1", text)

    def command(self, instruction):
        return json.loads(re.search(r"\[.*", self.settings[instruction])[0])

    def _from(self, arguments):
        if self._stage:
            self.root.rename(self._folder / f"stage-{self._stage}")
            self._environments[self._stage] = self.environment
        parent, _, self._stage = arguments.partition(" AS ")
        self.environment = dict(self._environments.get(parent, self.environment))
        (self.root / "tmp").mkdir(parents=True)

    def _env(self, arguments):
        pairs = shlex.split(arguments.replace("$PATH", self.environment["PATH"]))
        self.environment |= dict(pair.split("=", 1) for pair in pairs)

    def _copy(self, arguments):
        *sources, target = arguments.split()
        if sources[0].startswith("--from="):
            stage = self._folder / f"stage-{sources[0].removeprefix('--from=')}"
            shutil.copytree(stage / Path(sources[1]).relative_to(self.root), target, symlinks=True)
            return
        Path(target).mkdir(parents=True, exist_ok=True)
        for source in sources:
            assert f"!{source}" in (ROOT / ".dockerignore").read_text().split()
            if (ROOT / source).is_dir():
                ignored = shutil.ignore_patterns("__pycache__")
                shutil.copytree(ROOT / source, target, ignore=ignored, dirs_exist_ok=True)
            else:
                shutil.copy(ROOT / source, target)
        for script in Path(target).glob("*.sh"):
            script.write_text(self.moved(script.read_text()))

    def _run(self, arguments):
        command = arguments.replace("-o 10001 -g 0", "")  # Only root may give a folder away.
        for_pip = {
            k: v for k, v in os.environ.items() if re.match("PIP_|HOME|SSL_|.*_PROXY", k, re.I)
        }
        subprocess.run(
            command, shell=True, check=True, cwd=self.root, env=for_pip | self.environment
        )


@pytest.mark.campaign
@pytest.mark.timeout(1800)
def test_the_image_runs_on_a_read_only_root_and_compiles_nothing(tmp_path, new_daemon, output_of):
    sandbox = ["unshare", "--map-root-user", "--mount"]
    with needed():
        fetch([*sandbox, "true"], "making a folder read-only")
    image = Image(tmp_path)
    shutil.rmtree(tmp_path / "stage-build")
    modes = (path.lstat().st_mode for path in (image.root / "opt").glob("*/**/*"))
    assert all(mode & stat.S_IROTH for mode in modes)
    read_only = [*sandbox, "sh", "-c", READ_ONLY, "sh", image.root]
    assert subprocess.run([*read_only, "touch", image.root / "opt" / "a"]).returncode == 1

    daemon, cache_log = new_daemon({"fraud": {}}), tmp_path / "cache.log"
    environment = image.environment | {"RECALLWATCH_WEB__LISTEN": daemon.address}
    # As on another processor, whose name and features LLVM would report.
    (tmp_path / "sitecustomize.py").write_text(
        "import llvmlite.binding as llvm\n"
        "llvm.get_host_cpu_name = lambda: 'other'\n"
        "llvm.get_host_cpu_features = llvm.targets.FeatureMap\n"
    )
    watched = {"NUMBA_DEBUG_CACHE": "1", "PYTHONUNBUFFERED": "1", "PYTHONPATH": str(tmp_path)}
    matrix = binary_matrix(tp=45, fn=5, fp=20, tn=930)
    with cache_log.open("w") as log:
        for stream, events in zip(("predictions", "labels"), events_for(matrix), strict=True):
            command = [*read_only, *image.command("ENTRYPOINT")]
            daemon.start(command=command, env=environment | watched, stdout=log, cwd=image.root)
            assert daemon.post("fraud", stream, events)[0] == 200
            assert output_of(*image.command("HEALTHCHECK"), env=environment) == "healthy\n"
            assert daemon.request("/")[0] == 200
            scrape = daemon.scrape()
            assert daemon.stop() == 0
    assert scrape.matrix() == matrix
    assert (image.root / "state" / "fraud").is_dir()
    assert "data loaded" in cache_log.read_text()
    assert re.findall("data saved.*", cache_log.read_text()) == []


@pytest.mark.campaign
def test_the_health_check_follows_a_daemon_that_speaks_tls(new_daemon, tmp_path):
    issued, pem = trustme.CA().issue_cert("recallwatch.example"), tmp_path / "both.pem"
    issued.private_key_and_cert_chain_pem.write_to_path(pem)
    daemon = new_daemon({"fraud": {}}, web={"tls": {"cert_file": str(pem), "key_file": str(pem)}})

    def check():
        listen = {"RECALLWATCH_WEB__LISTEN": daemon.address.replace("127.0.0.1", "0.0.0.0")}
        result = subprocess.run([sys.executable, HEALTHCHECK], env=listen, capture_output=True)
        return result.returncode, result.stdout

    assert check() == (1, b"")
    daemon.start(wait=False)
    eventually(lambda: check() == (0, b"healthy\n"), interval_s=0.3)
