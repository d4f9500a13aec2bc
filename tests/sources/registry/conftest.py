import json

import numpy as np
import pytest

from monitor.config.kafka import RegistryConfig
from monitor.decode.payloads import UNDECODABLE
from monitor.sources.registry.transcoder import Transcoder
from tests.services.registry import Registry
from tests.support.recipes import fetched


class Reader:
    def __init__(self, registry, **options):
        self.transcoder = Transcoder(
            registry and RegistryConfig.model_validate(registry), **options
        )

    def __call__(self, *records):
        """Each record's JSON, or the reason that it has none."""
        data, rows, reasons = self.transcoder.to_json(fetched(records))
        self.keys = [data[start:stop].tobytes() for start, stop in rows[["key_start", "key_stop"]]]
        assert set(reasons) == set(np.flatnonzero(rows["start"] == UNDECODABLE))
        return [
            reasons.get(index) if start < 0 else json.loads(data[start:stop].tobytes())
            for index, (start, stop) in enumerate(rows[["start", "stop"]])
        ]


@pytest.fixture
def registry():
    with Registry() as running:
        yield running


@pytest.fixture
def new_reader():
    return Reader


@pytest.fixture
def read(registry):
    return Reader(registry.url)
