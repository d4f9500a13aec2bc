from monitor.web import detail_metrics
from monitor.web.detail_metrics import Details
from tests.services import eventually
from tests.support.engine import Engine


def coverage(details, engine):
    samples = {
        (name, labels): value for name, labels, value in details.samples("t", engine.snapshot)
    }
    return samples["label_coverage", ("0", "default", "1")]


def predicted(models):
    engine, details = Engine(), Details()
    engine.send("predictions", [{"id": 1, "prediction": 1, "model": n} for n in range(models)])
    assert coverage(details, engine) == 0
    return details, engine.label(1, 1)


def test_a_few_models_are_worked_out_at_each_scrape():
    assert coverage(*predicted(10)) == 1


def test_many_are_worked_out_between_scrapes():
    details, engine = predicted(11)
    assert coverage(details, engine) == 0
    eventually(lambda: coverage(details, engine) == 1)


def test_what_is_too_old_is_never_shown(monkeypatch):
    monkeypatch.setattr(detail_metrics, "_OLDEST_S", 0)
    assert coverage(*predicted(11)) == 1
