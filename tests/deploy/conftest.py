import shutil
import subprocess

import pytest

from tests.conftest import needed
from tests.services import CACHE, cache_lock, fetch


@cache_lock()
def conda_program(package, name):
    if installed := shutil.which(name):
        return installed
    program = CACHE / package / "bin" / name
    if not program.exists():
        create = ["micromamba", "create", "--yes", "--prefix", CACHE / package]
        fetch([*create, "--channel", "conda-forge", package], f"fetching {name}")
    return program


@pytest.fixture(scope="session")
def helm():
    with needed():
        return conda_program("kubernetes-helm", "helm")


@pytest.fixture(scope="session")
def compose():
    with needed():
        return conda_program("docker-compose", "docker-compose")


@pytest.fixture(scope="session")
def output_of():
    def run(*command, **options):
        result = subprocess.run(command, capture_output=True, text=True, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run
