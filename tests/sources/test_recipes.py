"""Runs each recipe of docs/sources.md as it is written, all on one daemon."""

import base64
import re
import uuid

import pytest

from monitor.config.task import STREAMS
from tests.services import ROOT, eventually
from tests.services.daemon import Daemon
from tests.support.examples import MATRIX
from tests.support.publishing import publish
from tests.support.recipes import SOURCES, block_in_docs, kserve_v1, recipe

PYTHON, OVER_HTTP = "A Python model server", "KServe without Kafka"
CELLS = [cell for cell, count in MATRIX.items() for _ in range(count)]
PAIRS = [(f"e{n}", int(actual), int(predicted)) for n, (actual, predicted) in enumerate(CELLS)]
TASKS = {heading: re.sub(r"\W+", "-", heading.lower()) for heading in [PYTHON, *SOURCES]}
AS_IN_A_URL = {"Authorization": f"Basic {base64.b64encode(b'kserve:a-token').decode()}"}


@pytest.fixture(scope="module")
def daemon(broker, topics, tmp_path_factory):
    tasks = {name: recipe(heading) for heading, name in TASKS.items()}
    for task in tasks.values():
        sources = [task[stream] for stream in STREAMS if "topic" in task.get(stream, {})]
        suffix = uuid.uuid4().hex[:8]
        for source in sources:
            source["topic"] += f".{suffix}"
        for name in {source["topic"] for source in sources}:
            topics.create(2, name)
    running = Daemon(tmp_path_factory.mktemp("recipes"), tasks, broker, web={"token": "a-token"})
    try:
        running.start()
        run_model_server(broker, tasks[TASKS[PYTHON]])
        for heading, messages in SOURCES.items():
            for stream, each in zip(STREAMS, messages(PAIRS), strict=True):
                send(running, topics, TASKS[heading], stream, each)
        yield running
    finally:
        running.kill()


def run_model_server(broker, task):
    code = block_in_docs(PYTHON, "python").replace("localhost:9092", broker.address)
    for stream in STREAMS:
        code = code.replace(f'send("{stream}"', f'send("{task[stream]["topic"]}"')
    exec(code, server := {})
    for id, actual, predicted in PAIRS:
        server["log_prediction"](id, predicted, 0.5)
        server["log_label"](id, actual)
    server["producer"].close()


def send(daemon, topics, task, stream, messages):
    topic = daemon.config["tasks"][task].get(stream, {}).get("topic")
    if topic is None:
        for message in messages:
            assert post(daemon, task, stream, message)[0] == 200
    else:
        publish(topics, topic, messages)


def post(daemon, task, stream, message):
    return daemon.post(task, stream, message.encoded()[0], **message.headers, **AS_IN_A_URL)


def expect_the_matrix(daemon, heading):
    def is_counted():
        scrape = daemon.scrape()
        assert scrape.matrix(task=TASKS[heading]) == MATRIX
        assert scrape.total("events_total", task=TASKS[heading], outcome="invalid") == 0

    eventually(is_counted)


def test_every_recipe_is_run():
    assert re.findall("^### (.*)", (ROOT / "docs/sources.md").read_text(), re.M) == list(TASKS)


@pytest.mark.parametrize("heading", TASKS)
def test_a_recipe_gives_the_same_matrix_as_plain_json(heading, daemon):
    expect_the_matrix(daemon, heading)


@pytest.mark.campaign
def test_a_shared_topic_is_counted_once_across_a_restart(daemon, topics):
    task = TASKS["One topic for both"]
    daemon.scrape_after(4 * len(PAIRS), task=task)
    daemon.kill()
    scored, _ = SOURCES["One topic for both"]([("late", 1, 1)])
    send(daemon, topics, task, "predictions", scored)
    scrape = daemon.start().scrape_after(4 * len(PAIRS) + 2, task=task)
    assert scrape.total("events_total", task=task, outcome="filtered") == 2 * len(PAIRS) + 1
    assert scrape.matrix(task=task) == MATRIX


def test_a_filtered_post_succeeds_and_rows_count_towards_the_limit(daemon):
    task, counts = TASKS[OVER_HTTP], {"accepted": 0, "invalid": 0, "rejected": []}
    request = SOURCES[OVER_HTTP](PAIRS)[0][0]
    assert post(daemon, task, "predictions", request) == (200, counts | {"filtered": 1})
    many = [{"predictions": [1] * 60_000}] * 2
    too_many = kserve_v1("r", [], prefix="Ce-")._replace(value=many)
    assert post(daemon, task, "predictions", too_many)[0] == 413
