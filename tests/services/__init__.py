"""Real servers on loopback, fetched on first use into the ignored `.cache` folder."""

import contextlib
import fcntl
import socket
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
CACHE = ROOT / ".cache"


class UnavailableError(Exception):
    """A service cannot be had on this machine."""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def cache_lock():
    """Keeps parallel test workers from fetching into the same place."""
    CACHE.mkdir(exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def fetch(command, purpose, **options):
    try:
        subprocess.run(command, check=True, capture_output=True, text=True, **options)
    except FileNotFoundError:
        raise UnavailableError(f"{purpose} needs {command[0]}, which is not installed") from None
    except subprocess.CalledProcessError as error:
        raise UnavailableError(
            f"{purpose} failed: {(error.stdout + error.stderr)[-800:]}"
        ) from None


def eventually(check, timeout_s=60, interval_s=0.05):
    """Polls another process until `check` stops failing and returns anything but False."""
    deadline = time.monotonic() + timeout_s
    while True:
        try:
            result = check()
            assert result is not False, "the condition never held"
            return result
        except (AssertionError, OSError, KeyError):
            if time.monotonic() > deadline:
                raise
        time.sleep(interval_s)
