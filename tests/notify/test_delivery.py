"""The daemon as a process, with a real broker and real Alertmanagers."""

import json
import signal
import subprocess

from tests.services import eventually, free_port
from tests.services.daemon import COMMAND
from tests.services.receiver import HANG
from tests.support.examples import binary_matrix, events_for
from tests.support.rigged import with_constants

HEALTHY, BROKEN = (
    binary_matrix(tp=900, fn=100, fp=0, tn=50),
    binary_matrix(tp=50, fn=150, fp=0, tn=50),
)


def test_a_drop_goes_through_kafka_and_alertmanager_and_then_resolves(
    broker, topics, new_daemon, new_receiver, start_alertmanager, promtool
):
    pagers, direct = [new_receiver(), new_receiver()], new_receiver()
    managers = [start_alertmanager(pager) for pager in pagers]
    notify = {"alertmanager": {"urls": [m.url for m in managers]}, "webhook": {"url": direct.url}}
    task = topics.task()
    daemon = new_daemon({"fraud": task}, broker, notify=notify)
    command = with_constants(monitor__notify__courier__REMINDER_S=1)
    daemon.start(command=command)
    topics.score(task, HEALTHY, "before")
    assert daemon.scrape_after(2100).value("baseline") == 0.9

    topics.score(task, BROKEN, "during")
    for pager in pagers:
        (alert,) = eventually(lambda pager=pager: len(pager.taken) == 1 and pager.taken[0])[
            "alerts"
        ]
        assert (alert["status"], alert["labels"]["alertname"]) == ("firing", "recall_drop")
        assert alert["annotations"]["summary"].startswith("recall for class 1 fell from 0.")
        assert "more positives missed than at the baseline" in alert["annotations"]["description"]
        assert alert["generatorURL"] == f"http://{daemon.address}/"
    assert "FIRING fraud: recall for" in daemon.request("/")[1]
    eventually(lambda: daemon.scrape().total("notifications_pending") == 0)
    lint = subprocess.run(
        [promtool, "check", "metrics"], input=daemon.scrape().text, text=True, capture_output=True
    )
    assert (lint.returncode, lint.stdout + lint.stderr) == (0, "")

    for how in (signal.SIGKILL, signal.SIGTERM):
        daemon.stop(how)
        assert (
            daemon.start(command=command).scrape().value("alert_firing", alert="recall_drop") == 1
        )
    managers[1].stop()  # It forgets its alerts, and must be told again.
    managers[1].start()
    eventually(lambda: len(managers[1].alerts()) == 1)

    topics.score(task, HEALTHY, "after")
    eventually(lambda: [body["status"] for body in pagers[0].taken] == ["firing", "resolved"])
    eventually(lambda: [body["status"] for body in direct.taken] == ["firing", "resolved"])
    eventually(lambda: managers[1].alerts() == [])


def post(daemon, matrix, prefix):
    for stream, events in zip(("predictions", "labels"), events_for(matrix, prefix), strict=True):
        assert daemon.post("fraud", stream, events)[0] == 200


def test_a_receiver_that_hangs_or_fails_holds_up_neither_events_nor_the_others(
    new_daemon, new_receiver, is_campaign
):
    hung, failing, working = (new_receiver() for _ in range(3))
    hung.otherwise, failing.otherwise = HANG, 500
    notify = {
        "alertmanager": {"urls": [hung.url]},
        "slack": {"url": failing.url},
        "webhook": {"url": working.url, "token": "t"},
    }
    command = (COMMAND,) if is_campaign else with_constants(monitor__notify__notifier__GRACE_S=0.2)
    daemon = new_daemon({"fraud": {}}, notify=notify).start(command=command)
    post(daemon, HEALTHY, "before")
    post(daemon, BROKEN, "during")
    eventually(lambda: len(hung.requests) == 1 and len(failing.requests) > 0)
    post(daemon, HEALTHY, "after")
    eventually(lambda: [body["status"] for body in working.taken] == ["firing", "resolved"])
    assert working.requests[0][1]["Authorization"] == "Bearer t"
    scrape = daemon.scrape()
    assert scrape.value("notifications_total", receiver="slack", outcome="failed") > 0
    assert scrape.value("notifications_pending", receiver="slack") == 2
    assert daemon.stop(timeout_s=10) == 0

    failing.otherwise = 200
    daemon.start()
    eventually(
        lambda: [body["text"].split()[0] for body in failing.taken] == ["FIRING", "RESOLVED"]
    )
    assert len(working.taken) == 2


def test_a_baseline_is_reset_over_http(new_daemon):
    daemon = new_daemon({"fraud": {}}).start()
    post(daemon, HEALTHY, "before")
    post(daemon, BROKEN, "during")
    assert daemon.scrape().value("alert_firing", alert="recall_drop") == 1
    route = "/api/v1/tasks/fraud/baselines/reset"
    assert [daemon.request(f"{route}?{query}", b"")[0] for query in ("model=other", "modle=x")] == [
        404,
        400,
    ]
    assert daemon.request(f"{route}?model=default", b"") == (200, json.dumps({"reset": 1}))
    daemon.kill()
    scrape = daemon.start().scrape()
    assert scrape.value("alert_firing", alert="recall_drop") == 0
    eventually(lambda: daemon.scrape().value("baseline") == 0.25)


def test_check_notify_tries_each_receiver(new_daemon, new_receiver, start_alertmanager):
    pager, absent = new_receiver(), f"127.0.0.1:{free_port()}"
    notify = {
        "alertmanager": {"urls": [start_alertmanager(pager).url]},
        "slack": {"url": f"http://{absent}/s3cret"},
    }
    daemon = new_daemon({"fraud": {}}, notify=notify)
    daemon.write_config()
    result = subprocess.run(
        [COMMAND, "check", "--notify", daemon.config_path], capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (
        1,
        f"slack: cannot reach {absent}: ClientConnectorError\n",
    )
    assert ": sent a test alert" in result.stdout
    assert "s3cret" not in result.stdout
    eventually(lambda: [body["commonLabels"]["alertname"] for body in pager.taken] == ["test"])


def test_a_reload_does_not_repeat_a_page_that_is_under_way(new_daemon, new_receiver):
    slow = new_receiver()
    slow.script = [HANG]
    daemon = new_daemon({"fraud": {}}, notify={"webhook": {"url": slow.url}}).start()
    post(daemon, HEALTHY, "before")
    post(daemon, BROKEN, "during")
    eventually(lambda: len(slow.requests) == 1)
    daemon.config["tasks"]["fraud"]["windows"] = ["1h"]
    daemon.reload()
    slow.released.set()
    eventually(lambda: daemon.scrape().value("notifications_pending") == 0)
    assert len(slow.requests) == 1
