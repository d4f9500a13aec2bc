"""Runs each receiver's courier on a thread of its own, which nothing else waits for."""

import socket
import threading
import time
from collections.abc import Iterator

from structlog.typing import FilteringBoundLogger

from monitor.config.daemon import Config
from monitor.config.values import MINUTE_MS, Address
from monitor.core.alerts.notice import AlertId, Notice
from monitor.notify.courier import Courier
from monitor.notify.messages import Message
from monitor.notify.receivers import DeliveryError, receivers_of

GRACE_S = 4.0
_AFTER_FAULT_S = 60.0


def status_link(config: Config, address: Address) -> str:
    if address.host in ("0.0.0.0", "::"):
        address = address._replace(host=socket.gethostname())
    return config.web.external_url or f"{config.web.scheme}://{address}/"


class Notifier:
    def __init__(self, couriers: list[Courier], log: FilteringBoundLogger) -> None:
        self._log, self._stopping = log, threading.Event()
        self._threads = [
            threading.Thread(target=self._run, args=[courier], name="notifier", daemon=True)
            for courier in couriers
        ]
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        """A request that is under way gets a few seconds, so that it need not be repeated."""
        self._stopping.set()
        deadline = time.monotonic() + GRACE_S
        for thread in self._threads:
            thread.join(deadline - time.monotonic())

    def _run(self, courier: Courier) -> None:
        wait_s = 0.0
        while not self._stopping.wait(wait_s):
            try:
                wait_s = courier.step()
            except Exception as error:  # A receiver must never be left without its courier.
                self._log.error("the notifier failed", error=type(error).__name__)
                courier.outcomes["failed"] += 1
                wait_s = _AFTER_FAULT_S


def send_test_message(config: Config) -> Iterator[tuple[str, str | None]]:
    """Fires a test alert at each receiver. Yields its name, and what went wrong if anything did."""
    notice = Notice(
        alert=AlertId("test"),
        severity="info",
        labels={},
        summary="This is a test from recallwatch check --notify. Nothing is wrong.",
        fired_ms=round(time.time() * 1000),
    )
    task, link = next(iter(config.tasks)), status_link(config, config.web.listen)
    for receiver in receivers_of(config.notify):
        try:
            receiver.send([Message(task, notice, link, lasts_ms=MINUTE_MS)])
            yield receiver.name, None
        except DeliveryError as error:
            yield receiver.name, str(error)
