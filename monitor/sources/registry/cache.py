"""Remembers what the registry has said, and spares it the ids in stray records."""

import time
from collections.abc import Callable

from monitor.config.kafka import RegistryConfig
from monitor.sources.registry.client import Registry, Schema, SchemaId

_MISS_KEPT_S = 10.0
# An instance may not yet have heard of a schema that another has just registered.
_SECOND_ASK_S = 1.0
# Past this many recent misses, the topic holds noise.
_FEW_MISSES = 3
_NOISY_PAUSE_S = 0.2
_PLAUSIBLE_IDS = range(1, 1 << 24)


class SchemaCache:
    """For one thread."""

    def __init__(
        self,
        config: RegistryConfig,
        now_s: Callable[[], float] = time.monotonic,
        wait: Callable[[float], object] = time.sleep,
    ) -> None:
        self._registry, self._now_s, self._wait = Registry(config), now_s, wait
        self._known: dict[SchemaId, Schema] = {}
        self._missed_at: dict[SchemaId, float] = {}

    def get(self, schema_id: SchemaId) -> Schema | None:
        """None if the registry does not have it. Blocks, and raises RegistryError."""
        if schema_id not in self._known and (schema := self._ask(schema_id)):
            self._known[schema_id] = schema
        return self._known.get(schema_id)

    def _ask(self, schema_id: SchemaId) -> Schema | None:
        now_s, is_new = self._now_s(), schema_id not in self._missed_at
        self._missed_at = {k: at for k, at in self._missed_at.items() if now_s - at < _MISS_KEPT_S}
        is_noisy = len(self._missed_at) >= _FEW_MISSES
        is_noise = is_noisy and isinstance(schema_id, int) and schema_id not in _PLAUSIBLE_IDS
        if is_noise or schema_id in self._missed_at:
            return None
        schema = self._registry.schema(schema_id)
        if schema is None and is_noisy:
            self._wait(_NOISY_PAUSE_S)
        elif schema is None and is_new:
            self._wait(_SECOND_ASK_S)
            schema = self._registry.schema(schema_id)
        if schema is None:
            self._missed_at[schema_id] = self._now_s()
        return schema
