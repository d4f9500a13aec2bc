"""Stands in for a Confluent Schema Registry, as far as its own Python client needs one."""

import json
import uuid
from urllib.parse import parse_qs, unquote, urlsplit

from confluent_kafka.schema_registry import SchemaRegistryClient

from tests.services.web_service import WebService


class Registry(WebService):
    """Set `login` to the Authorization header to ask for, or `failure` to the answer to give."""

    def __init__(self, tls=None):
        super().__init__(tls)
        self.login = self.failure = None
        self._schemas, self._subjects = [], {}

    def client(self):
        return SchemaRegistryClient({"url": self.url})

    def register(self, subject, body):
        content = {key: body[key] for key in ("schema", "references") if body.get(key)}
        if body.get("schemaType", "AVRO") != "AVRO":  # Before version 8, Avro goes without saying.
            content["schemaType"] = body["schemaType"]
        guid = str(uuid.uuid5(uuid.NAMESPACE_OID, json.dumps(content)))
        if guid not in [schema["guid"] for schema in self._schemas]:
            self._schemas.append(content | {"guid": guid, "id": len(self._schemas) + 1})
        schema = next(schema for schema in self._schemas if schema["guid"] == guid)
        versions = self._subjects.setdefault(subject, [])
        if schema not in versions:
            versions.append(schema)
        return schema | {"subject": subject, "version": versions.index(schema) + 1}

    def answer(self, method, path, headers, body):
        if self.failure:
            return self.failure
        if self.login and headers["Authorization"] != self.login:
            return 401, {"error_code": 401, "message": "Unauthorized"}
        url = urlsplit(path)
        match method, *map(unquote, url.path.split("/")[1:]):
            case "POST", "subjects", subject, *_:
                return 200, self.register(subject, json.loads(body))
            case "GET", "schemas", ("ids" | "guids") as kind, wanted:
                found = [each for each in self._schemas if str(each[kind[:-1]]) == wanted]
            case "GET", "subjects", subject, "versions", version:
                found = self._subjects.get(subject, [])[int(version) - 1 :]
            case _:
                return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}
        if not found:
            return 404, {"error_code": 40403, "message": "Schema not found"}
        is_serialized = parse_qs(url.query).get("format") == ["serialized"]
        if found[0].get("schemaType") == "PROTOBUF" and not is_serialized:
            return 200, found[0] | {"schema": 'syntax = "proto3";'}
        return 200, found[0]
