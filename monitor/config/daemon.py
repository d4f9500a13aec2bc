"""The whole config: the tasks, and what they share."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, SecretStr, model_validator

from monitor.config.section import HostPort, Items, KeyedError, Section, Text
from monitor.config.task import STREAMS, TaskConfig
from monitor.config.values import Address


class KafkaConfig(Section):
    bootstrap_servers: Annotated[Items[HostPort], Field(min_length=1)] = (
        Address("localhost", 9092),
    )
    group_prefix: Text = "recallwatch"
    cluster_id: Text | None = None


class WebConfig(Section):
    listen: HostPort = Address("127.0.0.1", 8742)
    token: Annotated[SecretStr, Field(min_length=1)] | None = None
    token_file: Path | None = None

    @model_validator(mode="before")
    @classmethod
    def _read_token_file(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.get("token_file") is None:
            return given
        if given.get("token") is not None:
            raise KeyedError(("token_file",), "is set beside token; keep one of them")
        try:
            token = Path(str(given["token_file"])).read_text().strip()
        except (OSError, UnicodeError) as error:
            reason = getattr(error, "strerror", "it is not text")
            raise KeyedError(("token_file",), f"cannot be read: {reason}") from None
        if not token:
            raise KeyedError(("token_file",), "is empty; write the token into it")
        return given | {"token": token}


class LogConfig(Section):
    level: Literal["debug", "info", "warning", "error"] = "info"
    format: Literal["auto", "console", "json"] = "auto"


class Config(Section):
    tasks: dict[str, TaskConfig] = Field(min_length=1)
    kafka: KafkaConfig = KafkaConfig()
    state_dir: Path = Path("state")
    web: WebConfig = WebConfig()
    log: LogConfig = LogConfig()

    @model_validator(mode="after")
    def _check_tasks(self) -> Self:
        for name, task in self.tasks.items():
            # The name becomes a folder, part of a URL and part of a consumer group.
            if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}", name):
                raise KeyedError(
                    ("tasks", name), 'is not a task name; use letters, digits, ".", "_" and "-"'
                )
            takes_http = len(task.topics) < len(STREAMS)
            if takes_http and not self.web.listen.is_loopback and self.web.token is None:
                raise KeyedError(
                    ("web", "token"),
                    f"is needed, as task {name} takes events over HTTP on {self.web.listen}; "
                    "set token or token_file, or listen on 127.0.0.1",
                )
        return self
