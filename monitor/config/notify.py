"""Where alerts are sent."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, field_validator

from monitor.config.section import Items, SecretSection, Section, WithToken, check_url

SecretUrl = Annotated[
    SecretStr, AfterValidator(lambda url: check_url(url.get_secret_value()) and url)
]


def host_of(url: SecretStr) -> str:
    """The part of a URL that is safe to show."""
    return urlsplit(url.get_secret_value()).netloc.rpartition("@")[2]


class AlertmanagerConfig(WithToken):
    urls: Annotated[Items[SecretUrl], Field(min_length=1)]

    @field_validator("urls")
    @classmethod
    def _check_distinct(cls, urls: tuple[SecretStr, ...]) -> tuple[SecretStr, ...]:
        if len(set(map(host_of, urls))) < len(urls):
            raise ValueError("lists one host and port twice; give each instance once")
        return urls


class SlackConfig(SecretSection):
    url: SecretUrl
    url_file: str | None = None


class WebhookConfig(SlackConfig, WithToken):
    pass


class NotifyConfig(Section):
    alertmanager: AlertmanagerConfig | None = None
    slack: SlackConfig | None = None
    webhook: WebhookConfig | None = None
