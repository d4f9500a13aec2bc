"""Tokens, host names and TLS, on the real server with no task open behind it."""

import base64
import contextlib
import http.client
import io
import socket
import ssl
from functools import partial
from types import SimpleNamespace

import pytest
import trustme
from pydantic import ValidationError

from monitor.config.daemon import Config, LogConfig
from monitor.config.web import WebConfig
from monitor.daemon.logs import make_logger
from monitor.daemon.status import Status
from monitor.web import server
from monitor.web.board import Board
from tests.services import eventually

READS = ["/", "/metrics", "/api/v1/tasks", "/anything"]
WRITES = ["/api/v1/tasks/absent/labels", "/api/v1/tasks/absent/baselines/reset"]
ADMITTED = 404  # To a write, for a task that is not there.
TOKENS = {"token": "wr1te", "read_token": "re:äd"}


class Site:
    def __init__(self, stack, **web):
        self.log = io.StringIO()
        self.board = Board(self.config(listen="127.0.0.1:0", **web))
        stack.enter_context(server.serve(self.board, make_logger(LogConfig(), self.log)))

    @staticmethod
    def config(**web):
        task = {"predictions": {"topic": "p"}, "labels": {"topic": "l"}}
        return Config.model_validate({"tasks": {"fraud": task}, "web": web})

    def ask(self, method, path, authority=None, **headers):
        connection = http.client.HTTPConnection(*self.board.address, timeout=30)
        if authority:
            context = ssl.create_default_context()
            authority.configure_trust(context)
            connection = http.client.HTTPSConnection(*self.board.address, context=context)
        with contextlib.closing(connection):
            connection.request(method, path, headers=headers)
            response = connection.getresponse()
            response.text = response.read().decode()
            return response

    def reads(self, **headers):
        return self.ask("GET", "/metrics", **headers).status

    def writes(self, **headers):
        (status,) = {self.ask("POST", path, **headers).status for path in WRITES}
        return status


@pytest.fixture
def new_site():
    with contextlib.ExitStack() as stack:
        yield lambda **web: Site(stack, **web)


def bearer(token):
    return {"Authorization": f"Bearer {token}".encode()}


def basic(password):
    return {"Authorization": b"Basic " + base64.b64encode(f"anyone:{password}".encode())}


@pytest.mark.parametrize("send", [bearer, basic])
def test_a_reader_reads_and_only_a_writer_writes(send, new_site):
    site = new_site(**TOKENS)
    rights = {
        token: (site.reads(**send(token)), site.writes(**send(token)))
        for token in ("wr1te", "re:äd", "wrông", "")
    }
    assert rights == {
        "wr1te": (200, ADMITTED),
        "re:äd": (200, 403),
        "wrông": (401, 401),
        "": (401, 401),
    }
    assert "wr1te" not in site.log.getvalue()


@pytest.mark.parametrize("header", ["", "Basic wr1te", "Basic é", "Digest wr1te", "wr1te"])
def test_without_a_token_every_read_asks_for_a_password(header, new_site):
    site = new_site(**TOKENS)
    for path in READS:
        response = site.ask("GET", path, Authorization=header)
        assert (response.status, response.headers["WWW-Authenticate"][:5]) == (401, "Basic")


@pytest.mark.parametrize(
    ("web", "rights"),
    [
        ({}, (200, ADMITTED)),
        ({"token": "t"}, (200, 401)),
        ({"read_token": "r"}, (401, 403)),
        ({"listen": ":1", "token": "t"}, (401, 401)),
        ({"listen": ":1", "read_token": "r"}, (401, 403)),
        ({"listen": ":1", "anonymous_read": True}, (200, 403)),
        ({"listen": ":1", "anonymous_read": True, "token": "t"}, (200, 401)),
    ],
)
def test_what_a_stranger_may_do(web, rights, new_site):
    site = new_site()
    site.board.config = site.config(**web)  # The socket stays on loopback.
    assert (site.reads(), site.writes()) == rights


def test_probes_are_open_and_give_reasons_only_to_readers(new_site):
    site = new_site(**TOKENS)
    assert site.ask("GET", "/-/healthy").status == 200
    stranger, reader = (site.ask("GET", "/-/ready", **h) for h in ({}, bearer("re:äd")))
    assert (stranger.status, stranger.text) == (503, "not ready\n")
    assert (reader.status, reader.text) == (503, "fraud: the state is being opened\n")


def test_a_probe_may_overlook_a_backlog_but_nothing_else(new_site):
    site = new_site()
    snapshot = SimpleNamespace(config=site.board.config.tasks["fraud"])
    for problem, lenient in [(None, 200), ("restoring its shards", 503)]:
        stale = partial(Status, snapshot, 0, 0.0, True, problem, None, [])
        site.board.watches = {"fraud": SimpleNamespace(status=stale)}
        answers = [site.ask("GET", f"/-/ready{query}").status for query in ("", "?stale=ok")]
        assert answers == [503, lenient]


def test_a_web_page_cannot_write_with_a_password_that_the_browser_remembers(new_site):
    site = new_site(**TOKENS)
    assert site.writes(Origin="https://example.com", **basic("wr1te")) == 403
    assert site.writes(Origin="https://example.com", **bearer("wr1te")) == ADMITTED


def test_a_name_that_a_web_page_could_own_is_refused(new_site):
    site = new_site(external_url="https://Watch.example.com/x/", allowed_hosts=["*.corp.example"])
    ours = ["localhost:1", "10.0.0.7:1", "[::1]:1", "recallwatch", "host.docker.internal"]
    for host in [*ours, "watch.example.com", "A.corp.example:443"]:
        assert (site.reads(Host=host), site.writes(Host=host)) == (200, ADMITTED), host
    for host in ["example.com", "localhost.example.com", "127.0.0.1.example.com", "com.", "[x"]:
        assert (site.reads(Host=host), site.writes(Host=host)) == (403, 403), host
    assert site.ask("GET", "/-/ready", Host="example.com").text == "not ready\n"
    assert new_site(**TOKENS).reads(Host="example.com", **bearer("re:äd")) == 200


@pytest.mark.parametrize(
    ("web", "message"),
    [
        ({"listen": "0.0.0.0:80"}, "others can reach 0.0.0.0:80; set read_token"),
        ({"token": "a", "read_token": "a"}, "so readers could write"),
        ({"read_token": "a", "anonymous_read": True}, "keep one of them"),
        ({"allowed_hosts": ["a.example:80"]}, "with no port"),
        ({"tls": {"cert_file": "absent", "key_file": "absent"}}, "No such file"),
        ({"tls": {"cert_file": __file__, "key_file": __file__}}, "a certificate and its own key"),
    ],
)
def test_an_unsafe_or_unusable_config_is_refused(web, message):
    with pytest.raises(ValidationError, match=message):
        WebConfig.model_validate(web)


@pytest.fixture
def tls(tmp_path):
    return {"cert_file": str(tmp_path / "tls.crt"), "key_file": str(tmp_path / "tls.key")}


def issue(tls):
    authority = trustme.CA()
    leaf = authority.issue_cert("127.0.0.1")
    leaf.cert_chain_pems[0].write_to_path(tls["cert_file"])
    leaf.private_key_pem.write_to_path(tls["key_file"])
    return authority


def test_a_renewed_certificate_serves_once_both_files_are_in(tls, tmp_path, new_site):
    first = issue(tls)
    site = new_site(tls=tls)
    assert site.reads(authority=first) == 200
    with pytest.raises(ConnectionError):
        site.reads()

    renewed = {key: f"{path}.new" for key, path in tls.items()}
    second = issue(renewed)
    (tmp_path / "tls.crt.new").replace(tls["cert_file"])
    assert [site.reads(authority=first) for _ in range(2)] == [200, 200]
    assert site.log.getvalue().count("certificate not loaded") == 1
    (tmp_path / "tls.key.new").replace(tls["key_file"])
    assert site.reads(authority=second) == 200


def test_unfinished_handshakes_count_towards_the_limit(tls, new_site, monkeypatch):
    monkeypatch.setattr(server, "MAX_CONNECTIONS", 2)
    authority = issue(tls)
    site = new_site(tls=tls)
    with contextlib.ExitStack() as stack:
        clients = [
            stack.enter_context(socket.create_connection(site.board.address, 5)) for _ in range(3)
        ]
        assert clients[-1].recv(1) == b""
    eventually(lambda: site.reads(authority=authority) == 200, 10)


def test_events_go_in_and_metrics_come_out_over_tls(tls, new_daemon):
    daemon = new_daemon({"fraud": {}}, web={"tls": tls, "token": "wr1te"}, log={"level": "debug"})
    daemon.tls = ssl.create_default_context()
    issue(tls).configure_trust(daemon.tls)
    events = [{"id": number, "prediction": 1} for number in range(20_000)]
    assert daemon.start().post("fraud", "predictions", events)[0] == 401
    assert daemon.post("fraud", "predictions", events, **bearer("wr1te"))[0] == 200
    assert daemon.scrape().total("events_total") == 20_000
    with socket.create_connection(daemon.address.split(":")):
        assert daemon.stop() == 0
    assert "wr1te" not in daemon.log_path.read_text()
