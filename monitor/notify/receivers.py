"""The places that take messages, and one attempt to hand them some."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, Literal

import aiohttp
from pydantic import SecretStr
from yarl import URL

from monitor.config.notify import NotifyConfig, host_of
from monitor.notify.messages import Message, for_alertmanager, for_slack, for_webhook

REQUEST_TIMEOUT_S = 10.0
_ALERTS_PATH = "/api/v2/alerts"
_LONGEST_RETRY_AFTER_S = 3600
# These blame the message, so sending it again would only hold up those behind it.
_REFUSALS = (
    HTTPStatus.BAD_REQUEST,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    HTTPStatus.UNPROCESSABLE_ENTITY,
)


class DeliveryError(Exception):
    """Its text never holds the URL, which may be the secret."""

    def __init__(self, text: str, is_refusal: bool = False, retry_after_s: float = 0) -> None:
        super().__init__(text)
        self.is_refusal, self.retry_after_s = is_refusal, retry_after_s


@dataclass(frozen=True)
class Receiver:
    name: str
    kind: Literal["alertmanager", "slack", "webhook"]
    url: SecretStr
    token: SecretStr | None = None

    async def send(self, session: aiohttp.ClientSession, messages: Sequence[Message]) -> None:
        """Only Alertmanager takes more than one message at a time. Raises DeliveryError."""
        headers = {"Authorization": f"Bearer {self.token.get_secret_value()}"} if self.token else {}
        body: Any
        try:
            url = URL(self.url.get_secret_value())
            if self.kind == "alertmanager":
                url = url.with_path(url.path.rstrip("/").removesuffix(_ALERTS_PATH) + _ALERTS_PATH)
                body = [
                    for_alertmanager(message, round(time.time() * 1000)) for message in messages
                ]
            else:
                (message,) = messages
                body = for_slack(message) if self.kind == "slack" else for_webhook(message)
                headers["Idempotency-Key"] = f"{message.key}-{message.status}"
            async with session.post(
                url, json=body, headers=headers, allow_redirects=False
            ) as reply:
                status, retry_after = reply.status, reply.headers.get("Retry-After", "")
        except TimeoutError:
            raise DeliveryError(f"no answer in {REQUEST_TIMEOUT_S:g} seconds") from None
        except (aiohttp.ClientError, ValueError) as error:
            raise DeliveryError(
                f"cannot reach {host_of(self.url)}: {type(error).__name__}"
            ) from None
        if not HTTPStatus.OK <= status < HTTPStatus.MULTIPLE_CHOICES:
            wait_s = (
                min(float(retry_after), _LONGEST_RETRY_AFTER_S) if retry_after.isdecimal() else 0
            )
            raise DeliveryError(f"it answered {status}", status in _REFUSALS, wait_s)


def receivers_of(config: NotifyConfig) -> list[Receiver]:
    receivers = []
    if manager := config.alertmanager:
        receivers += [
            Receiver(f"alertmanager@{host_of(url)}", "alertmanager", url, manager.token)
            for url in manager.urls
        ]
    if config.slack:
        receivers.append(Receiver("slack", "slack", config.slack.url))
    if config.webhook:
        receivers.append(Receiver("webhook", "webhook", config.webhook.url, config.webhook.token))
    return receivers


def open_session() -> aiohttp.ClientSession:
    timeout = aiohttp.ClientTimeout(total=REQUEST_TIMEOUT_S)
    return aiohttp.ClientSession(timeout=timeout, trust_env=True)
