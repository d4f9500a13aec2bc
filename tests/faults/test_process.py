"""The real process, under load, meets kills, pauses and a full disk."""

import contextlib
import os
import random
import resource
import signal
import socket
import subprocess
from collections import Counter

import pytest

from tests.services import eventually
from tests.services.daemon import COMMAND
from tests.support.load import Load
from tests.support.rigged import killed_at, with_constants

KILL_POINTS = {
    "at a random moment": None,
    "inside a journal write": "monitor.store.journal:_write_frame",
    "between journal and database": "monitor.store.journal:Journal.append",
    "between database and reply": "monitor.store.database:Database.change",
    "during recovery": "monitor.store.journal:_read_frame",
}


@pytest.fixture
def loaded(broker, topics, new_daemon):
    """A daemon with a Kafka task, an HTTP task and a mixed one, exact once the load is over."""
    tasks = {"kafka": topics.task(), "http": {}, "mixed": {"labels": {"topic": topics.create(2)}}}
    daemon = new_daemon(tasks, broker)

    @contextlib.contextmanager
    def under_load():
        with contextlib.ExitStack() as stack:
            loads = [stack.enter_context(Load(daemon, name, topics)) for name in tasks]
            yield loads
        eventually(lambda: [load.check(daemon.scrape()) for load in loads], 120)
        assert all(load.matrix.total() > 1000 for load in loads)

    return daemon, under_load


def wait_for_progress(daemon):
    before = daemon.scrape().total("joined_total", task="http")
    eventually(lambda: daemon.scrape().total("joined_total", task="http") > before + 2000)


def test_kill_9_under_load(loaded, is_campaign, note):
    (daemon, under_load), rng, kills = loaded, random.Random(0), Counter()
    with under_load() as loads:
        wait_for_progress(daemon.start())
        daemon.kill()
        for moment, method in list(KILL_POINTS.items()) * (20 if is_campaign else 1):
            command = killed_at(method, rng.randint(1, 25)) if method else (COMMAND,)
            daemon.start(wait=False, command=command)
            with contextlib.suppress(subprocess.TimeoutExpired):
                daemon.process.wait(120 if method else rng.uniform(1, 4))
                assert method, daemon.log_path.read_text()
            assert (daemon.process.poll() if method else daemon.stop(signal.SIGKILL)) == -9
            kills[moment] += 1
        daemon.start()
    note(f"{kills.total()} kills, {sum(load.outcomes.total() for load in loads):,} events")


def test_sigstop_and_sigcont(loaded, is_campaign):
    daemon, under_load = loaded
    with under_load():
        daemon.start()
        # The longest pause outlasts every timeout in the daemon.
        for pause_s in (0.1, 2, 50) if is_campaign else (1,):
            wait_for_progress(daemon)
            daemon.process.send_signal(signal.SIGSTOP)
            with pytest.raises(subprocess.TimeoutExpired):
                daemon.process.wait(pause_s)
            daemon.process.send_signal(signal.SIGCONT)
    daemon.wait_until_ready()


def expect_storage_failure(daemon):
    eventually(lambda: daemon.scrape().total("storage_up") == 0)
    assert "the state cannot be saved" in daemon.request("/-/ready")[1]
    assert daemon.request("/-/healthy")[0] == 200
    assert daemon.post("http", "labels", {"id": "refused", "label": 1})[0] == 503


def test_writes_that_fail_for_a_while(loaded):
    daemon, under_load = loaded
    with under_load():
        wait_for_progress(daemon.start())
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (100, resource.RLIM_INFINITY))
        expect_storage_failure(daemon)
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        daemon.wait_until_ready()


@pytest.mark.campaign
@pytest.mark.parametrize("killed_while_full", [False, True])
def test_a_really_full_disk(killed_while_full, loaded, request):
    daemon, under_load = loaded
    daemon.state_dir.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=200m", "tmpfs", daemon.state_dir]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small file system needs root")
    request.addfinalizer(lambda: subprocess.run(["umount", "--lazy", daemon.state_dir], check=True))
    with under_load():
        wait_for_progress(daemon.start())
        filler = daemon.state_dir / "filler"
        with pytest.raises(OSError, match="No space"):
            filler.write_bytes(bytes(200 << 20))
        expect_storage_failure(daemon)
        if killed_while_full:
            daemon.kill()
            daemon.start(wait=False)
            eventually(lambda: len(daemon.scrape().select("storage_up")) == 3)
        filler.unlink()
        daemon.wait_until_ready()


def test_a_wedged_loop_fails_the_health_route(new_daemon, is_campaign):
    command = (COMMAND,) if is_campaign else with_constants(monitor__web__board__WEDGED_AFTER_S=2)
    daemon = new_daemon({"fraud": {}}).start(command=command)
    daemon.post("fraud", "labels", {"id": 1, "label": 1})
    assert daemon.request("/-/healthy")[0] == 200
    # Opening a pipe blocks, as a write to a hung file server would.
    os.mkfifo(daemon.folder / "pipe")
    (daemon.folder / "pipe").replace(daemon.state_dir / "fraud" / "last-commit")
    with socket.create_connection(daemon.address.split(":")) as client:
        head = "POST /api/v1/tasks/fraud/labels HTTP/1.1\r\nHost: a\r\nContent-Length: 2"
        client.sendall(f"{head}\r\n\r\n{{}}".encode())
        eventually(lambda: daemon.request("/-/healthy")[0] == 503, 60)
    assert daemon.request("/-/ready")[0] == 503
    if is_campaign:
        assert daemon.stop(timeout_s=10) == -signal.SIGALRM


@pytest.mark.campaign
def test_sigterm_under_load_exits_cleanly(loaded):
    daemon, under_load = loaded
    with under_load():
        wait_for_progress(daemon.start())
        assert daemon.stop(timeout_s=10) == 0
        daemon.start()


def test_a_second_daemon_on_the_same_state_refuses_to_start(new_daemon):
    first = new_daemon({"fraud": {}}).start()
    second = new_daemon({"fraud": {}}, state_dir=str(first.state_dir)).start(wait=False)
    assert second.process.wait(60) == 1
    assert "another recallwatch is using it" in second.log_path.read_text()
    assert first.post("fraud", "labels", {"id": 1, "label": 1})[0] == 200
