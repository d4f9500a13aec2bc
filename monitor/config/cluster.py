"""Replicas that share the work."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from monitor.config.section import DurationMs, Section
from monitor.config.values import SECOND_MS


def _check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,49}", name):
        raise ValueError(
            f'"{name}" is not a cluster name; use up to 50 letters, digits, "_" and "-"'
        )
    return name


class ClusterConfig(Section):
    name: Annotated[str, AfterValidator(_check_name)]
    shards: int = Field(12, ge=1, le=240)
    replication_factor: int | None = Field(None, ge=1)
    failover_after_ms: DurationMs = Field(10 * SECOND_MS, alias="failover_after")
