"""Reaching the registry, and doing without it."""

import base64
import random
import sys

import pytest

import monitor.sources.registry
from monitor.config.kafka import RegistryConfig
from monitor.sources.registry.cache import SchemaCache
from monitor.sources.registry.client import RegistryError
from tests.services import free_port
from tests.services.registry import Registry
from tests.services.secured import PASSWORD, Certificates, TokenEndpoint
from tests.support.recipes import Message

SEVEN = b"\0\0\0\0\1\x0e"
LONG = {"schema": '"long"'}


def test_with_no_registry_a_framed_record_asks_for_one(new_reader):
    reason = "its value was written with a schema registry; set kafka.schema_registry"
    in_header = Message(b"\x0e", None, {"__value_schema_id": b"\1" + bytes(16)})
    assert new_reader(None)(SEVEN, b'{"id": 1}', in_header) == [reason, {"id": 1}, reason]


def test_each_login_over_tls(new_reader, tmp_path):
    files = Certificates(tmp_path)
    with Registry(files.server_context()) as registry, TokenEndpoint() as endpoint:
        registry.register("s", LONG)
        secure = {"url": registry.url, "tls": {"ca_path": files.ca}}
        endpoint.answer = lambda *_: (200, {"access_token": "issued"})
        client = {"token_url": endpoint.url, "client_id": "c", "client_secret": PASSWORD}
        basic = "Basic " + base64.b64encode(f"key:{PASSWORD}".encode()).decode()
        for registry.login, login in {
            basic: {"username": "key", "password": PASSWORD},
            "Bearer given": {"token": "given"},
            "Bearer issued": {"oauth": client},
        }.items():
            assert new_reader(secure | login)(SEVEN) == [7]
        with pytest.raises(RegistryError, match=r"refuses access \(401\)"):
            new_reader(secure)(SEVEN)
        with pytest.raises(RegistryError, match="its certificate is not trusted"):
            new_reader(registry.url)(SEVEN)
        with pytest.raises(RegistryError) as caught:
            new_reader(secure | {"token": "s3cret\nline"})(SEVEN)
        assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        ((403, {"error_code": 40301}), r"refuses access \(403\)"),
        ((429, {}), r"is failing \(429\)"),
        ((503, "busy"), r"is failing \(503\)"),
        ((404, {"error_code": 404}), "check kafka.schema_registry.url"),
        ((200, "a login page"), "check kafka.schema_registry.url"),
        ((307, "/elsewhere"), r"\(307\); check kafka.schema_registry.url"),
        ((200, {"schemaType": "PROTOBUF", "schema": "message A {}"}), "only as text"),
    ],
)
def test_a_registry_in_trouble_condemns_no_record(registry, read, answer, problem):
    registry.failure = answer
    with pytest.raises(RegistryError, match=problem):
        read(b"\0\0\0\0\1\0")
    assert {path.split("?")[0] for _, path in registry.requests} == {"/schemas/ids/1"}


def test_the_next_url_is_tried(registry, new_reader):
    registry.register("s", LONG)
    nobody = f"http://127.0.0.1:{free_port()}"
    assert new_reader([nobody, registry.url + "/"])(SEVEN) == [7]
    with pytest.raises(RegistryError, match=f"cannot reach the schema registry at {nobody}"):
        new_reader(nobody)(SEVEN)


def test_a_schema_that_makes_no_sense_costs_only_its_records(registry, read):
    registry.register("s", LONG)
    registry.register("s", {"schema": '{"type": "Missing"}'})
    reason, value = read(b"\0\0\0\0\2\0", SEVEN)
    assert reason.startswith("its value has schema 2, which is unusable")
    assert value == 7


def test_a_missing_extra_is_named(registry, read, monkeypatch):
    registry.register("s", LONG)
    monkeypatch.setitem(sys.modules, "fastavro", None)
    monkeypatch.delitem(sys.modules, "monitor.sources.registry.avro", raising=False)
    monkeypatch.delattr(monitor.sources.registry, "avro", raising=False)
    with pytest.raises(RegistryError, match=r"pip install 'recallwatch\[avro\]'"):
        read(SEVEN)


class Clock:
    now_s = 0.0

    def wait(self, seconds):
        self.now_s += seconds

    def schemas(self, registry, wait=None):
        return SchemaCache(RegistryConfig(url=registry.url), lambda: self.now_s, wait or self.wait)


def test_an_unknown_id_is_asked_for_again_only_now_and_then(registry):
    schemas = (clock := Clock()).schemas(registry)
    assert [schemas.get(1) for _ in range(100)] == [None] * 100
    assert len(registry.requests) == 2
    registry.register("s", LONG)
    clock.wait(10)
    assert schemas.get(1).text == '"long"'


def test_a_registry_that_lags_a_moment_loses_nothing(registry):
    assert Clock().schemas(registry, lambda _: registry.register("s", LONG)).get(1)


def test_noise_neither_floods_the_registry_nor_hides_a_real_schema(registry):
    registry.register("s", LONG)
    schemas, rng = (clock := Clock()).schemas(registry), random.Random(1)
    assert not any(schemas.get(rng.getrandbits(32)) for _ in range(10_000))
    assert len(registry.requests) < 100
    assert clock.now_s < 20
    assert schemas.get(1)
