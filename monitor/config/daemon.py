"""The whole config: the tasks, and what they share."""

import re
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from monitor.config.cluster import ClusterConfig
from monitor.config.kafka import KafkaConfig
from monitor.config.notify import NotifyConfig
from monitor.config.section import FilePath, KeyedError, Section
from monitor.config.task import STREAMS, TaskConfig
from monitor.config.web import WebConfig


class LogConfig(Section):
    level: Literal["debug", "info", "warning", "error"] = "info"
    format: Literal["auto", "console", "json"] = "auto"


class Config(Section):
    tasks: dict[str, TaskConfig] = Field(min_length=1)
    kafka: KafkaConfig = KafkaConfig()
    cluster: ClusterConfig | None = None
    state_dir: FilePath = Path("state")
    web: WebConfig = WebConfig()
    notify: NotifyConfig = NotifyConfig()
    log: LogConfig = LogConfig()

    @model_validator(mode="after")
    def _check_tasks(self) -> Self:
        for name, task in self.tasks.items():
            # The name becomes a folder, part of a URL and part of a consumer group.
            if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}", name):
                raise KeyedError(
                    ("tasks", name), 'is not a task name; use letters, digits, ".", "_" and "-"'
                )
            over_http = [stream for stream in STREAMS if stream not in task.topics]
            if over_http and self.cluster:
                raise KeyedError(
                    ("tasks", name, over_http[0], "topic"),
                    "is needed, as a cluster reads only from Kafka; add it, or remove cluster",
                )
            if over_http and not self.web.listen.is_loopback and self.web.token is None:
                raise KeyedError(
                    ("web", "token"),
                    f"is needed, as task {name} takes events over HTTP on {self.web.listen}; "
                    "set token or token_file, or listen on 127.0.0.1",
                )
        return self
