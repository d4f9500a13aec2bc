"""The places that take messages, and one attempt to hand them some."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, Literal
from urllib.parse import urlsplit

import aiohttp
from pydantic import SecretStr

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

    def send(self, messages: Sequence[Message]) -> None:
        """Blocks, and raises DeliveryError. Only Alertmanager takes several messages at once."""
        url = self.url.get_secret_value()
        headers = {"Authorization": f"Bearer {self.token.get_secret_value()}"} if self.token else {}
        body: Any
        if self.kind == "alertmanager":
            parts = urlsplit(url)
            path = parts.path.rstrip("/").removesuffix(_ALERTS_PATH) + _ALERTS_PATH
            url = parts._replace(path=path).geturl()
            body = [for_alertmanager(message, round(time.time() * 1000)) for message in messages]
        else:
            (message,) = messages
            body = for_slack(message) if self.kind == "slack" else for_webhook(message)
            headers["Idempotency-Key"] = f"{message.key}-{message.status}"
        try:
            asyncio.run(_post(url, body, headers))
        except TimeoutError:
            raise DeliveryError(f"no answer in {REQUEST_TIMEOUT_S:g} seconds") from None
        except (aiohttp.ClientError, ValueError) as error:
            reason = type(error).__name__
            raise DeliveryError(f"cannot reach {host_of(self.url)}: {reason}") from None


async def _post(url: str, body: Any, headers: dict[str, str]) -> None:
    timeout = aiohttp.ClientTimeout(REQUEST_TIMEOUT_S)
    async with (
        aiohttp.ClientSession(timeout=timeout, trust_env=True) as session,
        session.post(url, json=body, headers=headers, allow_redirects=False) as reply,
    ):
        if reply.status >= HTTPStatus.MULTIPLE_CHOICES:
            asked = reply.headers.get("Retry-After", "")
            wait_s = min(float(asked), _LONGEST_RETRY_AFTER_S) if asked.isdecimal() else 0
            raise DeliveryError(f"it answered {reply.status}", reply.status in _REFUSALS, wait_s)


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
