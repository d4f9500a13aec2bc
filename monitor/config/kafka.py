"""How to reach the brokers."""

from typing import Annotated

from pydantic import Field

from monitor.config.section import HostPort, Items, Section, Text
from monitor.config.values import Address


class KafkaConfig(Section):
    bootstrap_servers: Annotated[Items[HostPort], Field(min_length=1)] = (
        Address("localhost", 9092),
    )
    group_prefix: Text = "recallwatch"
    cluster_id: Text | None = None
