"""Runs the daemon on one thread and the simulated model on another, or the model alone."""

import contextlib
import secrets
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from rich.console import Console
from rich.live import Live

from monitor.config.daemon import Config, LogConfig
from monitor.config.kafka import KafkaConfig
from monitor.config.values import Address
from monitor.daemon.logs import make_logger, quiet_libraries
from monitor.daemon.loop import Daemon
from monitor.demo import task
from monitor.demo.screen import Screen
from monitor.demo.senders import Send, http_sender, kafka_sender
from monitor.demo.traffic import Traffic
from monitor.web.board import Board

_FRAME_S = 0.2


def run_demo(listen: Address, kafka: Address | None, duration_ms: int | None) -> None:
    quiet_libraries()
    console, interrupted = Console(highlight=False), _interruption()
    with contextlib.ExitStack() as stack:
        config = _config(listen, kafka, stack.enter_context(tempfile.TemporaryDirectory()))
        # On a terminal the screen shows the alert, and log lines would tear it.
        log = make_logger(LogConfig(level="error" if console.is_terminal else "info"), sys.stderr)
        daemon = Daemon(config, log)
        send = http_sender(daemon.board, task.NAME)
        if kafka:
            topics = config.tasks[task.NAME].topics
            send = stack.enter_context(kafka_sender(config.kafka, topics, keep_topics=False))
        running = stack.enter_context(ThreadPoolExecutor(1)).submit(daemon.run)
        running.add_done_callback(lambda _: interrupted.set())
        stack.callback(daemon.stop)
        with console.status("Starting. The first run compiles for about ten seconds."):
            while daemon.board.problems() and not interrupted.wait(0.05):
                pass
        if not interrupted.is_set():
            _show(daemon.board, console, _play(send, interrupted, duration_ms))
    running.result()


def run_traffic(kafka: Address, duration_ms: int | None) -> None:
    quiet_libraries()
    interrupted, topics = _interruption(), task.topics(task.TOPIC_PREFIX)
    config = KafkaConfig.model_validate({"bootstrap_servers": [str(kafka)]})
    with kafka_sender(config, topics, keep_topics=True) as send:
        print(f"Sending to {' and '.join(topics.values())} on {kafka}.", flush=True)
        for _ in _play(send, interrupted, duration_ms):
            pass


def _config(listen: Address, kafka: Address | None, state_dir: str) -> Config:
    web = {"listen": str(listen), "token": secrets.token_urlsafe(), "anonymous_read": True}
    settings: dict[str, Any] = {"state_dir": state_dir, "web": web}
    sources: dict[str, Any] = {}
    if kafka:
        settings["kafka"] = {"bootstrap_servers": [str(kafka)], "group_prefix": task.TOPIC_PREFIX}
        topics = task.topics(f"{task.TOPIC_PREFIX}-{secrets.token_hex(4)}")
        sources = {stream: {"topic": topic} for stream, topic in topics.items()}
    return Config.model_validate(settings | {"tasks": {task.NAME: task.SETTINGS | sources}})


def _interruption() -> threading.Event:
    interrupted = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: interrupted.set())
    return interrupted


def _play(send: Send, interrupted: threading.Event, duration_ms: int | None) -> Iterator[int]:
    """Sends the traffic a frame at a time, and yields as each second of it begins."""
    traffic, elapsed_s, frame_at, second = Traffic(), 0.0, time.monotonic(), -1
    while duration_ms is None or elapsed_s * 1000 < duration_ms:
        if interrupted.wait(_FRAME_S):
            return
        # After Ctrl-Z the story goes on from where it was, with no flood of events.
        elapsed_s += min(1.0, time.monotonic() - frame_at)
        frame_at = time.monotonic()
        for stream, events in traffic.until(elapsed_s).items():
            if events:
                send(stream, events)
        if int(elapsed_s) > second:
            yield (second := int(elapsed_s))


def _show(board: Board, console: Console, seconds: Iterator[int]) -> None:
    page_url = f"http://{board.address}/"
    screen = Screen(page_url)
    if not console.is_terminal:
        print(f"The status page is at {page_url}", flush=True)
    with Live(console=console, auto_refresh=False) as live:
        for second in seconds:
            screen.update(board.watches[task.NAME].snapshot, second)
            if console.is_terminal:
                live.update(screen.panel(), refresh=True)
            else:
                print(screen.line(), flush=True)
