"""The `kafka` section that `init` connects with, and then writes without its secrets."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, SecretStr

from monitor.config.kafka import KafkaConfig
from monitor.config.load import ENV_PREFIX, apply_environment, read_yaml, validate

_PREFIX = f"{ENV_PREFIX}KAFKA__"


class KafkaSettings(NamedTuple):
    config: KafkaConfig
    writable: dict[str, Any]
    secret_variables: list[str]  # They must give what is left out of `writable`.


def read_kafka_settings(
    base: Path | None, environ: Mapping[str, str], servers: str | None, registry: str | None
) -> KafkaSettings:
    """From the base config, then the environment, and then the flags."""
    whole = {"kafka": (read_yaml(base).get("kafka") if base else None) or {}}
    ours = {name: value for name, value in environ.items() if name.startswith(_PREFIX)}
    origins = apply_environment(whole, ours)
    for flag, key, value in (
        ("--kafka", "BOOTSTRAP_SERVERS", servers),
        ("--registry", "SCHEMA_REGISTRY__URL", registry),
    ):
        if value:
            origins |= dict.fromkeys(apply_environment(whole, {_PREFIX + key: value}), flag)
    config = validate(KafkaConfig, whole["kafka"], base or Path("init"), origins, ("kafka",))
    writable, variables = _without_secrets(whole["kafka"], config, _PREFIX)
    writable["bootstrap_servers"] = list(map(str, config.bootstrap_servers))
    return KafkaSettings(config, writable, variables)


def _without_secrets(
    settings: Mapping[str, Any], section: BaseModel, prefix: str
) -> tuple[dict[str, Any], list[str]]:
    kept, variables = {}, []
    for key, value in settings.items():
        known, variable = getattr(section, key), prefix + key.upper()
        if isinstance(known, BaseModel) and isinstance(value, dict):
            kept[key], more = _without_secrets(value, known, f"{variable}__")
            variables += more
        elif not isinstance(known, SecretStr):
            kept[key] = value
        elif value is not None:
            variables.append(variable)
    return kept, variables
