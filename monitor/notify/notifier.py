"""Runs a courier for each receiver, on a thread that nothing else waits for."""

import asyncio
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
from monitor.notify.receivers import DeliveryError, Receiver, open_session, receivers_of

_STOP_CHECK_S, _GRACE_S = 0.25, 4.0
_AFTER_FAULT_S = 60.0


def status_link(config: Config, address: Address) -> str:
    if address.host in ("0.0.0.0", "::"):
        address = address._replace(host=socket.gethostname())
    return config.web.external_url or f"{config.web.scheme}://{address}/"


class Notifier:
    def __init__(self, couriers: list[Courier], log: FilteringBoundLogger) -> None:
        self._log, self._stopping = log, threading.Event()
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._run(couriers)), name="notifier", daemon=True
        )
        self._thread.start()

    def stop(self) -> None:
        """A request that is under way gets a few seconds, so that it need not be repeated."""
        self._stopping.set()
        self._thread.join(_GRACE_S + 1)

    async def _run(self, couriers: list[Courier]) -> None:
        running = [asyncio.create_task(self._keep_delivering(courier)) for courier in couriers]
        while running and not self._stopping.is_set():
            await asyncio.sleep(_STOP_CHECK_S)
        if running:
            await asyncio.wait(running, timeout=_GRACE_S)  # The loop cancels the rest as it ends.

    async def _keep_delivering(self, courier: Courier) -> None:
        async with open_session() as session:
            next_at = 0.0
            while not self._stopping.is_set():
                if time.monotonic() >= next_at:
                    try:
                        wait_s = await courier.step(session)
                    except Exception as error:  # One receiver's trouble must not end the others.
                        self._log.error("the notifier failed", error=type(error).__name__)
                        courier.outcomes["failed"] += 1
                        wait_s = _AFTER_FAULT_S
                    next_at = time.monotonic() + wait_s
                await asyncio.sleep(min(_STOP_CHECK_S, next_at - time.monotonic()))


def send_test_message(config: Config) -> Iterator[tuple[str, str | None]]:
    """Fires a test alert at each receiver. Yields its name, and what went wrong if anything did."""
    summary = "This is a test from recallwatch check --notify. Nothing is wrong."
    notice = Notice(
        alert=AlertId("test"),
        severity="info",
        labels={},
        summary=summary,
        fired_ms=round(time.time() * 1000),
    )
    message = Message(
        next(iter(config.tasks)), notice, status_link(config, config.web.listen), lasts_ms=MINUTE_MS
    )

    async def send(receiver: Receiver) -> str | None:
        async with open_session() as session:
            try:
                await receiver.send(session, [message])
            except DeliveryError as error:
                return str(error)
        return None

    for receiver in receivers_of(config.notify):
        yield receiver.name, asyncio.run(send(receiver))
