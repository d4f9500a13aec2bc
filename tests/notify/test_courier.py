"""One courier, stepped by hand against a local receiver."""

import io
import json
from types import SimpleNamespace
from unittest import mock

import pytest

from monitor.config.daemon import LogConfig
from monitor.config.notify import NotifyConfig
from monitor.core.alerts import outbox
from monitor.daemon.logs import make_logger
from monitor.notify import receivers
from monitor.notify.courier import Courier
from tests.services.receiver import HANG
from tests.support.engine import Engine
from tests.support.examples import binary_matrix

RULE = {"metric": "recall", "below": 0.8, "severity": "page", "labels": {"team": "risk"}}
BAD, GOOD = binary_matrix(tp=0, fn=10, fp=0, tn=0), binary_matrix(tp=500, fn=0, fp=0, tn=0)


class Route:
    """An engine, a courier and its receiver."""

    def __init__(self, kind, server, folder=None):
        self.server, self.log, self.now_s = server, io.StringIO(), 0.0
        url = f"{server.url}/s3cret/#/alerts"  # As copied from a browser.
        config = NotifyConfig.model_validate(
            {kind: {"urls" if kind == "alertmanager" else "url": url}}
        )
        (self.receiver,) = receivers.receivers_of(config)
        self.open(Engine(folder, alerts=[RULE]))

    def open(self, engine):
        self.engine, log = engine, make_logger(LogConfig(), self.log)
        engine.task.alerting.outbox.address_to([self.receiver.name])
        self.courier = Courier(
            self.receiver, self._mailboxes, "http://watch/", log, lambda: self.now_s
        )

    def _mailboxes(self):
        acknowledge = self.engine.task.alerting.outbox.acknowledge
        return {"fraud": SimpleNamespace(snapshot=self.engine.snapshot, acknowledge=acknowledge)}

    def steps(self, count):
        """The waits that it asks for."""
        return [self.courier.step() for _ in range(count)]


def test_a_webhook_gets_each_change_once_and_in_order_through_failures(new_receiver, monkeypatch):
    monkeypatch.setattr(receivers, "REQUEST_TIMEOUT_S", 0.3)
    route = Route("webhook", new_receiver())
    route.engine.score(BAD).score(GOOD)
    route.server.script = [
        500,
        HANG,
        (429, {"Retry-After": "30"}),
        (302, {"Location": "/"}),
        *[404] * 4,
    ]
    assert route.steps(11) == [1, 2, 30, 8, 16, 32, 60, 60, 0, 0, 0.25]
    fired, resolved = route.server.taken
    assert (fired["status"], resolved["status"], resolved["reason"]) == (
        "firing",
        "resolved",
        "recovered",
    )
    assert fired["key"] == resolved["key"]
    assert len({headers["Idempotency-Key"] for _, headers, _ in route.server.requests}) == 2
    assert fired["labels"] == {
        "alertname": "recall_below_0.8",
        "task": "fraud",
        "severity": "page",
        "team": "risk",
        "metric": "recall",
        "window": "1h",
        "model": "default",
        "version": "default",
        "class": "1",
    }
    assert (fired["floor"], fired["value"], fired["extra_misses"]) == (0.8, 0, 8)
    assert route.courier.outcomes == {"delivered": 2, "failed": 8, "dropped": 0}
    assert "s3cret" not in route.log.getvalue() != ""


def test_the_outbox_survives_a_restart_with_its_keys(new_receiver, tmp_path):
    route = Route("webhook", new_receiver(), tmp_path / "task")
    route.engine.score(BAD)
    route.server.script = [500]
    route.steps(1)
    for _ in range(2):
        route.open(route.engine.wait(1).reopen(alerts=[RULE]))
        route.steps(3)
    assert [body for *_, body in route.server.requests] == route.server.taken * 2


def test_an_acknowledgement_that_is_lost_is_repeated_but_the_message_is_not(new_receiver):
    route = Route("webhook", new_receiver())
    with mock.patch.object(route.engine.score(BAD).task.alerting.outbox, "acknowledge"):
        route.steps(2)
    assert route.engine.wait(1).snapshot.ledger.alerts.outbox.taken == {"webhook": 0}
    route.steps(1)
    assert route.engine.wait(1).snapshot.ledger.alerts.outbox.taken == {"webhook": 1}
    assert len(route.server.taken) == 1


def test_a_message_that_is_always_refused_does_not_block_the_rest(new_receiver):
    route = Route("webhook", new_receiver())
    route.engine.score(BAD).score(GOOD)
    route.server.script = [400] * 5
    route.steps(6)
    assert [body["status"] for body in route.server.taken] == ["resolved"]
    assert route.courier.outcomes["dropped"] == 1


def test_an_outbox_that_overflows_counts_what_it_gives_up(new_receiver, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_PENDING", 2)
    route = Route("webhook", new_receiver())
    for model in "abcde":
        route.engine.score(BAD, model=model)
    route.steps(5)
    assert [body["labels"]["model"] for body in route.server.taken] == ["d", "e"]
    assert route.engine.snapshot.ledger.alerts.outbox.overflowed == {"webhook": 3}


def test_slack_is_paced_and_a_name_stays_text(new_receiver):
    route = Route("slack", new_receiver())
    route.engine.score(BAD, model="<!channel> & <http://x|y>")
    assert route.steps(1) == [1]
    (body,) = route.server.taken
    *texts, link = (block["text"] for block in body["blocks"])
    assert "<" not in json.dumps([body["text"], texts])
    assert "&lt;!channel&gt; &amp;" in texts[0]["text"]
    assert "was 1, predicted 0: 10" in texts[1]["text"]
    assert link["text"] == "<http://watch/|Open the status page>"


@pytest.mark.parametrize("resolves", [False, True])
def test_alertmanager_is_reminded_each_minute_and_of_a_resolution_for_five(resolves, new_receiver):
    route = Route("alertmanager", new_receiver())
    route.engine.score(BAD)
    if resolves:
        route.engine.score(GOOD)
    route.steps(4)
    told = len(route.server.taken)
    for _ in range(20):
        route.now_s += 30
        route.engine.wait(30)
        route.steps(2)
    assert len(route.server.taken) - told == (4 if resolves else 10)
    assert {path for path, *_ in route.server.requests} == {"/s3cret/api/v2/alerts"}
    assert (
        all(
            "back over" in alert["annotations"]["summary"] for (alert,) in route.server.taken[told:]
        )
        == resolves
    )
