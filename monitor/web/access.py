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
from monitor.web.refusals import RefusalError

# Nobody can register a name under these.
_PRIVATE_HOSTS = ("*.localhost", "*.local", "*.internal", "*.svc")


def check_access(config: WebConfig, request: web.Request) -> None:
    """Raises RefusalError if the request may not be served."""
    (_check_read if request.method in ("GET", "HEAD") else _check_write)(config, request)


def _check_read(config: WebConfig, request: web.Request) -> None:
    if _holds(request, config.read_token) or _holds(request, config.token):
        return
    if not config.is_open_to_read:
        raise RefusalError(
            HTTPStatus.UNAUTHORIZED,
            "give the config's web.read_token or web.token, as a bearer token or as the password",
            {"WWW-Authenticate": 'Basic realm="recallwatch", charset="UTF-8"'},
        )
    _check_host(config, request)


def _check_write(config: WebConfig, request: web.Request) -> None:
    # Any web page can make its reader's browser post here, with a password that it remembers.
    if "Origin" in request.headers and not (config.token and _credential(request)[0] == "bearer"):
        raise RefusalError(HTTPStatus.FORBIDDEN, "a web page may not use this route")
    if config.is_open_to_write:
        _check_host(config, request)
    elif config.token is None:
        raise RefusalError(HTTPStatus.FORBIDDEN, "set web.token to use this route")
    elif not _holds(request, config.token):
        if _holds(request, config.read_token):
            raise RefusalError(HTTPStatus.FORBIDDEN, "web.read_token only reads; use web.token")
        raise RefusalError(
            HTTPStatus.UNAUTHORIZED,
            "send the header Authorization: Bearer TOKEN, with the config's web.token",
            {"WWW-Authenticate": "Bearer"},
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


def _check_host(config: WebConfig, request: web.Request) -> None:
    """A web page could point its own name at this address, and then read what we answer."""
    if not _is_ours(config, request.headers.get("Host", "localhost")):
        message = "this host name is not known as the daemon's; add it to web.allowed_hosts"
        raise RefusalError(HTTPStatus.FORBIDDEN, message)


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
