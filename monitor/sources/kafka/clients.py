"""Builds kafka-python's clients with settings that neither change nor misread a cluster.

Each `open_` function takes further kafka-python settings, which override these. Its failures are
KafkaErrors or OSErrors, which `problems.explain_error` words.
"""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.sasl.oauth import AbstractTokenProvider
from kafka.net.selector import NetworkSelector

from monitor.config.kafka import KafkaConfig, SaslConfig
from monitor.config.section import KeyedError
from monitor.sources.kafka.problems import LoginError, is_refusal
from monitor.sources.kafka.slow_links import fit_fetches_to_link
from monitor.sources.kafka.sockets import read_in_place
from monitor.sources.kafka.tokens import TokenError, msk_tokens, oauth_tokens

_TIMEOUT_MS = 15_000
_SYMPTOMS = (errors.KafkaTimeoutError, errors.NodeNotReadyError, errors.Cancelled)


class _Connections(KafkaConnectionManager):  # type: ignore[misc]
    """Remembers why connections fail: kafka-python retries, and then reports only a timeout.

    This leans on its private parts. The security tests hold it to a real broker.
    """

    failure: BaseException | None = None

    def get_connection(self, node_id: Any, *arguments: Any, **options: Any) -> Any:
        if self.failure and is_refusal(self.failure) and not self.bootstrapped:
            raise self.failure
        connection = super().get_connection(node_id, *arguments, **options)
        if connection.initializing:
            connection.init_future.add_callback(lambda _: setattr(self, "failure", None))
            connection.close_future.add_errback(self._note)
        return connection

    async def _build_transport(self, *arguments: Any, **options: Any) -> Any:
        transport = await super()._build_transport(*arguments, **options)
        read_in_place(transport)
        return transport

    def _note(self, failure: BaseException) -> None:
        # The last attempt is cut short by the deadline, which says nothing of the earlier ones.
        if not isinstance(failure, (*_SYMPTOMS, errors.RequestTimedOutError)):
            self.failure = failure


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, sasl: SaslConfig) -> None:
        self.tokens = oauth_tokens(sasl.oauth) if sasl.oauth else msk_tokens(str(sasl.region))
        self._extensions = sasl.extensions

    def token(self) -> str:
        try:
            return self.tokens()
        except TokenError as error:
            raise LoginError(str(error)) from None

    def extensions(self) -> dict[str, str]:
        return self._extensions


@contextlib.contextmanager
def _security(config: KafkaConfig) -> Iterator[dict[str, Any]]:
    sasl, provider = config.sasl, None
    settings: dict[str, Any] = {"security_protocol": config.security_protocol}
    try:
        settings["ssl_context"] = config.tls.context() if config.tls else None
    except KeyedError as error:
        raise LoginError(f"kafka.tls.{error.keys[0]} {error}") from None
    if sasl and sasl.username and sasl.password:
        user = sasl.username
        if sasl.mechanism != "PLAIN":  # RFC 5802 asks for this, and kafka-python leaves it out.
            user = user.replace("=", "=3D").replace(",", "=2C")
        settings |= {
            "sasl_mechanism": sasl.mechanism,
            "sasl_plain_username": user,
            "sasl_plain_password": sasl.password.get_secret_value(),
        }
    elif sasl:  # MSK takes its signed tokens by OAUTHBEARER too.
        provider = _TokenProvider(sasl)
        provider.token()  # Now, or a slow endpoint would use up the time allowed for connecting.
        settings |= {"sasl_mechanism": "OAUTHBEARER", "sasl_oauth_token_provider": provider}
    try:
        yield settings
    except errors.SaslAuthenticationFailedError:
        if provider:
            provider.tokens.forget()
        raise


@contextlib.contextmanager
def _open(client_type: Any, config: KafkaConfig, settings: dict[str, Any]) -> Iterator[Any]:
    with _security(config) as security, contextlib.ExitStack() as cleanup:
        connections = None

        def network(**network_settings: Any) -> KafkaNetClient:
            nonlocal connections
            selector = NetworkSelector(**network_settings)
            connections = _Connections(selector, **network_settings)
            # kafka-python takes this setting, but does not pass it on.
            connections.cluster.config["allow_auto_create_topics"] = False
            # A constructor that fails to bootstrap would leave this one's thread running.
            client = KafkaNetClient(selector, connections)
            cleanup.callback(client.close)
            return client

        defaults = {
            "bootstrap_servers": [str(address) for address in config.bootstrap_servers],
            "client_id": "recallwatch",
            "request_timeout_ms": _TIMEOUT_MS,
            "bootstrap_timeout_ms": _TIMEOUT_MS // 3,
            "reconnect_backoff_max_ms": 1000,
            "kafka_client": network,
        }
        try:
            client = client_type(**defaults | security | settings)
            if client_type is KafkaConsumer:
                fit_fetches_to_link(client)
            elif client_type is KafkaProducer:
                # Its own thread closes its network, once what it has is sent or has expired.
                cleanup.pop_all()
                cleanup.callback(threading.Thread(target=client.close, daemon=True).start)
            yield client
        except _SYMPTOMS as symptom:
            if connections and isinstance(connections.failure, errors.KafkaError):
                raise connections.failure from symptom
            raise


def open_admin(
    config: KafkaConfig, **settings: Any
) -> contextlib.AbstractContextManager[KafkaAdminClient]:
    return _open(KafkaAdminClient, config, settings)


def open_producer(
    config: KafkaConfig, **settings: Any
) -> contextlib.AbstractContextManager[KafkaProducer]:
    return _open(KafkaProducer, config, {"linger_ms": 20, "max_block_ms": _TIMEOUT_MS} | settings)


def open_consumer(
    config: KafkaConfig, **settings: Any
) -> contextlib.AbstractContextManager[KafkaConsumer]:
    defaults = {
        "group_id": None,  # With a group, fetching stops whenever its coordinator is down.
        "enable_auto_commit": False,
        "auto_offset_reset": "none",
        "isolation_level": "read_committed",
        "metrics_enabled": False,
        "retry_backoff_ms": 20,  # Also the wait before it first asks where its partitions are.
        "max_partition_fetch_bytes": 2 << 20,
        "fetch_max_bytes": 8 << 20,
    }
    return _open(KafkaConsumer, config, defaults | settings)
