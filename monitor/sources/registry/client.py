"""Fetches schemas from a Confluent-compatible registry."""

from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import quote
from uuid import UUID

from monitor.config.kafka import RegistryConfig
from monitor.sources.json_request import NoReplyError, basic_login, request_json
from monitor.sources.kafka.tokens import TokenError, oauth_tokens

SchemaId = int | UUID
# No such subject, version or schema. Any other 404 comes from something that is not a registry.
_NOT_FOUND_CODES = (40401, 40402, 40403)
_MAX_REFERENCES = 500


class RegistryError(Exception):
    """Records cannot be read for now, through no fault of theirs. The message says why."""


class _NotFoundError(Exception):
    pass


class Schema(NamedTuple):
    kind: str  # AVRO, PROTOBUF or JSON.
    text: str
    references: dict[str, str]  # Texts by name, each after those that it refers to.


class Registry:
    def __init__(self, config: RegistryConfig) -> None:
        self._config, self._urls = config, list(config.url)

    def schema(self, schema_id: SchemaId) -> Schema | None:
        """None if the registry does not know it, or a schema that it refers to."""
        path = f"schemas/{'guids' if isinstance(schema_id, UUID) else 'ids'}/{schema_id}"
        try:
            reply = self._get(path)
            kind, query = reply.get("schemaType") or "AVRO", "deleted=true"
            if kind == "PROTOBUF":  # As a descriptor, which needs no compiler.
                reply, query = self._get(f"{path}?format=serialized"), f"{query}&format=serialized"
            references: dict[str, str] = {}
            if kind != "JSON":
                self._follow(reply, query, references, set())
        except _NotFoundError:
            return None
        return Schema(kind, reply["schema"], references)

    def _follow(
        self, reply: dict[str, Any], query: str, texts: dict[str, str], seen: set[str]
    ) -> None:
        for reference in reply.get("references") or ():
            if reference["name"] not in seen and len(seen) < _MAX_REFERENCES:
                seen.add(reference["name"])
                subject = quote(reference["subject"], safe="")
                found = self._get(f"subjects/{subject}/versions/{reference['version']}?{query}")
                self._follow(found, query, texts, seen)
                texts[reference["name"]] = found["schema"]

    def _get(self, path: str) -> dict[str, Any]:
        for _ in range(len(self._urls) - 1):
            try:
                return self._get_from(self._urls[0], path)
            except RegistryError:
                self._urls.append(self._urls.pop(0))
        return self._get_from(self._urls[0], path)

    def _get_from(self, url: str, path: str) -> dict[str, Any]:
        registry = f"the schema registry at {url}"
        try:
            status, reply = request_json(
                f"{url.rstrip('/')}/{path}", self._config.tls, self._authorization()
            )
        except (NoReplyError, TokenError) as error:
            raise RegistryError(f"cannot reach {registry}: {error}") from None
        if status == HTTPStatus.OK and isinstance(reply.get("schema"), str):
            return reply
        if status == HTTPStatus.NOT_FOUND and reply.get("error_code") in _NOT_FOUND_CODES:
            raise _NotFoundError
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            if self._config.oauth:
                oauth_tokens(self._config.oauth).forget()
            raise RegistryError(
                f"{registry} refuses access ({status}); "
                "check the login in kafka.schema_registry, and that it may read the subjects"
            )
        if status == HTTPStatus.TOO_MANY_REQUESTS or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            raise RegistryError(f"{registry} is failing ({status})")
        raise RegistryError(
            f"{registry} gave no schema for /{path} ({status}); check kafka.schema_registry.url"
        )

    def _authorization(self) -> str | None:
        config = self._config
        if config.username and config.password:
            return basic_login(config.username, config.password.get_secret_value())
        if config.oauth:
            return f"Bearer {oauth_tokens(config.oauth)()}"
        return f"Bearer {config.token.get_secret_value()}" if config.token else None
