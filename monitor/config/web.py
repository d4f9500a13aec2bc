"""Where the routes are served, and to whom."""

from typing import Annotated

from pydantic import AfterValidator

from monitor.config.notify import WithToken, check_url
from monitor.config.section import HostPort
from monitor.config.values import Address


class WebConfig(WithToken):
    listen: HostPort = Address("127.0.0.1", 8742)
    external_url: Annotated[str, AfterValidator(check_url)] | None = None
