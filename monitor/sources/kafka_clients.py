"""Builds kafka-python's clients with settings that neither change nor misread a cluster."""

import contextlib
from collections.abc import Iterator
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.net.compat import KafkaNetClient

from monitor.config.kafka import KafkaConfig

_TIMEOUT_MS = 15_000


@contextlib.contextmanager
def _open(client_type: Any, config: KafkaConfig, **settings: Any) -> Iterator[Any]:
    with contextlib.ExitStack() as cleanup:

        def network(**network_settings: Any) -> KafkaNetClient:
            # A constructor that fails to bootstrap would leave this one's thread running.
            client = KafkaNetClient(**network_settings)
            cleanup.callback(client.close)
            return client

        yield client_type(
            bootstrap_servers=[str(address) for address in config.bootstrap_servers],
            client_id="recallwatch",
            request_timeout_ms=_TIMEOUT_MS,
            bootstrap_timeout_ms=_TIMEOUT_MS // 3,
            reconnect_backoff_max_ms=1000,
            kafka_client=network,
            **settings,
        )


def open_admin(config: KafkaConfig) -> contextlib.AbstractContextManager[KafkaAdminClient]:
    return _open(KafkaAdminClient, config)


def open_producer(config: KafkaConfig) -> contextlib.AbstractContextManager[KafkaProducer]:
    return _open(KafkaProducer, config, linger_ms=20, max_block_ms=_TIMEOUT_MS)


def open_consumer(config: KafkaConfig) -> contextlib.AbstractContextManager[KafkaConsumer]:
    return _open(
        KafkaConsumer,
        config,
        group_id=None,  # With a group, fetching stops whenever its coordinator is down.
        enable_auto_commit=False,
        auto_offset_reset="none",
        allow_auto_create_topics=False,
        isolation_level="read_committed",
        metrics_enabled=False,
        max_partition_fetch_bytes=1 << 20,
        fetch_max_bytes=4 << 20,
    )
