"""The arguments, and the kinds of value, that several commands take."""

import argparse
import contextlib
import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from monitor.config.flags import FLAG_FOR, FLAGS

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
Value = TypeVar("Value")


def explained(parse: Callable[[str], Value]) -> Callable[[str], Value]:
    """Shows the parser's own ValueError, which argparse would replace."""

    def parse_or_explain(text: str) -> Value:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return parse_or_explain


def number(
    kind: Callable[[str], float], is_valid: Callable[[float], bool], wanted: str
) -> Callable[[str], float]:
    def parse(text: str) -> float:
        with contextlib.suppress(ValueError):
            if is_valid(value := kind(text)):
                return value
        raise argparse.ArgumentTypeError(f'"{text}" is not {wanted}')

    return parse


def take_config(command: argparse.ArgumentParser) -> None:
    command.add_argument("config", metavar="CONFIG", type=Path, help="a YAML file")
    command.epilog = (
        "Environment variables override the file: RECALLWATCH_WEB__LISTEN sets web.listen, "
        "and so on for every key."
    )


def take_seconds(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--seconds",
        metavar="N",
        type=number(float, lambda seconds: 0 < seconds < math.inf, "a number above 0"),
        default=20,
        help="about how long to sample a task's topics for (default: %(default)s)",
    )


def take_task_flags(group: argparse._ArgumentGroup, names: Iterable[str]) -> None:
    for name in names:
        place, metavar, meaning, is_list = FLAGS[name]
        options: dict[str, Any] = {"action": "extend", "type": _split} if is_list else {}
        group.add_argument(name, dest=place, metavar=metavar, help=meaning, **options)


def given_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """What the task flags say, by place."""
    return {key: v for key, v in vars(arguments).items() if key in FLAG_FOR and v is not None}


def _split(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]
