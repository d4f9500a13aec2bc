from types import SimpleNamespace

from monitor.web.metrics.details import Details
from tests.services import eventually
from tests.support.engine import Engine


def coverage(details, engine):
    """The first model's, and how old it is said to be."""
    samples = {(name, labels): value for name, labels, value in details.samples(engine.snapshot)}
    return samples["label_coverage", ("0", "default", "1")], samples["estimates_age_seconds", ()]


def predicted(models, monkeypatch, seconds_ago):
    engine, details = Engine(), Details()
    engine.send("predictions", [{"id": 1, "prediction": 1, "model": n} for n in range(models)])
    clock = SimpleNamespace(monotonic=lambda: 0, thread_time=lambda: 0)
    monkeypatch.setattr("monitor.web.metrics.details.time", clock)
    assert coverage(details, engine) == (0, 0)
    clock.monotonic = lambda: seconds_ago
    return details, engine.label(1, 1)


def test_a_few_models_are_worked_out_at_each_scrape(monkeypatch):
    assert coverage(*predicted(10, monkeypatch, seconds_ago=15)) == (1, 0)


def test_many_are_worked_out_between_scrapes_and_tell_their_age(monkeypatch):
    details, engine = predicted(11, monkeypatch, seconds_ago=15)
    assert coverage(details, engine) == (0, 15)
    eventually(lambda: coverage(details, engine) == (1, 0))


def test_what_is_too_old_is_never_shown(monkeypatch):
    assert coverage(*predicted(11, monkeypatch, seconds_ago=121)) == (1, 0)
