import pytest
from rich.console import Console

from monitor.demo import task
from monitor.demo.screen import Screen
from monitor.demo.traffic import Traffic
from tests.support.engine import Engine


def drawn(engine):
    screen, console = Screen("http://watch/"), Console(width=80, color_system=None)
    screen.update(engine.snapshot, 15)
    with console.capture() as capture:
        console.print(screen.panel())
    assert len(capture.get().splitlines()) < 24
    return " ".join(capture.get().split())


def test_the_screen_shows_the_champion_its_channels_the_challenger_and_the_alert():
    engine = Engine(**task.SETTINGS)
    assert "recall undefined" in drawn(engine)
    caught, missed, passed = ("fraud", "fraud"), ("fraud", "genuine"), ("genuine", "genuine")
    engine.score({caught: 45, missed: 5}, version="8", channel="app")
    engine.score({caught: 2, missed: 30}, version="7", channel="app")
    engine.score({caught: 8, passed: 960}, version="7", channel="web")
    for part in (
        *("was fraud 10 30", "was genuine 0 960", "recall 0.250", "version 8: 0.900"),
        *("app 0.062", "web 1.000", "store undefined", "ALERT FIRING", "http://watch/"),
    ):
        assert part in drawn(engine)


@pytest.fixture(scope="module")
def minute():
    """The engine after the demo's first minute, and the alerts that fired in each second."""
    engine, traffic, firing = Engine(**task.SETTINGS), Traffic(), {}
    for second in range(1, 61):
        engine.wait(1)
        for stream, events in traffic.until(second).items():
            if events:
                engine.send(stream, events)
        firing[second] = {(key.alert, key.version) for key in engine.snapshot.mail.firing}
    return engine, firing


def test_both_alerts_fire_soon_for_the_champion_alone_and_then_resolve(minute):
    _, firing = minute
    both = {("recall_drop", "7"), ("recall_below_0.8", "7")}
    assert (firing[12], firing[22], firing[60]) == (set(), both, set())
    assert set().union(*firing.values()) == both


def test_the_misses_are_mostly_in_one_channel_and_a_few_events_are_invalid(minute):
    engine, _ = minute
    missed = [engine.matrix("1m", channel)["fraud", "genuine"] for channel in ("app", None)]
    assert missed[0] > 0.75 * missed[1]
    for stream in ("predictions", "labels"):
        outcomes = engine.outcomes(stream)
        assert 0 < outcomes["invalid"] < outcomes["accepted"] / 1000
