"""Logging: readable on a terminal, JSON otherwise."""

import contextlib
import logging
from typing import TextIO

import structlog
from structlog.typing import FilteringBoundLogger, Processor

from monitor.config.daemon import LogConfig


def make_logger(config: LogConfig, stream: TextIO) -> FilteringBoundLogger:
    processors: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,  # Plain tracebacks: the fancy ones show locals.
    ]
    if config.format == "console" or (config.format == "auto" and stream.isatty()):
        processors.append(
            structlog.dev.ConsoleRenderer(
                colors=stream.isatty(),
                sort_keys=False,
                repr_native_str=True,  # Escapes control characters in users' text.
                exception_formatter=structlog.dev.plain_traceback,
            )
        )
    else:
        processors.append(structlog.processors.JSONRenderer())
    logger: FilteringBoundLogger = structlog.wrap_logger(
        _Lines(stream), processors, structlog.make_filtering_bound_logger(config.level)
    ).bind()
    return logger


class _Lines(structlog.WriteLogger):
    def msg(self, message: str) -> None:
        # The log may share a full disk with the state, and must not take the daemon down.
        with contextlib.suppress(OSError):
            super().msg(message)

    debug = info = warning = error = msg


def quiet_libraries() -> None:
    """They log each retry and each bad request, bytes and all. We report what matters of that."""
    for name in ("kafka", "aiohttp"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
