"""Paths, filters, scores and batches. Cases are checked against the same events in plain JSON."""

import base64
import csv
import io
import json
import os
import random
import subprocess
import sys

import numpy as np
import pytest
from pydantic import ValidationError

from monitor.config.envelopes import ENVELOPES
from monitor.config.task import TaskConfig
from monitor.core.events import DELETION, FILTERED, INVALID, NO_TIME
from monitor.core.jit import as_bytes
from monitor.core.scores.codes import RIVALS
from monitor.decode.decoder import Decoder, explain
from monitor.decode.fields import Fields
from monitor.decode.mapping import Mapping, TooManyEventsError
from monitor.decode.payloads import UNDECODABLE
from monitor.decode.selection import meets
from monitor.decode.syntax import SPAN, STRING
from tests.services import ROOT
from tests.support import recipes
from tests.support.recipes import (
    Message,
    capture,
    change,
    cloud_event,
    fetched,
    tensor,
    v2_response,
)

PETS = ["cat", "dog", "eel"]


def decoder_for(stream="predictions", codes=None, **settings):
    own = {key: settings.pop(key) for key in list(settings) if key not in TaskConfig.model_fields}
    streams = {stream: own}
    if isinstance(ids := own.get("fields", {}).get("id"), list):
        streams = {name: {"fields": {"id": ids}} for name in ENVELOPES} | streams
    config = TaskConfig.model_validate(streams | settings)
    return Decoder(config, stream, codes or config.classes)


def decode(messages, stream="predictions", **settings):
    return decoder_for(stream, **settings).decode(fetched(messages))


def outcomes(block):
    """For each event its class's code, or what became of it."""
    words = {FILTERED: "filtered", DELETION: "deleted"}
    return [
        explain(block, index)[0].name if kind == INVALID else words.get(kind, value)
        for index, (kind, value) in enumerate(block.events[["kind", "value"]].tolist())
    ]


def keys(block):
    return block.events[["key_low", "key_high"]].tolist()


def keys_of(*ids):
    return keys(decode([{"id": id, "prediction": 1} for id in ids]))


def texts(column):
    return [column.values[code] for code in column.codes]


def assert_same(block, events, **settings):
    plain = decode(events, **settings)
    names = ["key_low", "key_high", "kind", "value", "score"]
    assert INVALID not in plain.events["kind"]
    assert block.events[names].tolist() == plain.events[names].tolist()


def random_json(rng, depth=0):
    if depth < 4 and rng.random() < 0.85 - 0.15 * depth:
        if rng.random() < 0.5:
            return [random_json(rng, depth + 1) for _ in range(rng.randrange(4))]
        return {key: random_json(rng, depth + 1) for key in rng.sample("abc", rng.randrange(4))}
    return rng.choice([None, 7, -1.5, "x", 'a"],\\', "é😀", "", "}"])


def follow(value, steps):
    for step in steps:
        is_there = isinstance(value, dict) and step in value
        if not (is_there or (isinstance(value, list) and step in range(len(value)))):
            return None
        value = value[step]
    return None if value is None or isinstance(value, list | dict) else str(value)


def test_paths_find_what_python_finds():
    rng = random.Random(0)
    documents = [{key: random_json(rng) for key in "ab"} for _ in range(600)]
    routes = [[rng.choice("ab"), *rng.choices(["a", "b", 0, 1, 2], k=n % 4)] for n in range(120)]
    paths = ["".join(f"[{s}]" if s in (0, 1, 2) else f".{s}" for s in r)[1:] for r in routes]
    layouts = [{}, {"indent": 1}, {"separators": (",", ":"), "ensure_ascii": False}]
    messages = [json.dumps(document, **rng.choice(layouts)).encode() for document in documents]
    fields = Mapping(paths).read(fetched(messages)).fields
    expected = [[follow(document, route) for document in documents] for route in routes]
    assert [texts(fields.texts(path)[0]) for path in paths] == expected
    assert sum(value is not None for column in expected for value in column) > 3000


def test_fields_come_from_keys_headers_constants_and_alternatives():
    fields = {"id": "trace | $key.id | $key", "model": "=fraud", "version": "$header.Model-Version"}
    messages = [
        Message({"prediction": 1, "trace": "a"}, "unused", {"model_version": "3", "x": None}),
        Message({"prediction": 1, "trace": None}, {"id": 7}, {"other": "4" * 300}),
        Message({"prediction": 1}, "b c", {"model-version": "3", "MODEL-VERSION": "5"}),
        Message({"prediction": 1}, b'"d"', {"model-version": None}),
        Message({"prediction": 1}, '{"broken'),
        Message({"prediction": 1}),
    ]
    block = decode(messages, fields=fields)
    assert outcomes(block) == [1, 1, 1, 1, 1, "bad_id"]
    assert keys(block)[:5] == keys_of("a", 7, "b c", "d", '{"broken')
    assert texts(block.versions) == ["3", None, "5", None, None, None]
    assert set(texts(block.models)) == {"fraud"}


def test_escaped_ids_match_their_plain_spelling():
    ids = ["é", "\u07ff\u0800", "😀/\U0010ffff", 'a"\\\n\t\x01']
    messages = [Message({"prediction": 1}, id) for id in ids]
    assert keys(decode(messages, fields={"id": "$key"})) == keys_of(*ids)


def test_filters_and_aliases():
    settings = {"where": {"type": ["a", "b"], "x": "*"}, "unless": {"test": "true"}}
    events = [{"type": "A "}, {"type": "b", "label": "Settled"}, {"type": "c"}, {}]
    events += [{"type": "a", "test": True}, {"type": "a", "x": None}, {"type": "c", "id": None}]
    events += [{"deleted": True}, {"deleted": True, "type": "c"}]
    messages = [{"id": 1, "label": 1, "x": 0} | event for event in events] + [b"{"]
    block = decode(messages, "labels", aliases={"settled": 0}, **settings)
    assert outcomes(block) == [1, 0, *["filtered"] * 5, "deleted", "filtered", "malformed_json"]


def test_a_tombstone_names_its_id_in_its_key():
    records = ["7", b'"7"', {"txn": {"id": 7}}, {"schema": {}, "payload": {"txn": {"id": 7}}}]
    messages = [Message(None, key) for key in [*records, {"other": 7}, None]]
    block = decode(messages, "labels", fields={"id": "txn.id"}, where={"type": "label"})
    assert outcomes(block) == [*["deleted"] * 4, "bad_id", "bad_id"]
    assert keys(block)[:4] == keys_of(7) * 4
    messages = [{"a": 1, "b": 2, "label": 1}, Message(None, {"b": 2, "a": 1}), Message(None, "1")]
    block = decode(messages, "labels", fields={"id": ["a", "b"]})
    assert outcomes(block) == [1, "deleted", "bad_id"]
    assert keys(block)[0] == keys(block)[1]


@pytest.mark.parametrize(
    ("path", "write"),
    [
        ("p", lambda scores: {"p": scores}),
        ("p", lambda scores: {"p": json.dumps(scores)}),
        ("p", lambda scores: {"p": {n.upper(): s for n, s in zip(PETS, scores, strict=True)}}),
        ({n: f"p_{n}" for n in PETS}, lambda s: {f"p_{n}": s[i] for i, n in enumerate(PETS)}),
    ],
)
def test_the_highest_score_wins_whatever_the_codes_of_the_classes(path, write):
    table, codes = np.random.default_rng(0).dirichlet([1, 1, 1], 200), ["dog", "eel", "cat"]
    messages = [{"id": 1} | write(scores) for scores in table.tolist()]
    block = decode(messages, fields={"scores": path}, classes=PETS, codes=codes)
    ranks = [[codes.index(PETS[i]) for i in row] for row in np.argsort(-table)]
    assert outcomes(block) == [rank[0] for rank in ranks]
    assert (block.events["score"] % RIVALS - 1).tolist() == [rank[1] for rank in ranks]
    plain = decode([{"id": 1, "prediction": "cat", "score": max(s)} for s in table], classes=PETS)
    assert (block.events["score"] // RIVALS == plain.events["score"] // RIVALS).all()


def test_scores_that_might_hide_the_winner_decide_nothing():
    odd = [[0.2, 0.8], [0.1, 0.2, 0.3, 0.4], [0.1, None, 0.3], {"cat": 0.2}, 0.9, []]
    odd.append({"cat": 0.1, "dog": 0.2, "eel": 0.1, "fox": 0.6})
    messages = [{"id": 1, "p": scores} for scores in odd]
    messages.append({"id": 1, "p": {"cat": 0.3, "kitten": 0.3, "dog": 0.4, "eel": 0}})
    messages.append({"id": 1, "p": [0.9, 0.1, 0], "prediction": "eel"})
    block = decode(messages, fields={"scores": "p"}, classes=PETS, aliases={"kitten": "cat"})
    assert outcomes(block) == [*["no_class"] * len(odd), 0, 2]
    assert "one number for each of the 3 classes" in explain(block, 0)[1]


def test_the_positive_class_gives_the_score_and_a_threshold_overrules_the_highest():
    messages = [{"id": 1, "p": [0.3, 0.7]}, {"id": 1, "p": {"yes": 0.1}}]
    task = {"classes": ["yes", "no"], "positive": "yes", "threshold": 0.3}
    block = decode(messages, fields={"scores": "p"}, **task)
    assert_same(block, [{"id": 1, "score": 0.3}, {"id": 1, "score": 0.1}], **task)
    assert outcomes(block) == [0, 1]


def test_rows_take_the_messages_id_and_their_number():
    sizes = {"a": 1, "é": 3, 7.0: 120}
    messages = [{"id": id, "p": [n % 2 for n in range(size)]} for id, size in sizes.items()]
    ids = ["a", "é:0", "é:1", "é:2", *(f"7:{n}" for n in range(120))]
    for stream, role in (("predictions", "prediction"), ("labels", "label")):
        block = decode(messages, stream, fields={role: "p[*]"})
        assert keys(block) == keys_of(*ids)
        assert outcomes(block) == [n % 2 for size in sizes.values() for n in range(size)]
        assert block.events["offset"].tolist() == [0, 1, 1, 1, *[2] * 120]


def test_a_bad_row_or_batch_costs_its_neighbours_nothing():
    messages = [
        {"ids": [1, 2, 3], "p": [1, "what", 0], "model": "m", "region": "eu"},
        {"ids": [4, 5], "p": [1]},
        {"ids": [0] * 100_001, "p": [1] * 100_001},
        {"ids": [], "p": []},
        b"?",
        b"binary",
        {"ids": [6, 7], "p": [[0], [1]], "model": "n" * 2000},
        {"ids": [8], "p": [1], "region": "us"},
    ]
    payloads = fetched(messages)._replace(reasons={5: "no such schema"})
    payloads.records["start"][5] = UNDECODABLE
    decoder = decoder_for(fields={"id": "ids[*]", "prediction": "p[*]"}, segments=["region"])
    block = decoder.decode(payloads)
    rejected = ["bad_batch", "bad_batch", "bad_id", "malformed_json", "undecodable"]
    assert outcomes(block) == [1, "unknown_class", 0, *rejected, "bad_name", "bad_name", 1]
    assert [keys(block)[index] for index in (0, 2, -1)] == keys_of(1, 3, 8)
    assert texts(block.segments["region"]) == [*["eu"] * 3, *[None] * 7, "us"]
    assert explain(block, 7)[1].startswith("no such schema")
    with pytest.raises(TooManyEventsError):
        decoder.decode(payloads, max_events=10)


def test_a_message_may_be_an_array_of_events():
    rows = [{"id": 1, "prediction": 1}, {"id": 2, "prediction": 0}]
    messages = [rows, b" %s\n" % json.dumps(rows[1:]).encode(), 7, b"[{}", Message(None)]
    block = decode(messages, fields={"id": "[*].id", "prediction": "[*].prediction"})
    assert outcomes(block) == [1, 0, 0, "not_an_object", "malformed_json", "filtered"]
    assert keys(block)[:3] == keys_of(1, 2, 2)


def test_columns_go_through_the_same_mapping():
    fields = {"id": "txn", "model": "=m", "scores": "p"}
    decoder = decoder_for(fields=fields, unless={"kind": "test"})
    assert (decoder.paths_of("id"), decoder.paths_of("model")) == (("txn",), ())
    data, spans = b"", np.zeros((2, len(decoder.paths)), SPAN)
    for row, cells in enumerate([{"txn": "a", "p": "[0.2, 0.8]"}, {"txn": "b", "kind": "test"}]):
        for path, cell in cells.items():
            spans[row, decoder.paths.index(path)] = len(data), len(data) + len(cell), STRING
            data += cell.encode()
    columns = {path: column for column, path in enumerate(decoder.paths)}
    block = decoder.decode_fields(Fields(as_bytes(data), spans, columns))
    assert (outcomes(block), texts(block.models)) == ([1, "filtered"], ["m", "m"])


SCORES = [[0.9, 0.1], [0.25, 0.75], [0.4, 0.6]]
ROWS = [{"id": f"r:{n}", "prediction": round(p), "score": p} for n, (_, p) in enumerate(SCORES)]
CLASSES = [{"id": row["id"], "prediction": row["prediction"]} for row in ROWS]


@pytest.mark.parametrize("prefix", ["ce_", "Ce-", ""])
@pytest.mark.parametrize(
    ("body", "settings", "expected"),
    [
        ({"predictions": [0, 1, 1]}, {}, CLASSES),
        ({"predictions": [1]}, {}, [{"id": "r", "prediction": 1}]),
        ({"predictions": SCORES}, {}, ROWS),
        ({"predictions": [0.1, 0.75, 0.6]}, {"threshold": 0.5}, ROWS),
        ({"predictions": [[0.1], [0.75], [0.6]]}, {"threshold": 0.5}, ROWS),
        (
            {"predictions": CLASSES},
            {"fields": {"prediction": "predictions[*].prediction"}},
            CLASSES,
        ),
        (v2_response(tensor("predict", [[0], [1], [1]])), {}, CLASSES),
        (v2_response(tensor("predict", ["0", "1", "1"])), {}, CLASSES),
        (v2_response(tensor("proba", SCORES)), {}, ROWS),
        (v2_response(tensor("proba", SCORES, is_flat=False)), {}, ROWS),
        (v2_response(tensor("proba", SCORES[1:2])), {}, [ROWS[1] | {"id": "r"}]),
        (
            v2_response(tensor("other", [5, 5]), tensor("proba", SCORES)),
            {"fields": {"scores": "outputs[name=proba].data[*]"}},
            ROWS,
        ),
        (
            v2_response(tensor("top", [["0", "1"], ["1", "0"], ["1", "0"]])),
            {"fields": {"prediction": "outputs[0].data[*][0]"}},
            CLASSES,
        ),
    ],
)
def test_kserve_responses(body, settings, expected, prefix):
    block = decode([cloud_event("r", body, prefix=prefix)], envelope="kserve", **settings)
    assert_same(block, expected)
    assert set(texts(block.models)) == {"fraud"}
    assert set(block.events["time_ms"]) == {recipes.TIME_MS}


def test_a_structured_cloud_event_may_hold_base64():
    event = cloud_event("r", {"predictions": CLASSES}, prefix="").value
    event["data_base64"] = base64.b64encode(json.dumps(event.pop("data")).encode()).decode()
    fields = {"prediction": "predictions[*].prediction"}
    assert_same(decode([event], envelope="kserve", fields=fields), CLASSES)


def test_kserve_leaves_out_requests_and_does_not_guess_at_a_score():
    messages = [
        cloud_event("secret", {"instances": [[1, 2]]}, recipes.REQUEST),
        cloud_event("secret", b"\x89PNG", recipes.REQUEST),
        cloud_event("secret", {"predictions": [1]}, component="explainer"),
        cloud_event("secret", {"predictions": [0.93]}),
        cloud_event("secret", {"error": "secret"}),
        {"predictions": [1]},
    ]
    block = decode(messages, envelope="kserve")
    assert outcomes(block) == [*["filtered"] * 3, "unknown_class", "no_class", "bad_id"]
    assert explain(block, 3)[1].startswith("the output is 0.93; if it is a score, set threshold")
    assert "secret" not in str(block.faults)


@pytest.mark.parametrize("encoding", ["CSV", "BASE64"])
@pytest.mark.parametrize(
    ("output", "settings", "expected"),
    [
        ("0.75", {"threshold": 0.5}, [ROWS[1] | {"id": "r"}]),
        ("0.1\r\n0.75\r\n0.6\r\n", {"threshold": 0.5}, ROWS),
        ("0\n1\n1\n", {}, CLASSES),
        ("0,0.1\n1, 0.75\n1,0.6", {"fields": {"prediction": "[*][0]", "score": "[*][1]"}}, ROWS),
        ("0.9,0.1\n0.25,0.75\n0.4,0.6", {"fields": {"scores": "[*]"}}, ROWS),
        ('1,"[0.25, 0.75]"', {"fields": {"scores": "[*][1]"}}, [ROWS[1] | {"id": "r"}]),
        (json.dumps(SCORES), {"fields": {"scores": "[*]"}}, ROWS),
        ('{"predictions": [0, 1, 1]}', {}, CLASSES),
        ('{"predictions": [{"score": 0.75, "predicted_label": 1}]}', {}, [ROWS[1] | {"id": "r"}]),
        ('{"y": {"is": true}}', {"fields": {"prediction": "y.is"}}, [{"id": "r", "prediction": 1}]),
    ],
)
def test_sagemaker_outputs(output, settings, expected, encoding):
    assert_same(
        decode([capture("r", output, encoding)], envelope="sagemaker", **settings), expected
    )


def test_sagemaker_rejects_what_it_cannot_be_sure_of():
    broken = capture("r", "1")
    broken.value["captureData"]["endpointOutput"] |= {"data": "M?==", "encoding": "BASE64"}
    messages = [capture("r", "0,0.97"), capture("r", ""), capture("r", '"1'), broken]
    messages.append(capture("r", "[10"))
    assert outcomes(decode(messages, envelope="sagemaker")) == ["no_class"] * 5


def test_embedded_csv_reads_as_the_standard_library_wrote_it():
    rng, messages, expected = random.Random(0), [], []
    for _ in range(300):
        cells = ["x" + "".join(rng.choices('a",\\é😀[', k=rng.randrange(6))) for _ in range(3)]
        csv.writer(text := io.StringIO()).writerow(cells)
        messages.append(capture("r", text.getvalue(), rng.choice(["CSV", "BASE64"])))
        expected.append(cells[1])
    block = decode(messages, envelope="sagemaker", fields={"model": "[*][1]"})
    assert texts(block.models) == expected


@pytest.mark.parametrize("has_schema", [False, True])
def test_debezium_changes(has_schema):
    yes, no, unknown = ({"is_fraud": value} for value in (True, False, None))
    changes = [("c", None, yes), ("r", None, no), ("u", yes, no), ("c", None, unknown)]
    changes += [("u", yes, unknown), ("d", yes, None), ("d", {}, None), (None, None, None)]
    changes += [("t", None, None), ("c", None, {})]
    messages = [change(op, 7, *rows, has_schema=has_schema) for op, *rows in changes]
    messages += [Message(None, {"review_id": 7}), Message(None, "7")]
    fields = {"id": "payment_id", "label": "is_fraud"}
    block = decode(messages, "labels", envelope="debezium", fields=fields)
    expected = [1, 0, 0, "filtered", *["deleted"] * 4, "filtered", "no_class", *["filtered"] * 2]
    assert outcomes(block) == expected
    assert keys(block)[:8] == keys_of(7) * 8
    assert block.events["time_ms"][:8].tolist() == [*[recipes.TIME_MS] * 7, NO_TIME]


@pytest.mark.parametrize("has_schema", [False, True])
def test_a_debezium_update_retracts_only_a_label_that_it_takes_away(has_schema):
    final, draft = ({"is_fraud": True, "state": state} for state in ("final", "draft"))
    pending = final | {"is_fraud": None}
    updates = [(draft, final), (final, draft), (draft, draft), (None, draft)]
    updates += [(final, pending), (None, pending), (pending, pending), (draft, pending)]
    messages = [change("u", 7, *rows, has_schema=has_schema) for rows in updates]
    messages += [change(op, 7, {}, has_schema=has_schema) for op in ("d", None)]
    settings = {"fields": {"id": "after.payment_id", "label": "is_fraud"}, "envelope": "debezium"}
    block = decode(messages, "labels", where={"state": "final", "source.db": "shop"}, **settings)
    gone, left = "deleted", "filtered"
    assert outcomes(block) == [1, gone, left, left, gone, gone, left, left, gone, gone]


def test_each_envelope_is_told_by_its_signs():
    samples = {
        ("predictions", "kserve"): cloud_event("r", v2_response(tensor("p", [1]))),
        ("predictions", "seldon"): recipes.seldon("r", tensor("p", [1])),
        ("predictions", "sagemaker"): capture("r", "1"),
        ("labels", "sagemaker"): recipes.ground_truth("r", 1),
        ("labels", "debezium"): change("c", 7, None, {}, has_schema=True),
    }
    payloads = fetched([*samples.values(), recipes.plain("r", 1)])
    for index, (stream, name) in enumerate(samples):
        signs = ENVELOPES[stream][name].signs
        assert np.flatnonzero(meets(Mapping(signs).read(payloads).fields, signs)).tolist() == [
            index
        ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fields": {"id": "a..b"}}, "is not a field path"),
        ({"fields": {"id": "a[-1]"}}, "is not a field path"),
        ({"fields": {"id": "a[0]b"}}, "is not a field path"),
        ({"fields": {"id": "a[*].b[*]"}}, "twice"),
        ({"fields": {"id": "$headers.id"}}, "write it like $header.ce_id"),
        ({"fields": {"id": "=7"}}, "is a constant"),
        ({"fields": {"scores": ["a", "b"]}}, "a path for each class"),
        ({"fields": {"scores": {"2": "p"}}}, '"2" is not one of the classes'),
        ({"aliases": {"yes": "2"}}, '"2" is not one of the classes'),
        ({"aliases": {"yes": "1", "YES": "0"}}, "repeats another alias"),
        ({"where": {"tags[*]": "live"}}, "are no batch"),
        ({"segments": ["tags[*]"]}, "are no batch"),
        ({"where": {"type": None}}, "is empty"),
        (
            {"topic": "t", "where": {"a": 1}, "labels": {"topic": "t"}},
            "both streams read one topic",
        ),
    ],
)
def test_a_mistake_in_a_mapping_is_named(settings, message):
    with pytest.raises(ValidationError) as caught:
        decoder_for(**settings)
    assert message in str(caught.value)


@pytest.mark.campaign
def test_the_mappings_kernels_never_leave_their_arrays(tmp_path):
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.decode.fuzz_mapping", "50000"]
    result = subprocess.run(command, cwd=ROOT, env=checked, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
