"""Bearer tokens: from an OAuth endpoint by client credentials, or signed for Amazon MSK."""

import functools
import threading
import time
from collections.abc import Callable
from http import HTTPStatus
from urllib.parse import quote, urlencode

from monitor.config.kafka import OAuthConfig
from monitor.sources.json_request import NoReplyError, basic_login, request_json

_RENEWED_AFTER = 0.75  # Of a token's life: before kafka-python logs in again, at 0.85.
_ASSUMED_LIFE_S = 60
_KEPT_IF_REFUSED_S = 60  # Providers ration tokens.


class TokenError(Exception):
    """No token can be had. The message says why, and holds no secret."""


class Tokens:
    """Calling it gives a token that has life left. Any thread may."""

    def __init__(
        self, issue: Callable[[], tuple[str, float]], now_s: Callable[[], float] = time.time
    ) -> None:
        """`issue` gives a new token, and its life in seconds."""
        self._issue, self._now_s = issue, now_s
        self._lock = threading.Lock()
        self._token, self._issued_at, self._renew_at = "", 0.0, 0.0

    def __call__(self) -> str:
        with self._lock:
            if (now_s := self._now_s()) >= self._renew_at:
                self._token, life_s = self._issue()
                self._issued_at, self._renew_at = now_s, now_s + _RENEWED_AFTER * life_s
            return self._token

    def forget(self) -> None:
        """After a refusal: the token may have been revoked, or issued with too few rights."""
        self._renew_at = min(self._renew_at, self._issued_at + _KEPT_IF_REFUSED_S)


@functools.cache
def oauth_tokens(config: OAuthConfig) -> Tokens:
    return Tokens(functools.partial(_ask_endpoint, config))


@functools.cache
def msk_tokens(region: str) -> Tokens:
    return Tokens(functools.partial(_sign_for_msk, region))


def _ask_endpoint(config: OAuthConfig) -> tuple[str, float]:
    """RFC 6749, section 4.4."""
    form = {"grant_type": "client_credentials", "scope": config.scope, "audience": config.audience}
    body = urlencode({key: value for key, value in form.items() if value}).encode()
    secret = config.client_secret.get_secret_value()
    login = basic_login(quote(config.client_id, safe=""), quote(secret, safe=""))
    endpoint = f"the token endpoint {config.token_url}"
    try:
        status, reply = request_json(config.token_url, config.tls, login, body)
    except NoReplyError as error:
        raise TokenError(f"{endpoint} cannot be reached: {error}") from None
    token, life_s = reply.get("access_token"), str(reply.get("expires_in"))
    if status != HTTPStatus.OK or not isinstance(token, str):
        answer = f"{status} {reply.get('error', 'and no token')!s:.40}"
        raise TokenError(f"{endpoint} answered {answer}; check the client, secret and scope")
    return token, int(life_s) if life_s.isdecimal() else _ASSUMED_LIFE_S


def _sign_for_msk(region: str) -> tuple[str, float]:
    try:
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
    except ImportError:
        raise TokenError("AWS_MSK_IAM needs an extra: pip install 'recallwatch[msk]'") from None
    try:
        token, _ = MSKAuthTokenProvider.generate_auth_token(region)
    except Exception as error:  # Each source of credentials fails in its own way.
        raise TokenError(
            f"no AWS credentials can be had ({type(error).__name__}); "
            "give the process a role, or set AWS_PROFILE or AWS_ACCESS_KEY_ID"
        ) from None
    # It claims 15 minutes, but dies with the role's credentials, and signing is cheap.
    return token, 0
