"""The two ways in which the demo's events reach the daemon."""

import contextlib
import urllib.request
from collections.abc import Callable, Iterator, Mapping

from kafka import errors as kafka_errors

from monitor.config.kafka import KafkaConfig
from monitor.config.task import Stream
from monitor.errors import UserError
from monitor.sources.kafka.clients import open_admin, open_producer
from monitor.web.board import Board

Send = Callable[[Stream, list[bytes]], None]


def http_sender(board: Board, task: str) -> Send:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert board.config.web.token
    headers = {"Authorization": f"Bearer {board.config.web.token.get_secret_value()}"}

    def send(stream: Stream, events: list[bytes]) -> None:
        url = f"http://{board.address}/api/v1/tasks/{task}/{stream}"
        opener.open(urllib.request.Request(url, b"\n".join(events), headers)).close()

    return send


@contextlib.contextmanager
def kafka_sender(
    config: KafkaConfig, topics: Mapping[Stream, str], *, keep_topics: bool
) -> Iterator[Send]:
    """Creates the topics that are missing."""
    try:
        with open_admin(config) as admin, open_producer(config) as producer:
            if missing := set(topics.values()) - set(admin.list_topics()):
                admin.create_topics({name: {"num_partitions": 3} for name in missing})

            def send(stream: Stream, events: list[bytes]) -> None:
                for event in events:
                    producer.send(topics[stream], event)

            try:
                admin.wait_for_topics(list(topics.values()))
                yield send
            finally:
                producer.close(timeout=1)
                if not keep_topics:
                    admin.delete_topics(list(topics.values()))
    except kafka_errors.KafkaError as error:
        raise UserError(
            f"cannot use Kafka at {config.bootstrap_servers[0]}: {type(error).__name__}; "
            "check the address, or start a broker with `make kafka`"
        ) from None
