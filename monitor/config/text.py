"""Writes users' values for a terminal or a config file."""

import math
import re
from collections.abc import Iterable
from typing import Any

import yaml

_MOST_LISTED = 8


class _TextDumper(yaml.SafeDumper):
    """The config's loader reads all but null as text, so little needs quotes."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012


_TextDumper.add_implicit_resolver("tag:yaml.org,2002:null", re.compile("^(~|null|<<|)$"), None)


def as_yaml(value: object) -> str:
    """On one line."""
    options: Any = {"default_flow_style": True, "width": math.inf, "sort_keys": False}
    return str(yaml.dump([value], Dumper=_TextDumper, **options)).strip()[1:-1]


def printable(text: str) -> str:
    """Events are not to move a terminal's cursor, or to end a comment."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def list_some(names: Iterable[str]) -> str:
    names = list(names)
    listed, more = ", ".join(names[:_MOST_LISTED]), len(names) - _MOST_LISTED
    return f"{listed} and {more:,} more" if more > 0 else listed
