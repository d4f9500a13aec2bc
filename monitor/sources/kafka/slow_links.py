"""Fits a consumer's fetches to its link, through kafka-python's private parts.

A response that takes longer than the request's timeout is thrown away and asked for again, so on a
slow link fetches of a fixed size would never get through.
"""

import time
from typing import Any

from kafka import KafkaConsumer

_FEWEST_BYTES = 1 << 16  # A broker sends one whole batch in any case.
_QUICK_SHARE_OF_TIMEOUT = 0.1


def fit_fetches_to_link(consumer: KafkaConsumer) -> None:
    """After a failure they start small, and double for as long as they come quickly."""
    fetcher, config = consumer._fetcher, consumer._fetcher.config
    on_response, on_error = fetcher._handle_fetch_response, fetcher._handle_fetch_error
    most_bytes = config["fetch_max_bytes"]
    quick_s = _QUICK_SHARE_OF_TIMEOUT * consumer.config["request_timeout_ms"] / 1000

    def grow(node: int, offsets: Any, sent_at: float, response: Any) -> None:
        if time.monotonic() - sent_at < quick_s:
            config["fetch_max_bytes"] = min(most_bytes, 2 * config["fetch_max_bytes"])
        on_response(node, offsets, sent_at, response)

    def shrink(node: int, error: Exception) -> None:
        config["fetch_max_bytes"] = min(most_bytes, _FEWEST_BYTES)
        on_error(node, error)

    fetcher._handle_fetch_response, fetcher._handle_fetch_error = grow, shrink
