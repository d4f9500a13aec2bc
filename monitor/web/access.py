"""Who may read, and who may write."""

import base64
import hmac
import ipaddress
import socket
from fnmatch import fnmatchcase
from http import HTTPStatus
from urllib.parse import urlsplit

from aiohttp import web
from pydantic import SecretStr

from monitor.config.web import WebConfig
from monitor.web.writes import RefusalError

# Nobody can register a name under these.
_PRIVATE_HOSTS = ("*.localhost", "*.local", "*.internal", "*.svc")


def refusal_of(config: WebConfig, request: web.Request) -> RefusalError | None:
    """Why the request may not be served, if it may not."""
    judge = _judge_read if request.method in ("GET", "HEAD") else _judge_write
    return judge(config, request)


def _judge_read(config: WebConfig, request: web.Request) -> RefusalError | None:
    if _holds(request, config.read_token) or _holds(request, config.token):
        return None
    if config.is_open_to_read:
        return _judge_host(config, request)
    return RefusalError(
        HTTPStatus.UNAUTHORIZED,
        "give the config's web.read_token or web.token, as a bearer token or as the password",
        **{"WWW-Authenticate": 'Basic realm="recallwatch", charset="UTF-8"'},
    )


def _judge_write(config: WebConfig, request: web.Request) -> RefusalError | None:
    # Any web page can make its reader's browser post here, with a password that it remembers.
    if "Origin" in request.headers and not (config.token and _credential(request)[0] == "bearer"):
        return RefusalError(HTTPStatus.FORBIDDEN, "a web page may not use this route")
    if config.is_open_to_write:
        return _judge_host(config, request)
    if config.token is None:
        return RefusalError(HTTPStatus.FORBIDDEN, "set web.token to use this route")
    if _holds(request, config.token):
        return None
    if _holds(request, config.read_token):
        return RefusalError(HTTPStatus.FORBIDDEN, "web.read_token only reads; use web.token")
    return RefusalError(
        HTTPStatus.UNAUTHORIZED,
        "send the header Authorization: Bearer TOKEN, with the config's web.token",
        **{"WWW-Authenticate": "Bearer"},
    )


def _credential(request: web.Request) -> tuple[str, bytes]:
    """The scheme, and the bearer token or the password."""
    scheme, _, text = request.headers.get("Authorization", "").partition(" ")
    scheme, given = scheme.lower(), text.strip().encode(errors="surrogateescape")
    if scheme == "basic":
        try:
            return scheme, base64.b64decode(given).partition(b":")[2]
        except ValueError:
            pass
    return scheme, given if scheme == "bearer" else b""


def _holds(request: web.Request, token: SecretStr | None) -> bool:
    given = _credential(request)[1]
    if token is None or not given:
        return False
    return hmac.compare_digest(given, token.get_secret_value().strip().encode(errors="replace"))


def _judge_host(config: WebConfig, request: web.Request) -> RefusalError | None:
    """A web page could point its own name at this address, and then read what we answer."""
    if _is_ours(config, request.headers.get("Host", "localhost")):
        return None
    message = "this host name is not known as the daemon's; add it to web.allowed_hosts"
    return RefusalError(HTTPStatus.FORBIDDEN, message)


def _is_ours(config: WebConfig, authority: str) -> bool:
    try:
        host = urlsplit(f"//{authority}").hostname or ""
    except ValueError:
        return False
    own = (config.listen.host, socket.gethostname(), urlsplit(config.external_url or "").hostname)
    patterns = (*_PRIVATE_HOSTS, *config.allowed_hosts, *filter(None, own))
    if "." not in host or any(fnmatchcase(host.rstrip("."), name.lower()) for name in patterns):
        return True
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
