"""`init` and then `run`, unedited, for each kind of source on the real broker."""

import contextlib
import functools
import io
import random
from types import SimpleNamespace

import pytest
import yaml

from monitor.cli import main
from monitor.config.load import read_yaml
from tests.services import eventually
from tests.services.daemon import Daemon
from tests.services.registry import Registry
from tests.support import recipes
from tests.support.examples import MATRIX
from tests.support.publishing import publish
from tests.support.recipes import SOURCES, Message, label, plain
from tests.support.serializers import Writer, avro_record, delimited, inference_response

CELLS = [cell for cell, count in MATRIX.items() for _ in range(count)]
random.Random(0).shuffle(CELLS)
PAIRS = [(f"zq{n}x", int(actual), int(predicted)) for n, (actual, predicted) in enumerate(CELLS)]
LABELS = [label(id, actual) for id, actual, _ in PAIRS]
NAMED = {tuple(["legit", "fraud"][int(c)] for c in cell): n for cell, n in MATRIX.items()}


def avro(registry):
    scored = Writer(registry, "AVRO", avro_record("Scored", txn="string", predicted="int"))
    reviewed = Writer(registry, "AVRO", avro_record("Reviewed", ref="string", actual="boolean"))
    return (
        [Message(scored({"txn": id, "predicted": predicted})) for id, _, predicted in PAIRS],
        [Message(reviewed({"ref": id, "actual": bool(actual)})) for id, actual, _ in PAIRS],
    )


def seldon_protobuf(id, predicted):
    response = inference_response("INT32", 1, delimited(2, bytes([predicted])))
    return Message(response, None, {"x-request-id": id})


def each(write):
    return [write(id, predicted) for id, _, predicted in PAIRS], LABELS


def sources(registry):
    return {
        "plain": each(plain),
        "avro": avro(registry),
        "kserve": SOURCES["KServe"](PAIRS),
        "kserve-structured": each(
            lambda id, p: recipes.kserve_v1(id, [{"label": p, "score": 0.3 + p / 2}], prefix="")
        ),
        "seldon": SOURCES["Seldon Core 2"](PAIRS),
        "seldon-protobuf": each(seldon_protobuf),
        "sagemaker": SOURCES["SageMaker"](PAIRS),
        "sagemaker-columns": each(lambda id, p: recipes.capture(id, f"{p},0.8\n", "BASE64")),
        "debezium": SOURCES["Debezium"](PAIRS),
        "nested": SOURCES["Nested fields, keys and headers"](PAIRS),
        "scores": SOURCES["A score for each class"](PAIRS),
        "batches": SOURCES["Batches"](PAIRS),
        "shared": ([m for side in SOURCES["One topic for both"](PAIRS) for m in side],),
        "shared-untyped": ([m for side in each(plain) for m in side],),
        # The key is a Java long, whose first byte is that of a registry's frame.
        "header-id": each(lambda id, p: Message({"pred": p}, (7).to_bytes(8), {"trace": id})),
    }


KINDS = ["avro", "kserve", "seldon", "seldon-protobuf", "sagemaker", "debezium", "nested", "shared"]
MORE_KINDS = [
    *("plain", "kserve-structured", "sagemaker-columns", "scores", "batches", "shared-untyped"),
    "header-id",
]


@pytest.fixture(scope="module")
def written(broker, topics, tmp_path_factory, pytestconfig):
    """Each source's config, and the last scrape of one daemon that runs all their tasks."""
    folder, results = tmp_path_factory.mktemp("init"), {}
    with Registry() as registry:
        every = sources(registry)
        assert sorted(every) == sorted(KINDS + MORE_KINDS)
        for kind in every if pytestconfig.getoption("--campaign") else KINDS:
            sides = every[kind]
            names = [topics.create() for _ in sides]
            for name, messages in zip(names, sides, strict=True):
                publish(topics, name, messages)
            path, screen = folder / f"{kind}.yaml", io.StringIO()
            flags = ["--kafka", broker.address, "--registry", registry.url, "--task", kind]
            with contextlib.redirect_stdout(screen), contextlib.redirect_stderr(screen):
                code = main(["init", *names, *flags, "-o", str(path)])
            results[kind] = SimpleNamespace(code=code, screen=screen.getvalue(), path=path)
        configs = [read_yaml(each.path) for each in results.values() if each.path.exists()]
        tasks = {name: task for config in configs for name, task in config["tasks"].items()}
        daemon = Daemon(folder, tasks, kafka=configs[0]["kafka"])
        try:
            yield results, functools.cache(daemon.start().scrape)
        finally:
            daemon.kill()


@pytest.mark.parametrize(
    "kind", [*KINDS, *(pytest.param(kind, marks=pytest.mark.campaign) for kind in MORE_KINDS)]
)
def test_the_config_gives_the_right_matrix_unedited(kind, written):
    results, last_scrape = written
    assert results[kind].code == 0, results[kind].screen
    assert "zq" not in results[kind].path.read_text() + results[kind].screen

    def is_counted():
        expected = NAMED if kind == "nested" else MATRIX
        if last_scrape().matrix(task=kind) != expected:
            last_scrape.cache_clear()
        scrape = last_scrape()
        assert scrape.matrix(task=kind) == expected
        assert scrape.total("events_total", task=kind, outcome="invalid") == 0

    eventually(is_counted, 20)


@pytest.mark.parametrize(
    ("kind", "guesses"),
    [
        ("kserve", ["horizon"]),
        ("sagemaker", ["threshold", "horizon"]),
        ("nested", ["labels.aliases", "positive", "horizon"]),
    ],
)
def test_a_guess_is_on_the_screen_and_in_the_file(kind, guesses, written):
    result = written[0][kind]
    shown = [line.split()[1] for line in result.screen.splitlines() if "GUESS" in line]
    assert shown == [f"{place}:" for place in guesses]
    assert result.path.read_text().count("# GUESS: ") == len(guesses)


def test_a_secret_is_used_but_not_written(cli, broker, topics, monkeypatch, tmp_path):
    with Registry() as registry:
        names = [topics.create(), topics.create()]
        for name, messages in zip(names, avro(registry), strict=True):
            publish(topics, name, messages)
        result = cli("init", *names, "--kafka", broker.address)
        assert (result.code, "set kafka.schema_registry" in result.err) == (1, True)

        registry.login = "Bearer hunter2"
        base = {"kafka": {"schema_registry": {"url": registry.url, "token": "hunter2"}}}
        (tmp_path / "base.yaml").write_text(yaml.safe_dump(base))
        monkeypatch.setenv("RECALLWATCH_KAFKA__BOOTSTRAP_SERVERS", broker.address)
        result = cli("init", *names, "--base", "base.yaml")
        text, variable = (
            (tmp_path / "recallwatch.yaml").read_text(),
            "RECALLWATCH_KAFKA__SCHEMA_REGISTRY__TOKEN",
        )
        assert "hunter2" not in text + result.out
        assert variable in text
        assert variable in result.out

        assert cli("check", "--connect", "recallwatch.yaml").code == 1
        monkeypatch.setenv(variable, "hunter2")
        assert "in Avro: 100 valid" in cli("check", "--connect", "recallwatch.yaml").out
