"""Writes a draft out as commented YAML, without the defaults."""

from collections.abc import Iterator, Mapping
from typing import Any

from monitor.config.text import as_yaml, printable
from monitor.connect.draft import Draft
from monitor.connect.kafka_settings import KafkaSettings

_ORDER = (
    *("topic", "envelope", "where", "unless", "fields", "aliases"),
    *("id", "time", "model", "version"),
)
_ON_ONE_LINE = ("where", "unless", "aliases", "scores")


def render(draft: Draft, kafka: KafkaSettings | None) -> str:
    lines = ["# Written by recallwatch init, from a sample of the events."]
    if draft.guesses:
        lines.append("# Check each GUESS: a wrong one gives plausible, wrong numbers.")
    if kafka:
        lines += [f"# Set {variable} to its secret." for variable in kafka.secret_variables]
        lines += ["kafka:", *_lines(kafka.writable, 1, "kafka.", draft)]
    lines += ["tasks:", f"  {as_yaml(draft.task)}:", *_lines(draft.values, 2, "", draft)]
    return "\n".join(lines) + "\n"


def _lines(settings: Mapping[str, Any], depth: int, parents: str, draft: Draft) -> Iterator[str]:
    indent = "  " * depth
    for key in sorted(settings, key=lambda key: (*_ORDER, key).index(key)):
        value, place = settings[key], parents + key
        if isinstance(value, dict) and key not in _ON_ONE_LINE:
            if inner := list(_lines(value, depth + 1, f"{place}.", draft)):
                yield from (f"{indent}{as_yaml(key)}:", *inner)
            elif parents.startswith("kafka."):
                yield f"{indent}{as_yaml(key)}: {{}}"
            continue
        doubt, comment = draft.guesses.get(place), draft.comments.get(place)
        if doubt:
            yield printable(f"{indent}# GUESS: {doubt}.")
        if doubt or value != key or not parents.endswith("fields."):
            note = printable(f"  # {comment}") if comment else ""
            yield f"{indent}{as_yaml(key)}: {as_yaml(value)}{note}"
