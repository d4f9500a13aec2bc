import contextlib
import os

import pytest

pytest.register_assert_rewrite("tests.services", "tests.support")

from tests.services import UnavailableError  # noqa: E402
from tests.services.alertmanager import Alertmanager  # noqa: E402
from tests.services.daemon import Daemon  # noqa: E402
from tests.services.kafka import Broker  # noqa: E402
from tests.services.prometheus import Prometheus, debian_program  # noqa: E402
from tests.services.receiver import Receiver  # noqa: E402
from tests.support.topics import Topics  # noqa: E402


@contextlib.contextmanager
def needed():
    try:
        yield
    except UnavailableError as error:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(error))


@pytest.fixture(scope="session")
def new_broker(tmp_path_factory):
    """Makes a broker, not yet started. It takes any timestamp, as brokers before 4.0 do."""

    def make(**options):
        settings = {"log.message.timestamp.after.max.ms": 2**63 - 1, "log.cleaner.backoff.ms": 200}
        with needed():
            return Broker(tmp_path_factory.mktemp("kafka"), **settings, **options)

    return make


@pytest.fixture(scope="session")
def broker(new_broker):
    with needed(), new_broker() as running:
        yield running


@pytest.fixture(scope="session")
def topics(broker):
    return Topics(broker)


@pytest.fixture
def new_daemon(tmp_path):
    """Makes a daemon, not yet started, that is killed after the test."""
    daemons = []

    def make(tasks, broker=None, **settings):
        daemons.append(Daemon(tmp_path / f"daemon-{len(daemons)}", tasks, broker, **settings))
        return daemons[-1]

    yield make
    for daemon in daemons:
        daemon.kill()


@pytest.fixture
def start_prometheus(tmp_path):
    with contextlib.ExitStack() as stack:

        def start(daemon):
            with needed():
                return stack.enter_context(Prometheus(tmp_path, daemon.address))

        yield start


@pytest.fixture(scope="session")
def promtool():
    with needed():
        return debian_program("prometheus", "promtool")


@pytest.fixture
def new_receiver():
    with contextlib.ExitStack() as stack:
        yield lambda: stack.enter_context(contextlib.closing(Receiver()))


@pytest.fixture
def start_alertmanager(tmp_path_factory):
    with contextlib.ExitStack() as stack:

        def start(receiver):
            with needed():
                manager = Alertmanager(tmp_path_factory.mktemp("alerts") / "manager", receiver.url)
            stack.callback(manager.stop)
            return manager.start()

        yield start
