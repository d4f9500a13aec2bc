"""How to reach the brokers and the schema registry, and how to log in to them."""

import ssl
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from monitor.config.section import (
    FilePath,
    HostPort,
    Items,
    KeyedError,
    SecretSection,
    Section,
    Text,
    Token,
    WithToken,
    check_url,
)
from monitor.config.values import Address


def _check_open_url(url: str) -> str:
    """Errors quote these URLs."""
    if "@" in urlsplit(check_url(url)).netloc:
        raise ValueError("must not hold a user or a password; they have keys of their own")
    return url


OpenUrl = Annotated[str, AfterValidator(_check_open_url)]


class TlsConfig(SecretSection):
    ca_path: FilePath | None = None
    cert_path: FilePath | None = None
    key_path: FilePath | None = None
    key_password: Token | None = None
    key_password_file: str | None = None
    verify_hostname: bool = True

    @model_validator(mode="after")
    def _check_files(self) -> Self:
        if self.key_path and not self.cert_path:
            raise KeyedError(("cert_path",), "is required beside key_path; add it")
        self.context()
        return self

    def context(self) -> ssl.SSLContext:
        """Reads the files anew, so that renewed certificates are taken up. Raises KeyedError."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = self.verify_hostname
        if self.ca_path:
            _load("ca_path", "a PEM certificate", context.load_verify_locations, self.ca_path)
        else:
            context.load_default_certs()
        if self.cert_path:
            # With no password at all, OpenSSL would ask for one on the terminal.
            password = self.key_password.get_secret_value() if self.key_password else ""
            _load(
                "key_path" if self.key_path and self.cert_path.exists() else "cert_path",
                "a PEM certificate and its key, with key_password if that is encrypted",
                context.load_cert_chain,
                self.cert_path,
                self.key_path,
                password,
            )
        return context


def _load(key: str, wanted: str, load: Callable[..., None], *arguments: Any) -> None:
    try:
        load(*arguments)
    except (ssl.SSLError, ValueError):
        raise KeyedError((key,), f"cannot be used; give {wanted}") from None
    except OSError as error:
        raise KeyedError((key,), f"cannot be read: {error.strerror}") from None


class OAuthConfig(SecretSection):
    token_url: OpenUrl
    client_id: Text
    client_secret: Token
    client_secret_file: str | None = None
    scope: Text | None = None
    audience: Text | None = None
    tls: TlsConfig | None = None


class WithLogin(SecretSection):
    username: Text | None = None
    password: Token | None = None
    password_file: str | None = None
    oauth: OAuthConfig | None = None


Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"]
_KEYS_NEEDED = {"OAUTHBEARER": ("oauth",), "AWS_MSK_IAM": ("region",)}


class SaslConfig(WithLogin):
    mechanism: Annotated[Mechanism, BeforeValidator(lambda name: str(name).upper())]
    extensions: dict[str, Text] = Field(default_factory=dict)
    region: Annotated[str, StringConstraints(pattern="^[a-z0-9-]+$")] | None = None

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        needed = _KEYS_NEEDED.get(self.mechanism, ("username", "password"))
        allowed = (*needed, "extensions") if self.mechanism == "OAUTHBEARER" else needed
        for key in ("username", "password", "oauth", "region", "extensions"):
            if key in needed and not getattr(self, key):
                raise KeyedError((key,), f"is required for {self.mechanism}; add it")
            if key not in allowed and getattr(self, key):
                raise KeyedError((key,), f"is not used by {self.mechanism}; remove it")
        return self


class RegistryConfig(WithLogin, WithToken):
    url: Annotated[Items[OpenUrl], Field(min_length=1)]
    tls: TlsConfig | None = None

    @model_validator(mode="before")
    @classmethod
    def _take_url_alone(cls, given: Any) -> Any:
        return {"url": given} if isinstance(given, str | list) else given

    @model_validator(mode="after")
    def _check_login(self) -> Self:
        if bool(self.username) != bool(self.password):
            raise KeyedError(("password" if self.username else "username",), "is required; add it")
        ways = [key for key in ("username", "token", "oauth") if getattr(self, key)]
        if len(ways) > 1:
            raise KeyedError((ways[1],), f"is set beside {ways[0]}; keep one of them")
        if self.tls and any(urlsplit(url).scheme != "https" for url in self.url):
            raise KeyedError(("url",), "must start with https://, as tls is set")
        return self


class KafkaConfig(Section):
    bootstrap_servers: Annotated[Items[HostPort], Field(min_length=1)] = (
        Address("localhost", 9092),
    )
    group_prefix: Text = "recallwatch"
    cluster_id: Text | None = None
    tls: TlsConfig | None = None
    sasl: SaslConfig | None = None
    schema_registry: RegistryConfig | None = None

    @model_validator(mode="before")
    @classmethod
    def _switch_tls(cls, given: Any) -> Any:
        """`tls` may be true or false. A login turns it on, so that none travels bare by mistake."""
        if not isinstance(given, dict):
            return given
        tls = given.get("tls", given.get("sasl") is not None)
        switches: dict[str, object] = {"true": {}, "none": {}, "false": None}
        if isinstance(tls, dict | TlsConfig):
            return given
        if str(tls).lower() not in switches:
            raise KeyedError(("tls",), "must be true, false, or keys such as ca_path")
        return given | {"tls": switches[str(tls).lower()]}

    @model_validator(mode="after")
    def _check_msk(self) -> Self:
        if self.sasl and self.sasl.mechanism == "AWS_MSK_IAM" and not self.tls:
            raise KeyedError(("tls",), "is needed by AWS_MSK_IAM; remove the key")
        return self

    @property
    def security_protocol(self) -> str:
        transport = "SSL" if self.tls else "PLAINTEXT"
        return f"SASL_{transport}" if self.sasl else transport
