"""The language that says where a message keeps a field. docs/sources.md describes it."""

import re
from typing import Literal, NamedTuple

OR = " | "
BODY = "$body."  # Leads into what an envelope wraps. Users never write it.
ANY_VALUE = "*"  # In a filter.
NOWHERE = "(none)"  # The path of a field that is not to be read.


class Match(NamedTuple):
    """`[name=predict]`: an array's first object whose field has that value."""

    field: str
    value: str


EACH = -1  # `[*]`: each element is an event.
Step = str | int | Match  # Dotted keys, an index or EACH, or a match.
Origin = Literal["payload", "key", "header", "body", "constant"]


class Path(NamedTuple):
    """The first step of a header is its name, and the only step of a constant is its value."""

    origin: Origin
    steps: tuple[Step, ...] = ()

    @property
    def parent(self) -> "Path":
        return Path(self.origin, self.steps[:-1])

    def then(self, *steps: Step) -> "Path":
        return Path(self.origin, (*self.steps, *steps))


_SUBSCRIPT = re.compile(r"\[(\*|[0-9]{1,6}|[^\[\]=]+=[^\[\]]+)\]")
_ORIGINS: dict[str, Origin] = {"$key": "key", "$body": "body"}
_HEADER = "$header."


def split_alternatives(expression: str) -> list[str]:
    """Those of `a | b`, of which the first that has a value counts."""
    return [text.strip() for text in expression.split(OR)]


def parse_paths(expression: str) -> tuple[Path, ...]:
    return tuple(map(_parse_path, split_alternatives(expression)))


def is_batched(expression: str) -> bool:
    return any(EACH in path.steps for path in parse_paths(expression))


def as_written(expression: str) -> str:
    """For messages, in the terms that a user knows."""
    plain = (re.sub(r"^\$body\.?", "", text) for text in split_alternatives(expression))
    return " or ".join(dict.fromkeys(plain))


def _parse_path(text: str) -> Path:
    if text.startswith("=") and text != "=":
        return Path("constant", (text[1:],))
    if text.startswith(_HEADER) and text != _HEADER:
        return Path("header", (text.removeprefix(_HEADER),))
    head = re.split(r"[.\[]", text)[0]
    if head.lower() in ("$header", "$headers"):
        raise ValueError(f'"{text}" names no header; write it like $header.ce_id')
    origin = _ORIGINS.get(head, "payload")
    rest = text.removeprefix(head) if head in _ORIGINS else text
    if origin == "payload" and not text.startswith("["):
        rest = f".{text}"
    steps: list[Step] = []
    for position, part in enumerate(_SUBSCRIPT.split(rest)):
        if position % 2:
            steps.append(_parse_subscript(part))
        elif part:
            before, *keys = part.split(".")
            if before or not all(keys) or re.search(r"\[(-[0-9]+)?\]", part):
                raise ValueError(f'"{text}" is not a field path; write it like txn.id')
            steps.append(part[1:])
    if steps.count(EACH) > 1:
        raise ValueError(f'"{text}" has [*] twice; a message holds one batch')
    return Path(origin, tuple(steps))


def _parse_subscript(text: str) -> Step:
    if "=" in text:
        return Match(*text.split("=", 1))
    return EACH if text == "*" else int(text)
