"""Runs the daemon on one thread, and the simulated model on another."""

import contextlib
import secrets
import signal
import sys
import tempfile
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from rich.console import Console
from rich.live import Live

from monitor.config.daemon import Config, LogConfig
from monitor.config.values import Address
from monitor.daemon import Daemon
from monitor.demo.screen import Screen
from monitor.demo.senders import Send, http_sender, kafka_sender
from monitor.demo.traffic import Traffic
from monitor.logs import make_logger, quiet_libraries

_TASK = "fraud"
_FRAME_S = 0.2


def _config(listen: Address, kafka: Address | None, state_dir: str) -> Config:
    task: dict[str, Any] = {
        "classes": ["genuine", "fraud"],
        "positive": "fraud",
        "horizon": "1m",
        "windows": ["10s", "1m", "5m"],
        "alerts": [{"metric": "recall", "below": 0.8, "window": "10s"}],
    }
    web = {"listen": str(listen), "token": secrets.token_urlsafe()}
    settings = {"tasks": {_TASK: task}, "state_dir": state_dir, "web": web}
    if kafka:
        settings["kafka"] = {"bootstrap_servers": [str(kafka)], "group_prefix": "recallwatch-demo"}
        prefix = f"recallwatch-demo-{secrets.token_hex(4)}"
        task |= {stream: {"topic": f"{prefix}.{stream}"} for stream in ("predictions", "labels")}
    return Config.model_validate(settings)


def run_demo(listen: Address, kafka: Address | None, duration_ms: int | None) -> None:
    quiet_libraries()
    console = Console(highlight=False)
    interrupted = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: interrupted.set())
    with contextlib.ExitStack() as stack:
        config = _config(listen, kafka, stack.enter_context(tempfile.TemporaryDirectory()))
        # On a terminal the screen shows the alert, and log lines would tear it.
        log = make_logger(LogConfig(level="error" if console.is_terminal else "info"), sys.stderr)
        daemon = Daemon(config, log)
        send = http_sender(daemon.board, _TASK)
        if kafka:
            send = stack.enter_context(kafka_sender(config.kafka, config.tasks[_TASK].topics))
        running = stack.enter_context(ThreadPoolExecutor(1)).submit(daemon.run)
        stack.callback(daemon.stop)
        with console.status("Starting. The first run compiles for about ten seconds."):
            while daemon.board.problems() and not running.done():
                if interrupted.wait(0.05):
                    return
        _play(daemon, running, send, console, interrupted, duration_ms)


def _play(
    daemon: Daemon,
    running: Future[None],
    send: Send,
    console: Console,
    interrupted: threading.Event,
    duration_ms: int | None,
) -> None:
    traffic, screen = Traffic(), Screen(f"http://{daemon.board.address}/metrics")
    elapsed_s, frame_at = 0.0, time.monotonic()
    with Live(console=console, auto_refresh=False) as live:
        while duration_ms is None or elapsed_s * 1000 < duration_ms:
            if running.done():
                running.result()
            if interrupted.wait(_FRAME_S):
                return
            # After Ctrl-Z the story goes on from where it was, with no flood of events.
            elapsed_s += min(1.0, time.monotonic() - frame_at)
            frame_at = time.monotonic()
            for stream, events in traffic.until(elapsed_s).items():
                if events:
                    send(stream, events)
            is_new_second = screen.update(daemon.board.statuses()[_TASK].snapshot, elapsed_s)
            if console.is_terminal:
                live.update(screen.panel(), refresh=True)
            elif is_new_second:
                print(screen.line(), flush=True)
