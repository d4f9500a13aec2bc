import contextlib
import resource
import select
import socket

import psutil
import pytest

from tests.services import eventually
from tests.services.daemon import COMMAND
from tests.support.engine import Engine
from tests.support.examples import binary_matrix
from tests.support.rigged import with_constants

HIT, MISS = {("1", "1"): 1}, {("1", "0"): 1}


def cap_memory(daemon, extra_bytes):
    cap = psutil.Process(daemon.process.pid).memory_info().data + extra_bytes
    resource.prlimit(daemon.process.pid, resource.RLIMIT_DATA, (cap, cap))


def post_predictions(daemon, numbers, model="default"):
    line = '{{"id": {0}, "prediction": 1, "model": "%s"}}' % model  # noqa: UP031
    return daemon.post("fraud", "predictions", "\n".join(map(line.format, numbers)).encode())


def test_a_flood_of_model_names_crowds_out_no_watched_model(new_daemon, is_campaign, note):
    names, daemon = 1_000_000 if is_campaign else 100_000, new_daemon({"fraud": {}}).start()
    daemon.post("fraud", "predictions", {"id": "before", "prediction": 1, "model": "real"})
    cap_memory(daemon, 200 << 20)
    for start in range(0, names, 50_000):
        post_predictions(daemon, range(start, start + 50_000), "junk-{0}")
    daemon.post(
        "fraud", "predictions", {"id": "after", "prediction": 1, "model": "real", "version": 2}
    )
    daemon.post("fraud", "labels", [{"id": name, "label": 1} for name in ("before", "after")])
    scrape = daemon.scrape()
    assert scrape.matrix(model="real") == {("1", "1"): 2}
    assert scrape.total("invalid_events_total", cause="too_many_models") == names - 199
    assert len(daemon.logs("invalid event")) <= 10
    note(f"{names:,} names, {psutil.Process(daemon.process.pid).memory_info().rss // 10**6} MB")


def shown(engine):
    return [series.version for series in engine.snapshot.windows["5m"].series.values()]


def test_retired_versions_go_away_and_make_room():
    engine = Engine(windows=["5m"], horizon="10m", limits={"versions": 2})
    for version in "abc":
        engine.score(HIT, version=version)
    assert engine.snapshot.ledger.rejected["predictions"] == {"too_many_versions": 1}
    assert shown(engine.wait(299).score(HIT, version="b")) == ["a", "b"]
    assert shown(engine.wait(20)) == ["b"]
    assert shown(engine.wait(282).score(HIT, version="b").score(MISS, version="c")) == ["c", "b"]
    assert (engine.ratio("recall", "5m", row=0), engine.ratio("recall", "5m", row=1)) == (0, 1)


def test_segment_values_past_the_limit_are_pooled(new_daemon):
    daemon = new_daemon({"fraud": {"segments": ["shop"], "limits": {"segment_values": 2}}}).start()
    shops = ["a", "b", "c", "d", "a", None, {"not": "a value"}]
    daemon.post(
        "fraud", "predictions", [{"id": n, "prediction": 1, "shop": s} for n, s in enumerate(shops)]
    )
    daemon.post("fraud", "labels", [{"id": n, "label": 1} for n in range(len(shops))])
    scrape = daemon.scrape()
    cells = scrape.select("segment_confusion", window="1h", actual="1", predicted="1")
    assert {c.labels["value"]: c.value for c in cells} == {
        "a": 2,
        "b": 1,
        "(other)": 3,
        "(missing)": 1,
    }
    assert scrape.value("segment_values_full") == 1


def test_slow_clients_are_dropped_and_hold_nobody_up(new_daemon, is_campaign):
    quick = with_constants(
        monitor__web__ingest__BODY_TIMEOUT_S=2, monitor__web__server__IDLE_CONNECTION_S=2
    )
    daemon = new_daemon({"fraud": {}}).start(command=(COMMAND,) if is_campaign else quick)
    head = b"POST /api/v1/tasks/fraud/labels HTTP/1.1\r\nHost: a\r\nContent-Length: 99\r\n"
    with contextlib.ExitStack() as stack:
        clients = []
        for sent in (b"", head, head + b"\r\n{"):
            clients.append(
                stack.enter_context(socket.create_connection(daemon.address.split(":"), 90))
            )
            clients[-1].sendall(sent)
        assert daemon.post("fraud", "labels", {"id": 1, "label": 1})[0] == 200
        assert [client.recv(12) for client in clients] == [b"", b"", b"HTTP/1.1 408"]


def test_connections_past_the_limit_are_turned_away(new_daemon):
    daemon = new_daemon({"fraud": {}}).start(
        command=with_constants(monitor__web__server__MAX_CONNECTIONS=20)
    )
    with contextlib.ExitStack() as stack:
        clients = [
            stack.enter_context(socket.create_connection(daemon.address.split(":")))
            for _ in range(50)
        ]
        answered = eventually(
            lambda: len(ready := select.select(clients, [], [], 0)[0]) >= 30 and ready, 10
        )
        assert {client.recv(12) for client in answered} == {b"HTTP/1.1 503"}
    daemon.wait_until_ready()


def test_memory_and_disk_level_off_over_horizons_of_unique_ids(tmp_path, is_campaign, note):
    engine, sizes = Engine(tmp_path / "task", horizon="10m", windows=["5m"]), []
    matrix = binary_matrix(tp=0, fn=0, fp=0, tn=20_000 if is_campaign else 300)
    for _ in range(4):
        for _ in range(50):
            engine.score(matrix).wait(12)
        journal_bytes = sum(path.stat().st_size for path in engine.folder.path.glob("*.rows"))
        sizes.append((engine.snapshot.memory_bytes, journal_bytes))
    assert sizes[2] == pytest.approx(sizes[1], rel=0.1)
    assert sizes[3] == pytest.approx(sizes[1], rel=0.1)
    note(
        "MB of memory/disk by horizon: "
        + ", ".join(f"{m / 1e6:.0f}/{d / 1e6:.0f}" for m, d in sizes)
    )


@pytest.mark.campaign
def test_state_that_outgrows_memory_loses_nothing_and_goes_on_from_disk(new_daemon):
    daemon, acknowledged = new_daemon({"fraud": {}}).start(), 0

    def post_until(ids):
        nonlocal acknowledged
        while acknowledged < ids and daemon.process.poll() is None:
            # A request may be what runs out of memory first.
            with contextlib.suppress(OSError, ValueError):
                numbers = range(acknowledged, acknowledged + 10_000)
                acknowledged += len(numbers) * (post_predictions(daemon, numbers)[0] == 200)

    cap_memory(daemon, 150 << 20)
    post_until(6_000_000)
    assert daemon.process.wait(30) == 1
    assert "ids_on_disk" in daemon.log_path.read_text()
    daemon.config["tasks"]["fraud"]["ids_on_disk"] = True
    assert daemon.start().scrape().value("ids_held") == acknowledged
    cap_memory(daemon, 150 << 20)
    post_until(6_000_000)
    daemon.post("fraud", "labels", {"id": 0, "label": 1})
    scrape = daemon.scrape()
    assert (scrape.value("ids_held"), scrape.matrix()) == (6_000_000, HIT)


def test_segment_values_that_have_gone_make_room():
    engine = Engine(windows=["5m"], horizon="10m", segments=["shop"], limits={"segment_values": 2})
    engine.score(HIT, shop="junk").wait(500).predict("held", 1, shop="old").wait(200)
    engine.score(HIT, shop="new").score(HIT, shop="one too many").label("held", 1)
    assert [engine.matrix("5m", shop) for shop in ("old", "new", "(other)")] == [HIT] * 3


@pytest.mark.campaign
def test_a_reload_does_not_hold_the_ids_twice(broker, topics, new_daemon):
    daemon = new_daemon({"fraud": {"labels": {"topic": topics.create()}}}, broker).start()
    for start in range(0, 2_000_000, 100_000):
        post_predictions(daemon, range(start, start + 100_000))
    eventually(lambda: daemon.scrape().value("ids_held") == 2_000_000)
    resident = psutil.Process(daemon.process.pid).memory_info
    before = resident().rss
    daemon.config["tasks"]["fraud"]["windows"] = ["1h"]
    daemon.reload()
    assert resident().rss - before < daemon.scrape().value("state_memory_bytes") / 2
