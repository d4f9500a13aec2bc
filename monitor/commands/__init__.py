"""The subcommands. Each imports what it needs only when it runs, so that `--help` is quick."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, TypeVar

if TYPE_CHECKING:
    from argparse import _SubParsersAction

Commands: TypeAlias = "_SubParsersAction[argparse.ArgumentParser]"
Value = TypeVar("Value")


def take_config(command: argparse.ArgumentParser) -> None:
    command.add_argument("config", metavar="CONFIG", type=Path, help="a YAML file")
    command.epilog = (
        "Environment variables override the file: RECALLWATCH_WEB__LISTEN sets web.listen, "
        "and so on for every key."
    )


def argument(parse: Callable[[str], Value]) -> Callable[[str], Value]:
    """Shows the parser's own ValueError, which argparse would replace."""

    def parse_or_explain(text: str) -> Value:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return parse_or_explain
