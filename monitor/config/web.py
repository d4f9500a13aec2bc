"""Where the routes are served, and to whom."""

import re
import ssl
from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from monitor.config.section import (
    FilePath,
    HostPort,
    Items,
    KeyedError,
    Section,
    Token,
    WithToken,
    check_url,
)
from monitor.config.values import Address


def _check_host(host: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_.*-]+", host):
        raise ValueError(f'"{host}" is not a host name; write it like *.example.com, with no port')
    return host.lower()


class ServerTls(Section):
    cert_file: FilePath
    key_file: FilePath

    def load(self) -> ssl.SSLContext:
        """Reads the files as they are now. Raises ValueError."""
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            # With no password given, OpenSSL would wait for one at the terminal.
            context.load_cert_chain(self.cert_file, self.key_file, password="")
        except ssl.SSLError:
            raise ValueError(
                "cert_file and key_file must be a certificate and its own key, "
                "as PEM with no password"
            ) from None
        except OSError as error:
            raise ValueError(
                f"{self.cert_file} or {self.key_file} cannot be read: {error.strerror}"
            ) from None
        return context

    @model_validator(mode="after")
    def _check_files(self) -> Self:
        self.load()
        return self


class WebConfig(WithToken):
    listen: HostPort = Address("127.0.0.1", 8742)
    external_url: Annotated[str, AfterValidator(check_url)] | None = None
    read_token: Token | None = None
    read_token_file: str | None = None
    anonymous_read: bool = False
    allowed_hosts: Items[Annotated[str, AfterValidator(_check_host)]] = ()
    tls: ServerTls | None = None

    @property
    def scheme(self) -> str:
        return "https" if self.tls else "http"

    @property
    def is_open_to_read(self) -> bool:
        return self.anonymous_read or (self.listen.is_loopback and self.read_token is None)

    @property
    def is_open_to_write(self) -> bool:
        return self.listen.is_loopback and self.token is None and self.read_token is None

    @model_validator(mode="after")
    def _check_readers(self) -> Self:
        if self.read_token and self.anonymous_read:
            raise KeyedError(("anonymous_read",), "is set beside read_token; keep one of them")
        if self.read_token and self.read_token == self.token:
            raise KeyedError(("read_token",), "is the same as token, so readers could write")
        if not (self.is_open_to_read or self.read_token or self.token):
            raise KeyedError(
                ("read_token",),
                f"is needed, as others can reach {self.listen}; set read_token or "
                "read_token_file, or let anyone read with anonymous_read: true",
            )
        return self
