"""One blocking request for JSON, as the schema registry and token endpoints take them."""

import base64
import http.client
import json
import ssl
import urllib.error
import urllib.request
from typing import Any

from monitor.config.kafka import TlsConfig
from monitor.config.section import KeyedError

_TIMEOUT_S = 5.0
_MAX_REPLY_BYTES = 16 << 20


class NoReplyError(Exception):
    """The message says why, and holds nothing that was sent."""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would take the credentials along to wherever it is sent."""

    def redirect_request(self, *_: Any) -> None:
        return None


def basic_login(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def request_json(
    url: str, tls: TlsConfig | None, authorization: str | None, form: bytes | None = None
) -> tuple[int, dict[str, Any]]:
    """The status, and the JSON object in the reply, which is empty if there is none."""
    headers = {"Accept": "application/json", "User-Agent": "recallwatch"}
    headers |= {"Authorization": authorization} if authorization else {}
    try:
        https = urllib.request.HTTPSHandler(context=tls.context() if tls else None)
        opener = urllib.request.build_opener(https, _NoRedirects)
        try:
            reply = opener.open(urllib.request.Request(url, form, headers), timeout=_TIMEOUT_S)
        except urllib.error.HTTPError as refusal:
            reply = refusal
        with reply:
            status, body = reply.status, reply.read(_MAX_REPLY_BYTES)
    except (OSError, http.client.HTTPException, ValueError) as error:
        raise NoReplyError(_reason(error)) from None
    try:
        content = json.loads(body)
    except ValueError:
        content = None
    return status, content if isinstance(content, dict) else {}


def _reason(error: Any) -> str:
    cause = error.reason if isinstance(error, urllib.error.URLError) else error
    if isinstance(cause, KeyedError):
        return f"tls.{cause.keys[0]} {cause}"
    if isinstance(cause, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({cause.verify_message}); check tls.ca_path"
    return str(cause.strerror or cause) if isinstance(cause, OSError) else type(cause).__name__
