"""On a broker with TLS, logins and ACLs. It takes a broker of its own, so is a campaign."""

from pathlib import Path

import pytest

from tests.services import eventually
from tests.services.secured import PASSWORD, allow
from tests.sources.kafka.test_security import cluster, files  # noqa: F401
from tests.support.examples import MATRIX, events_for

pytestmark = pytest.mark.campaign
SECRET = "RECALLWATCH_KAFKA__SASL__PASSWORD"


def test_read_on_the_topics_is_enough_and_each_failure_is_named(cli, cluster, files, monkeypatch):  # noqa: F811
    names = [cluster.topics.create(), cluster.topics.create()]
    for name, events in zip(names, events_for(MATRIX), strict=True):
        cluster.topics.send(name, events)
    Path("base.yaml").write_text("kafka: {sasl: {mechanism: SCRAM-SHA-512, username: watcher}}")

    def init():
        return cli("init", *names, "--base", "base.yaml", "--kafka", cluster.at["LOGIN"], "--force")

    monkeypatch.setenv(SECRET, PASSWORD)
    assert "certificate is not trusted" in init().err
    monkeypatch.setenv("RECALLWATCH_KAFKA__TLS__CA_PATH", files.ca)
    assert "is denied (TopicAuthorizationFailedError); grant Read" in init().err
    for name in names:
        allow(cluster.topics, "watcher", "READ", name)
    eventually(lambda: init().code == 0)
    assert "s3cret" not in Path("recallwatch.yaml").read_text()

    monkeypatch.delenv("RECALLWATCH_KAFKA__TLS__CA_PATH")
    assert "100% of labels join" in cli("check", "--connect", "recallwatch.yaml").out
    monkeypatch.setenv(SECRET, "wrong")
    result = cli("check", "--connect", "recallwatch.yaml")
    assert (result.code, "the login was refused" in result.err) == (1, True)
