import gzip
import json
import math
import re
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.services import eventually, free_port
from tests.services.daemon import Daemon

GOOD = [{"id": 1, "prediction": 1, "note": 'a,"]}\n'}, {"id": 2, "prediction": 0, "x": [1, {}]}]
LINES = [json.dumps(event) for event in GOOD]


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    wide = {"classes": list("abcdefghijk")}
    running = Daemon(tmp_path_factory.mktemp("web"), {"fraud": {}, "quiet": {}, "wide": wide})
    yield running.start()
    running.kill()


@pytest.mark.parametrize(
    ("body", "accepted"),
    [
        (LINES[0], 1),
        (json.dumps(GOOD[1], indent=2), 1),
        (json.dumps(GOOD), 2),
        (json.dumps(GOOD, indent=2), 2),
        ("\n".join(LINES), 2),
        ("\ufeff" + "\r\n\r\n".join(LINES) + "\r\n", 2),
    ],
)
def test_a_body_is_an_object_an_array_or_lines(body, accepted, daemon):
    reply = {"accepted": accepted, "invalid": 0, "rejected": []}
    assert daemon.post("fraud", "predictions", body.encode()) == (200, reply)


def test_requests_that_come_together_each_get_their_own_answer(new_daemon):
    fields = {"id": "$header.request", "prediction": "classes[*]"}
    task = {"predictions": {"fields": fields}, "limits": {"models": 1}}
    daemon = new_daemon({"fraud": task}).start()
    kinds = [({"classes": [1]}, 1, [])] * 30 + [
        ({"classes": [1, 0, 1]}, 3, []),
        ({"classes": [7]}, 0, [(0, "unknown_class")]),
        *[({"classes": [0], "model": "one too many"}, 0, [(0, "too_many_models")])] * 5,
    ]

    def post(number):
        event, accepted, rejected = kinds[number % len(kinds)]
        _, reply = daemon.post("fraud", "predictions", event, request=f"r{number}")
        assert reply["accepted"] == accepted
        assert [(each["index"], each["cause"]) for each in reply["rejected"]] == rejected
        return accepted

    with ThreadPoolExecutor(16) as pool:
        accepted = post(0) + sum(pool.map(post, range(1, 10 * len(kinds))))
    assert daemon.scrape().total("events_total", outcome="accepted") == accepted
    assert {line["index"] for line in daemon.logs("invalid event")} == {0}


def test_a_body_may_be_gzipped(daemon):
    encoding = {"Content-Encoding": "gzip"}
    assert (
        daemon.post("fraud", "predictions", gzip.compress(LINES[0].encode()), **encoding)[0] == 200
    )
    assert daemon.post("fraud", "predictions", LINES[0].encode(), **encoding)[0] == 400


def test_a_gzip_body_that_was_cut_off_is_refused_whole(daemon):
    body = gzip.compress("\n".join(LINES * 5000).encode())[:-100]
    assert daemon.post("fraud", "predictions", body, **{"Content-Encoding": "gzip"})[0] == 400


def test_one_malformed_element_costs_an_array_nothing(daemon):
    body = f'[{LINES[0]}, {{"id": "raw\ttab"}}, {LINES[1]}]'.encode()
    assert daemon.post("fraud", "predictions", body)[1]["accepted"] == 2


def test_rejected_events_are_listed_and_the_rest_are_kept(daemon):
    status, reply = daemon.post(
        "fraud", "labels", [{"id": 1, "label": "maybe"}, {"id": 2, "label": 0}]
    )
    detail = 'label is "maybe"; add it to classes if it is one'
    assert (status, reply["accepted"]) == (200, 1)
    assert reply["rejected"] == [{"index": 0, "cause": "unknown_class", "detail": detail}]


@pytest.mark.parametrize("body", [b"", b"[]", b"id,label\n1,1", b'[{"id": 1, "label": 1}', b"{}"])
def test_a_body_with_no_good_event_is_refused(body, daemon):
    assert daemon.post("fraud", "labels", body)[0] == 400


def test_bodies_past_the_limits_are_refused(daemon):
    assert daemon.post("fraud", "labels", b"{}\n" * 100_001)[0] == 413
    bomb = gzip.compress(b" " * (17 << 20))
    assert daemon.post("fraud", "labels", bomb, **{"Content-Encoding": "gzip"})[0] == 413
    with socket.create_connection(daemon.address.split(":")) as client:
        head = "POST /api/v1/tasks/fraud/labels HTTP/1.1\r\nHost: a\r\nContent-Length: 17000000"
        client.sendall(f"{head}\r\n\r\n".encode())
        assert client.recv(100).startswith(b"HTTP/1.1 413")


def test_unknown_tasks_and_paths_are_not_found(daemon):
    assert daemon.post("frod", "labels", GOOD) == (
        404,
        {"error": "no such task; use one of fraud, quiet, wide"},
    )
    assert daemon.request("/healthz")[0] == 404
    assert daemon.request("/-/healthy")[0] == 200


def test_the_root_is_text_but_to_a_browser(daemon):
    text, html = (daemon.request("/", Accept=kind)[1] for kind in ("*/*", "text/html"))
    assert "No alert is firing." in text
    assert "POST /api/v1/tasks/{task}/labels\n" in text
    policy = re.search('"Content-Security-Policy" content="(.*)"', html)[1]
    assert policy.startswith("default-src 'none'")
    assert "unsafe" not in policy


def test_a_flood_of_rejections_is_counted_and_a_few_are_kept(daemon):
    for _ in range(2):
        daemon.post("wide", "labels", [{"id": ["jane"], "label": "a"}] * 1000)
    text = daemon.request("/api/v1/tasks/wide/rejections")[1]
    (kind,) = json.loads(text)["rejections"]
    assert (kind["stream"], kind["cause"], kind["events"]) == ("labels", "bad_id", 2000)
    assert [example["index"] for example in kind["examples"]] == [4, 3, 2, 1, 0]
    assert "jane" not in text


def test_a_web_page_cannot_post_events(daemon):
    assert daemon.post("fraud", "predictions", GOOD, Origin="https://example.com")[0] == 403


def test_a_model_with_no_labels_yet_has_zero_counts_and_undefined_ratios(daemon):
    daemon.post("quiet", "predictions", GOOD)
    scrape = daemon.scrape()
    assert [s.value for s in scrape.select("confusion", task="quiet", window="5m")] == [0] * 4
    assert math.isnan(scrape.value("recall", task="quiet", window="5m"))
    assert scrape.value("waiting", task="quiet", stream="predictions") == 2


def test_a_wide_matrix_leaves_out_its_empty_cells(daemon):
    daemon.post("wide", "predictions", {"id": 1, "prediction": "a"})
    daemon.post("wide", "labels", {"id": 1, "label": "k"})
    scrape = daemon.scrape()
    assert scrape.value("confusion", task="wide", window="5m") == 1
    assert len(scrape.select("recall", task="wide", window="5m")) == 11


def test_with_no_broker_it_is_healthy_but_not_ready_and_says_why(new_daemon, is_campaign):
    address = f"127.0.0.1:{free_port()}"
    tasks = {"fraud": {"labels": {"topic": "truth"}}}
    daemon = new_daemon(tasks, kafka={"bootstrap_servers": [address]}).start(wait=False)
    # The client takes seconds to give up connecting.
    reason = f"cannot read from Kafka at {address}" if is_campaign else "Kafka"
    eventually(lambda: reason in daemon.request("/-/ready")[1])
    assert (daemon.request("/-/ready")[0], daemon.request("/-/healthy")[0]) == (503, 200)
    assert daemon.post("fraud", "labels", GOOD) == (
        409,
        {"error": "fraud reads its labels from topic truth"},
    )
    assert daemon.stop() == 0
