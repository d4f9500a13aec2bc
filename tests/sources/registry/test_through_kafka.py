"""One daemon, with a task for each format, must count what it counts from plain JSON."""

import base64
import re
import struct

import yaml

from tests.services import ROOT, eventually
from tests.services.registry import Registry
from tests.services.secured import PASSWORD, Certificates
from tests.support.examples import MATRIX, events_for
from tests.support.publishing import publish
from tests.support.recipes import Message
from tests.support.serializers import (
    Writer,
    avro_record,
    delimited,
    inference_response,
    proto_class,
    proto_file,
    proto_message,
)
from tests.support.topics import topic_of

FIRST_ID = 2**63 - 1000  # As floats, these would all be one id.
# The positives sit right on the threshold, which a 32-bit float only comes near.
THRESHOLD, SCORES = 0.7, {"0": 0.0, "1": 0.7}
PREDICTIONS, LABELS = events_for(MATRIX, prefix="")
PREDICTIONS = [
    {"id": FIRST_ID + int(e["id"]), "score": SCORES[e["prediction"]]} for e in PREDICTIONS
]
LABELS = [{"id": FIRST_ID + int(e["id"]), "label": int(e["label"])} for e in LABELS]
PROTO = proto_file(
    "fraud",
    proto_message("Prediction", id="int64", unread="string", score="float"),
    proto_message("Label", id="uint64", label="int32"),
)
SCHEMAS = {
    "AVRO": (
        avro_record("Prediction", id="long", score="float"),
        avro_record("Label", id="long", label="int"),
    ),
    "PROTOBUF": (proto_class(PROTO, "Prediction"), proto_class(PROTO, "Label")),
    "JSON": ({"title": "Prediction", "type": "object"}, {"title": "Label", "type": "object"}),
}
SHORT, SECURE = re.findall(
    "```yaml\n(kafka:\n  schema_registry.*?)```", (ROOT / "docs/sources.md").read_text(), re.S
)


def new_task(topics, predictions, labels):
    task = topics.task(1, 1, threshold=THRESHOLD)
    for stream, messages in (("predictions", predictions), ("labels", labels)):
        publish(topics, topic_of(task, stream), messages)
    return task


def written(write, events):
    return [Message(write(event, headers := []), None, dict(headers)) for event in events]


def debezium_changes(registry):
    """Each label starts wrong and is corrected. One more is taken back by its tombstone alone."""
    row = avro_record("shop.Value", id="long", label=["null", "int"])
    envelope = avro_record(
        "shop.Envelope", before=["null", row], after=["null", "Value"], op="string", ts_ms="long"
    )
    write = Writer(registry, "AVRO", envelope)
    key = Writer(registry, "AVRO", avro_record("shop.Key", id="long"), part="key")
    for right in [*LABELS, {"id": 7, "label": 1}]:
        wrong = right | {"label": 1 - right["label"]}
        for at, (op, before, after) in enumerate([("c", None, wrong), ("u", wrong, right)]):
            change = {"op": op, "before": before, "after": after, "ts_ms": 1_700_000_000_000 + at}
            yield Message(write(change), key(right))
    yield Message(None, key({"id": 7}))


def seldon_responses():
    for event in PREDICTIONS:
        score = struct.pack("<f", event["score"])
        form = {"raw": score} if event["id"] % 2 else {"contents": delimited(6, score)}
        yield Message(inference_response("FP32", 1, **form), None, {"x-request-id": event["id"]})


def test_each_format_gives_the_same_matrix_after_an_outage(broker, topics, registry, new_daemon):
    predictions, labels = list(map(Message, PREDICTIONS)), list(map(Message, LABELS))
    tasks = {"plain": new_task(topics, predictions, labels)}
    for kind, schemas in SCHEMAS.items():
        for in_header in (False, True):
            write, write_label = (Writer(registry, kind, s, in_header=in_header) for s in schemas)
            name = kind + "-header" * in_header
            tasks[name] = new_task(
                topics, written(write, PREDICTIONS), written(write_label, LABELS)
            )
    stray = Message(b"\0\0\0\3\xe7\2")
    tasks["stray"] = new_task(topics, [stray] * 50 + predictions, labels)
    taken_back = Message({"id": 7, "score": 1})
    tasks["debezium"] = new_task(topics, [taken_back, *predictions], debezium_changes(registry))
    tasks["debezium"]["labels"]["envelope"] = "debezium"
    tasks["seldon"] = new_task(topics, seldon_responses(), labels)
    tasks["seldon"]["predictions"]["envelope"] = "seldon"

    registry.failure = 503, {}
    settings = yaml.safe_load(SHORT.replace("http://registry:8081", registry.url))
    daemon = new_daemon(tasks, broker, **settings).start(wait=False)
    problem = f"the schema registry at {registry.url} is failing (503)"
    eventually(lambda: daemon.request("/-/ready")[1].count(problem) == len(tasks) - 2)
    scrape = daemon.scrape_after(200, task="plain")
    assert scrape.total("events_total", outcome="invalid") == 0
    assert scrape.value("input_up", task="AVRO") == 0

    registry.failure = None
    registry.requests.clear()
    daemon.wait_until_ready()
    events = dict.fromkeys(tasks, 200) | {"stray": 250, "debezium": 304}
    scrape = daemon.scrape_after(sum(events.values()))
    assert {name: scrape.total("events_total", task=name) for name in tasks} == events
    assert {name: scrape.matrix(task=name) for name in tasks} == dict.fromkeys(tasks, MATRIX)
    assert scrape.total("events_total", outcome="invalid") == 50
    assert (
        "schema 999, which the registry does not know" in daemon.logs("invalid event")[0]["detail"]
    )
    assert registry.requests.count(("GET", "/schemas/ids/999")) == 2


def test_the_recipe_with_a_login(new_reader, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "password.txt").write_text(PASSWORD)
    with Registry(Certificates(tmp_path).server_context()) as registry:
        registry.register("s", {"schema": '"long"'})
        registry.login = "Basic " + base64.b64encode(f"watcher:{PASSWORD}".encode()).decode()
        settings = yaml.safe_load(SECURE.replace("https://registry:8081", registry.url))
        read = new_reader(settings["kafka"]["schema_registry"])
        assert read(b"\0\0\0\0\1\x0e") == [7]
