"""The small languages inside a config: durations, class names and addresses."""

import ipaddress
import re
from datetime import UTC, datetime
from decimal import Decimal
from typing import NamedTuple

SECOND_MS = 1000
MINUTE_MS = 60 * SECOND_MS
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS
LONGEST_DURATION_MS = 3650 * DAY_MS

_UNITS_MS = {"w": 7 * DAY_MS, "d": DAY_MS, "h": HOUR_MS, "m": MINUTE_MS, "s": SECOND_MS}
_DURATION = re.compile(r"(\d+[wdhms])+")
_NUMBER = re.compile(r"[+-]?(\d{1,40}\.?\d{0,40}|\.\d{1,40})(e[+-]?\d{1,3})?")
# How pandas, R, Python, databases and spreadsheets write "no value".
MISSING_WORDS = frozenset(["na", "n/a", "#n/a", "<na>", "nan", "nat", "none", "null", "\\n"])
_BOOLEANS = {"true": Decimal(1), "false": Decimal(0)}


def parse_duration(value: object) -> int:
    """Milliseconds in a duration such as `5m` or `1h30m`."""
    text = str(value).strip()
    if not _DURATION.fullmatch(text):
        raise ValueError(f'"{text}" is not a duration; write it like 5m, 1h or 7d')
    total_ms = sum(int(count) * _UNITS_MS[unit] for count, unit in re.findall(r"(\d+)(.)", text))
    if total_ms > LONGEST_DURATION_MS:
        raise ValueError(f'"{text}" is too long; the limit is 3650d')
    return total_ms


def parse_span(value: object) -> int:
    """A duration that is above zero."""
    if not (span_ms := parse_duration(value)):
        raise ValueError("must be longer than 0s")
    return span_ms


def format_duration(duration_ms: int) -> str:
    unit = next((unit for unit in "dhm" if duration_ms % _UNITS_MS[unit] == 0), "s")
    return f"{duration_ms // _UNITS_MS[unit]}{unit}"


def format_rough_duration(duration_ms: int) -> str:
    unit = next((unit for unit in "dhm" if duration_ms >= 2 * _UNITS_MS[unit]), "s")
    return f"{round(duration_ms / _UNITS_MS[unit])}{unit}"


def format_time(time_ms: int | None, precision: str = "milliseconds") -> str | None:
    if time_ms is None:
        return None
    moment = datetime.fromtimestamp(time_ms / 1000, UTC)
    return moment.isoformat(timespec=precision).replace("+00:00", "Z")


def class_key(text: str) -> str | Decimal:
    """What two spellings of one class share: `1`, `1.0` and ` True ` have one key."""
    folded = text.strip().casefold()
    if _NUMBER.fullmatch(folded):
        return Decimal(folded)
    return _BOOLEANS.get(folded, folded)


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, value: object) -> "Address":
        host, colon, port = str(value).strip().rpartition(":")
        if not (colon and port.isdecimal() and int(port) <= 65535) or "/" in host:
            raise ValueError(f'"{value}" is not an address; write it as HOST:PORT')
        return cls(host.strip("[]") or "0.0.0.0", int(port))

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
