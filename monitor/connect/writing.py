"""Writes a draft out as commented YAML, without the defaults and without any secret."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel, SecretStr

from monitor.config.load import ENV_PREFIX
from monitor.connect.draft import Draft
from monitor.connect.text import flow, printable

_ORDER = (
    "topic",
    "envelope",
    "where",
    "unless",
    "fields",
    "aliases",
    "id",
    "time",
    "model",
    "version",
)
_ON_ONE_LINE = ("where", "unless", "aliases", "scores")


def without_secrets(
    settings: Mapping[str, Any], section: BaseModel, keys: tuple[str, ...]
) -> tuple[dict[str, Any], list[str]]:
    """What may be written of a section, and the variable that must give each of the rest."""
    kept, variables = {}, []
    for key, value in settings.items():
        known = getattr(section, key)
        if isinstance(known, SecretStr):
            variables += [ENV_PREFIX + "__".join((*keys, key)).upper()] * (value is not None)
        elif isinstance(known, BaseModel) and isinstance(value, dict):
            kept[key], more = without_secrets(value, known, (*keys, key))
            variables += more
        else:
            kept[key] = value
    return kept, variables


def render(draft: Draft, task: str, kafka: Mapping[str, Any], variables: list[str]) -> str:
    lines = ["# Written by recallwatch init, from a sample of the events."]
    lines += ["# Check each GUESS: a wrong one gives plausible, wrong numbers."] * bool(
        draft.guesses
    )
    if kafka:
        lines += [f"# Set {variable} to its secret." for variable in variables]
        lines += ["kafka:", *_lines(kafka, 1, "kafka.", draft)]
    lines += ["tasks:", f"  {flow(task)}:", *_lines(draft.settings, 2, "", draft)]
    return "\n".join(lines) + "\n"


def _lines(settings: Mapping[str, Any], depth: int, parents: str, draft: Draft) -> Iterator[str]:
    indent = "  " * depth
    for key in sorted(settings, key=lambda key: (*_ORDER, key).index(key)):
        value, place = settings[key], parents + key
        if isinstance(value, dict) and key not in _ON_ONE_LINE:
            if inner := list(_lines(value, depth + 1, f"{place}.", draft)):
                yield from (f"{indent}{flow(key)}:", *inner)
            elif parents.startswith("kafka."):
                yield f"{indent}{flow(key)}: {{}}"
            continue
        doubt, comment = draft.guesses.get(place), draft.comments.get(place)
        if doubt:
            yield printable(f"{indent}# GUESS: {doubt}.")
        if doubt or value != key or not parents.endswith("fields."):
            note = printable(f"  # {comment}") if comment else ""
            yield f"{indent}{flow(key)}: {flow(value)}{note}"
