"""A changed config keeps what is stored, and a half-filled window never passes for whole."""

import math
import resource
import signal

import pytest

from monitor.errors import UserError
from tests.services import eventually
from tests.support.engine import Engine
from tests.support.examples import MATRIX, binary_matrix

HIT = {("1", "1"): 1}


def coverage(engine):
    return {name: view.coverage for name, view in engine.snapshot.windows.items()}


@pytest.fixture
def engine(tmp_path):
    """It has run for two hours, and has just scored MATRIX."""
    settings = {"windows": ["1h"], "segments": ["region"]}
    return Engine(tmp_path / "task", **settings).wait(7200).score(MATRIX, region="eu")


def test_an_added_window_says_how_full_it_is(engine):
    engine = engine.reopen(windows=[{"name": "renamed", "span": "60m"}, "10m"]).wait(300)
    assert coverage(engine) == {"renamed": 1, "10m": pytest.approx(0.5, abs=1e-4)}
    assert engine.matrix("renamed") == MATRIX
    # The pair is from before the window's time, so correcting it must not take it out.
    assert engine.label("0-0", 0).predict("new", 1).label("new", 1).matrix("10m") == HIT


def test_a_segment_that_takes_anothers_place_inherits_nothing(engine):
    engine = engine.predict("waiting", 1, region="eu").reopen(windows=["1h"], segments=["device"])
    engine = engine.wait(900).reopen(windows=["1h"], segments=["device"])
    engine.predict("new", 1, device="phone").label("new", 1).label("waiting", 1).label("0-0", 0)
    assert engine.matrix(segment="phone") == HIT
    assert sum(engine.matrix().values()) == 102
    assert engine.snapshot.windows["1h"].segment_coverage(slot=1) == 1 / 102
    assert coverage(engine) == {"1h": 1}


def test_classes_may_be_added_and_reordered(engine):
    engine = engine.reopen(windows=["1h"], classes=["maybe", "1", "0"])
    assert engine.predict("x", "maybe").label("x", 1).matrix() == MATRIX | {("1", "maybe"): 1}
    assert coverage(engine) == {"1h": 0}  # Until now, events of the new class were rejected.


def test_a_class_cannot_be_taken_from_under_its_counts(engine):
    with pytest.raises(UserError, match='the stored counts use the class "0"'):
        engine.reopen(classes=["1", "2"])


def test_a_longer_horizon_keeps_ids_longer_and_revives_none(tmp_path):
    engine = (
        Engine(tmp_path / "task", horizon="10s").predict("expired", 1).wait(8).predict("held", 1)
    )
    engine = engine.wait(4).reopen(horizon="1h").wait(600).reopen(horizon="1h")
    assert engine.label("expired", 1).label("held", 1).matrix() == HIT


def test_a_shorter_horizon_expires_ids_and_keeps_counts(engine):
    engine = engine.predict("waiting", 1).wait(60).reopen(windows=["1h"], horizon="30s")
    assert (engine.snapshot.ids_held, engine.outcomes("predictions")["expired"]) == (0, 1)
    assert engine.matrix() == MATRIX


def test_an_added_default_label_leaves_precision_undefined_until_it_has_matured(engine):
    engine = engine.reopen(windows=["1h"], default_label={"value": 0, "after": "1m"})
    assert engine.ratio("recall") == 0.9
    assert math.isnan(engine.ratio("precision"))


def test_ids_can_move_to_disk_and_back(engine):
    big = binary_matrix(tp=40_000, fn=0, fp=0, tn=0)
    engine = engine.predict("waiting", 1).reopen(windows=["1h"], ids_on_disk=True).score(big)
    assert engine.reopen(windows=["1h"]).label("waiting", 1).matrix()["1", "1"] == 40_046


def test_sighup_reloads_and_a_bad_file_changes_nothing(new_daemon):
    daemon = new_daemon({"fraud": {}, "churn": {}}).start()
    for task in ("fraud", "churn"):
        daemon.post(task, "predictions", {"id": 1, "prediction": 1})

    daemon.config["tasks"] = {"fraud": {"windows": ["1h", "2h"]}, "spam": {}}
    daemon.reload()
    assert daemon.post("fraud", "labels", {"id": 1, "label": 1})[0] == 200
    scrape = daemon.scrape()
    assert scrape.matrix("2h") == HIT
    assert {sample.labels["task"] for sample in scrape.select("stale")} == {"fraud", "spam"}

    (daemon.state_dir / "damaged").mkdir()
    (daemon.state_dir / "damaged" / "state.sqlite").touch()
    good = daemon.config
    refusals = {
        "not a duration": {"tasks": {"fraud": {"horizon": "soon"}}},
        "no longer lists": {"tasks": {"fraud": {"classes": ["a", "b"]}}},
        "needs a restart": {"state_dir": "elsewhere"},
        "the state is damaged": {"tasks": {"damaged": {}, "fraud": {"windows": ["3h"]}}},
    }
    for reason, change in refusals.items():
        daemon.config = good | change
        daemon.write_config()
        daemon.process.send_signal(signal.SIGHUP)
        refused = "config not reloaded; the old one is still running"
        eventually(lambda r=reason, e=refused: any(r in entry["error"] for entry in daemon.logs(e)))
        eventually(lambda: daemon.scrape().value("config_last_reload_successful") == 0)
        assert daemon.scrape().matrix("2h") == HIT

    daemon.config = good | {"tasks": {"churn": {}}}
    daemon.reload()
    assert daemon.post("churn", "labels", {"id": 1, "label": 1})[0] == 200
    assert daemon.scrape().matrix() == HIT
    assert daemon.scrape().value("config_last_reload_successful") == 1

    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (500_000, 500_000))
    daemon.config["tasks"]["churn"] = {"ids_on_disk": True}
    daemon.write_config()
    daemon.process.send_signal(signal.SIGHUP)
    eventually(lambda: any("no room" in entry["error"] for entry in daemon.logs(refused)))
    assert daemon.post("churn", "labels", {"id": 2, "label": 1})[0] == 200


def test_a_reload_that_can_reopen_neither_config_exits_with_the_reason(new_daemon):
    daemon = new_daemon({"fraud": {}}).start()
    daemon.post("fraud", "labels", {"id": 1, "label": 1})
    (daemon.state_dir / "fraud" / "00000001.rows").unlink()
    daemon.config["tasks"]["fraud"]["horizon"] = "1d"
    daemon.write_config()
    assert daemon.stop(signal.SIGHUP) == 1
    assert "the state is damaged" in daemon.log_path.read_text().splitlines()[-1]
