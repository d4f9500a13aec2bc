"""What every section of the config shares."""

import contextlib
import difflib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    SecretStr,
    model_validator,
)

from monitor.config.values import Address, class_key, parse_duration, parse_span

Item = TypeVar("Item")


class KeyedError(ValueError):
    """A mistake at `keys`, below the section whose validator found it."""

    def __init__(self, keys: tuple[str | int, ...], message: str) -> None:
        super().__init__(message)
        self.keys = keys


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if given is None:
            return {}
        if isinstance(given, dict):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in given:
                if key not in known:
                    close = difflib.get_close_matches(str(key).lower(), known, n=1)
                    hint = f"did you mean {close[0]}?" if close else f"use {', '.join(known)}"
                    raise KeyedError((str(key),), f"unknown key; {hint}")
        return given


class SecretSection(Section):
    """Its key `NAME_file` names a file that holds the value of `NAME`."""

    @model_validator(mode="before")
    @classmethod
    def _read_secret_files(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for key in cls.model_fields:
            if key.endswith("_file") and given.get(key) is not None:
                secret = key.removesuffix("_file")
                if given.get(secret) is not None:
                    raise KeyedError((key,), f"is set beside {secret}; keep one of them")
                given = given | {secret: _read_secret(key, Path(str(given[key])))}
        return given


def _read_secret(key: str, path: Path) -> str:
    try:
        secret = path.expanduser().read_text("utf-8-sig").strip()
    except (OSError, ValueError, RuntimeError) as error:
        reason = getattr(error, "strerror", "it is not text")
        raise KeyedError((key,), f"cannot be read: {reason}") from None
    if not secret:
        raise KeyedError((key,), "is empty; write the secret into it")
    return secret


def _as_list(value: object) -> object:
    """Lets one item, or a comma-separated environment variable, stand for a list."""
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


def check_url(url: str) -> str:
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    raise ValueError("is not a URL; write it like https://HOST/PATH")


def require_class(spelling: str | None, classes: Sequence[str], *keys: str | int) -> None:
    if spelling is not None and class_key(spelling) not in map(class_key, classes):
        known = ", ".join(classes)
        raise KeyedError(keys, f'"{spelling}" is not one of the classes; use one of {known}')


Items = Annotated[tuple[Item, ...], BeforeValidator(_as_list)]
Text = Annotated[str, Field(min_length=1)]
Token = Annotated[SecretStr, Field(min_length=1)]
DelayMs = Annotated[int, BeforeValidator(parse_duration)]
DurationMs = Annotated[int, BeforeValidator(parse_span)]
HostPort = Annotated[Address, PlainValidator(Address.parse)]
FilePath = Annotated[Path, AfterValidator(Path.expanduser)]


class WithToken(SecretSection):
    token: Token | None = None
    token_file: str | None = None
