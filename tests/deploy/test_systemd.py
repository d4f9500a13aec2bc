import os
import shlex
import subprocess
from pathlib import Path

from tests.conftest import needed
from tests.services import ROOT, fetch
from tests.services.daemon import COMMAND

UNIT = (ROOT / "deploy" / "systemd" / "recallwatch.service").read_text()
INSTALLED = UNIT.replace("/opt/recallwatch/bin/recallwatch", COMMAND)


def test_systemd_finds_nothing_wrong_with_the_unit(tmp_path):
    with needed():
        fetch(["systemd-analyze", "--version"], "checking a unit")
    (unit := tmp_path / "recallwatch.service").write_text(INSTALLED)
    result = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (result.returncode, "recallwatch" in result.stderr) == (0, False), result.stderr


def test_kernels_from_before_an_upgrade_are_dropped(tmp_path):
    (cache := tmp_path / "recallwatch").mkdir()
    for name, age_s in (("old", -1), ("new", 1)):
        (cache / name).touch()
        os.utime(cache / name, (0, Path(COMMAND).stat().st_mtime + age_s))
    (line,) = (line for line in INSTALLED.splitlines() if line.startswith("ExecStartPre="))
    subprocess.run(shlex.split(line.partition("=")[2].replace("%C", str(tmp_path))), check=True)
    assert [path.name for path in cache.iterdir()] == ["new"]
