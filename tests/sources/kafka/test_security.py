"""Every way of logging in, and of failing to, on one real broker."""

import base64
import json
import re
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml
from kafka import TopicPartition
from kafka.errors import KafkaError

from monitor.config.kafka import KafkaConfig
from monitor.config.load import load_config
from monitor.errors import UserError
from monitor.sources.kafka.clients import open_admin, open_consumer
from monitor.sources.kafka.problems import explain_error
from monitor.sources.kafka.tokens import Tokens, msk_tokens
from tests.conftest import needed
from tests.services import ROOT, eventually, free_port
from tests.services.secured import (
    PASSWORD,
    Certificates,
    TokenEndpoint,
    add_scram_user,
    allow,
    secured_settings,
)
from tests.support.examples import MATRIX
from tests.support.topics import Topics, topic_of

LOGIN = {"username": "watcher", "password": PASSWORD}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    files = Certificates(folder := tmp_path_factory.mktemp("certificates"))
    (folder / "password.txt").write_text(PASSWORD + "\n")
    files.folder = folder
    return files


@pytest.fixture(scope="module")
def cluster(new_broker, files):
    with TokenEndpoint(files.server_context()) as endpoint:
        key_set = files.folder / "keys.json"
        key_set.write_text(json.dumps(endpoint.key_set()))
        with needed(), new_broker(**secured_settings(files, key_set)) as broker:
            topics = Topics(broker)
            add_scram_user(topics, "watcher")
            add_scram_user(topics, "team=a,b")
            topics.send(topic := topics.create(), [b"hello"])
            for user in ("watcher", "team=a,b"):
                allow(topics, user, "READ", topic)
            at = {name: f"127.0.0.1:{port}" for name, (_, port) in broker.listeners.items()}
            at["PLAINTEXT"] = broker.address
            yield SimpleNamespace(at=at, topics=topics, topic=topic, endpoint=endpoint)


def first_value(config, topic):
    with open_consumer(config, auto_offset_reset="earliest", consumer_timeout_ms=30_000) as reader:
        reader.assign([TopicPartition(topic, 0)])
        return next(reader).value


def problem_with(bootstrap_timeout_ms, **settings):
    config = KafkaConfig.model_validate(settings)
    with (
        pytest.raises(KafkaError) as caught,
        open_admin(config, bootstrap_timeout_ms=bootstrap_timeout_ms),
    ):
        pass
    return explain_error(caught.value, config)


def oauth(cluster, files, **changes):
    client = {"token_url": cluster.endpoint.url, "client_id": "watcher", "scope": "kafka"}
    client |= {"client_secret": PASSWORD, "tls": {"ca_path": files.ca}}
    return {"mechanism": "OAUTHBEARER", "oauth": client | changes}


def test_each_recipe_in_the_manual_reads_a_record(cluster, files, monkeypatch):
    monkeypatch.chdir(files.folder)
    text = (ROOT / "docs/sources.md").read_text()
    for port, listener in {9093: "TLS", 9094: "MUTUAL", 9095: "LOGIN"}.items():
        text = text.replace(f"kafka:{port}", f'"{cluster.at[listener]}"')
    text = text.replace("https://login.example.com", cluster.endpoint.url)
    recipes = re.findall('```yaml\n(kafka:\n  bootstrap_servers: ."127.*?)```', text, re.S)
    assert len(recipes) == 4
    for recipe in recipes:
        (path := files.folder / "config.yaml").write_text(recipe + "tasks: {fraud: }")
        assert first_value(load_config(path, {}).kafka, cluster.topic) == b"hello", recipe


@pytest.mark.parametrize(
    ("listener", "sasl"),
    [
        ("LOGIN", {"mechanism": "plain"}),
        ("LOGIN", {"mechanism": "SCRAM-SHA-256"}),
        ("LOGIN", {"mechanism": "SCRAM-SHA-512", "username": "team=a,b"}),
        ("BARE", {"mechanism": "PLAIN"}),
    ],
)
def test_a_password_logs_in(cluster, files, listener, sasl):
    tls = listener == "LOGIN" and {"ca_path": files.ca}
    config = KafkaConfig(bootstrap_servers=cluster.at[listener], tls=tls, sasl=LOGIN | sasl)
    assert first_value(config, cluster.topic) == b"hello"


def test_an_encrypted_key_and_another_host_name_can_be_allowed(cluster, files):
    tls = {"ca_path": files.ca, "cert_path": files.cert, "key_path": files.locked_key}
    tls |= {"key_password": PASSWORD, "verify_hostname": False}
    address = cluster.at["MUTUAL"].replace("127.0.0.1", "localhost")
    assert first_value(KafkaConfig(bootstrap_servers=address, tls=tls), cluster.topic) == b"hello"


def test_each_failure_to_connect_is_named(cluster, files):
    tls, plain = {"ca_path": files.ca}, LOGIN | {"mechanism": "PLAIN"}
    scram, wrong = LOGIN | {"mechanism": "SCRAM-SHA-512"}, {"password": "not-s3cret"}
    at = cluster.at | {
        "BY_NAME": cluster.at["TLS"].replace("127.0.0.1", "localhost"),
        "NOBODY": f"127.0.0.1:{free_port()}",
    }
    refused, untrusted = "the login was refused", "the broker's certificate is not trusted"
    refusals = [
        ("LOGIN", tls, plain | wrong, refused),
        ("LOGIN", tls, scram | wrong, refused),
        ("LOGIN", tls, oauth(cluster, files, scope="other"), refused),
        ("LOGIN", tls, oauth(cluster, files, client_secret="not-s3cret"), "401 invalid_client"),
        ("LOGIN", tls, oauth(cluster, files, tls=None), "reached: its certificate is not trusted"),
        ("BARE", False, scram, "does not offer this mechanism"),
        ("TLS", tls, plain, "takes no SASL login"),
        ("TLS", True, None, untrusted),
        ("TLS", {"ca_path": files.other_ca}, None, untrusted),
        ("BY_NAME", tls, None, "certificate is for another host"),
    ]
    unanswered = [
        ("MUTUAL", tls, None, "kafka.tls.cert_path"),
        ("TLS", False, None, "kafka.tls"),
        ("PLAINTEXT", tls, None, "set kafka.tls to false"),
        ("BARE", False, None, "check that its listener is PLAINTEXT"),
        ("LOGIN", tls, None, "check that its listener is SSL"),
        ("NOBODY", False, None, "the connection was refused"),
    ]

    def check(listener, tls, sasl, expected, timeout_ms=1500):
        problem = problem_with(timeout_ms, bootstrap_servers=at[listener], tls=tls, sasl=sasl)
        assert expected in problem, (listener, expected, problem)
        assert "s3cret" not in problem

    for case in refusals:
        check(*case, timeout_ms=60_000)
    # These wait out the time allowed, in which a busy machine may not manage one attempt.
    with ThreadPoolExecutor(len(unanswered)) as pool:
        list(pool.map(lambda case: eventually(lambda: check(*case), 20), unanswered))


def test_missing_acls_are_named_and_only_a_topics_stops_the_count(cluster, files, new_daemon):
    topics = cluster.topics
    task = topics.task(1, 1)
    predictions, labels = topic_of(task, "predictions"), topic_of(task, "labels")
    allow(topics, "watcher", "READ", predictions)
    kafka = {"bootstrap_servers": cluster.at["LOGIN"], "tls": {"ca_path": files.ca}}
    kafka["sasl"] = oauth(cluster, files)
    asked_before = len(cluster.endpoint.requests)
    daemon = new_daemon({"fraud": task}, kafka=kafka, log={"level": "debug"}).start(wait=False)
    denied = f'access to topic "{labels}" is denied'
    eventually(lambda: denied in daemon.request("/-/ready")[1])

    # Now the empty topic's offsets can be seen, and only a fetch is refused.
    allow(topics, "watcher", "DESCRIBE", labels)
    eventually(lambda: daemon.scrape().select("consumer_lag_records", topic=labels) != [], 30)
    assert denied in daemon.request("/-/ready")[1]
    topics.score(task, MATRIX)
    eventually(lambda: len(daemon.logs("input unavailable")) == 1)
    assert daemon.logs("reading from Kafka") == []

    allow(topics, "watcher", "READ", labels)
    assert daemon.scrape_after(200).matrix() == MATRIX
    warning = "cannot commit offsets; counts are unaffected, but lag tools may be behind"
    (entry,) = eventually(lambda: daemon.logs(warning) or False)
    assert 'access to group "recallwatch.fraud" is denied' in entry["error"]
    daemon.wait_until_ready()
    assert len(cluster.endpoint.requests) == asked_before + 1
    assert not re.search("s3cret|eyJ", daemon.log_path.read_text())


def test_msk_signs_a_token_and_offers_it_to_the_broker(cluster, files, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIDFAKE")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "fake")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(files.folder / "none"))
    for name in ("AWS_PROFILE", "AWS_DEFAULT_PROFILE", "AWS_SESSION_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    url = urlsplit(base64.urlsafe_b64decode(msk_tokens("eu-west-1")() + "==").decode())
    query = parse_qs(url.query)
    assert query["Action"] == ["kafka-cluster:Connect"]
    assert re.fullmatch(r"AKIDFAKE/\d+/eu-west-1/kafka-cluster/.*", query["X-Amz-Credential"][0])
    # Apache Kafka takes the mechanism, and cannot check the token.
    assert "the login was refused" in problem_with(
        20_000,
        bootstrap_servers=cluster.at["LOGIN"],
        tls={"ca_path": files.ca},
        sasl={"mechanism": "AWS_MSK_IAM", "region": "eu-west-1"},
    )


def test_a_token_is_renewed_before_it_expires_and_a_minute_after_a_refusal():
    now_s = 0
    tokens = Tokens(lambda: (f"issued at {now_s}", 1000), lambda: now_s)
    seen = []
    for now_s in (0, 749, 750, 809, 810):
        seen.append(tokens())
        if now_s == 750:
            tokens.forget()
    assert seen == [f"issued at {at}" for at in (0, 0, 750, 750, 810)]


def test_a_login_turns_tls_on_unless_told_not_to():
    sasl = LOGIN | {"mechanism": "PLAIN"}
    assert KafkaConfig(sasl=sasl).security_protocol == "SASL_SSL"
    assert KafkaConfig(sasl=sasl, tls=None).security_protocol == "SASL_SSL"
    assert KafkaConfig(sasl=sasl, tls="false").security_protocol == "SASL_PLAINTEXT"
    assert KafkaConfig().security_protocol == "PLAINTEXT"


@pytest.mark.parametrize(
    ("kafka", "message"),
    [
        ("tls: perhaps", "tls: must be true, false, or keys such as ca_path"),
        ("tls: {ca_path: none.pem}", "tls.ca_path: cannot be read: No such file"),
        ("tls: {ca_path: password.txt}", "tls.ca_path: cannot be used; give a PEM certificate"),
        ("tls: {key_path: client.key}", "tls.cert_path: is required beside key_path"),
        ("tls: {cert_path: client.pem, key_path: locked.key}", "tls.key_path: cannot be used"),
        ("sasl: {mechanism: PLAIN, username: u}", "sasl.password: is required for PLAIN"),
        ("sasl: {mechanism: GSSAPI}", 'sasl.mechanism: "GSSAPI" is not known'),
        ("sasl: {mechanism: OAUTHBEARER, password: s3cret}", "sasl.password: is not used by"),
        ("tls: false, sasl: {mechanism: AWS_MSK_IAM, region: r}", "tls: is needed by AWS_MSK_IAM"),
        ("schema_registry: 'http://u:s3cret@r'", "schema_registry.url[0]: must not hold a user"),
        ("schema_registry: {url: 'http://r', username: u}", "schema_registry.password: is req"),
        ("schema_registry: {url: 'http://r', tls: {}}", "schema_registry.url: must start with"),
    ],
)
def test_a_mistake_is_explained(files, monkeypatch, kafka, message):
    monkeypatch.chdir(files.folder)
    settings = {"kafka": yaml.safe_load(f"{{{kafka}}}"), "tasks": {"fraud": None}}
    (path := files.folder / "config.yaml").write_text(yaml.safe_dump(settings))
    with pytest.raises(UserError, match=re.escape(f"config.yaml: kafka.{message}")) as caught:
        load_config(path, {})
    assert "s3cret" not in str(caught.value)
