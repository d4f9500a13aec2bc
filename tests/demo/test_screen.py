from rich.console import Console

from monitor.demo.screen import Screen
from tests.support.engine import Engine


def drawn(engine):
    screen, console = Screen("http://watch/metrics"), Console(width=80, color_system=None)
    screen.update(engine.snapshot, 15)
    with console.capture() as capture:
        console.print(screen.panel())
    return " ".join(capture.get().split())


def test_the_screen_shows_the_matrix_the_ratios_and_the_alert():
    alerts = [{"metric": "recall", "below": 0.8}]
    engine = Engine(classes=["genuine", "fraud"], positive="fraud", alerts=alerts)
    assert "recall undefined" in drawn(engine)
    engine.score({("fraud", "fraud"): 10, ("fraud", "genuine"): 30, ("genuine", "genuine"): 960})
    for part in ("was fraud 10 30", "was genuine 0 960", "recall 0.250", "ALERT FIRING"):
        assert part in drawn(engine)
