"""Writes values for a terminal or a config."""

import math
import re
from typing import Any

import yaml


class _TextDumper(yaml.SafeDumper):
    """The config's loader reads all but null as text, so little needs quotes."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012


_TextDumper.add_implicit_resolver("tag:yaml.org,2002:null", re.compile("^(~|null|<<|)$"), None)


def flow(value: object) -> str:
    """As YAML, on one line."""
    options: Any = {"default_flow_style": True, "width": math.inf, "sort_keys": False}
    return str(yaml.dump([value], Dumper=_TextDumper, **options)).strip()[1:-1]


def printable(text: str) -> str:
    """Events are not to move a terminal's cursor, or to end a comment."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def percent(share: float) -> str:
    """It never rounds to none or all."""
    if 0 < share < 0.001:
        return "under 0.1%"
    return f"{min(share, 0.999) if share < 1 else 1:.1%}".replace(".0%", "%")
