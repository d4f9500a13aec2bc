"""The `recallwatch` command."""

import argparse
import sys
from collections.abc import Sequence

from monitor import __version__
from monitor.commands import check, demo, init, report, run
from monitor.errors import UserError


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        arguments.command(arguments)
    except UserError as error:
        print(error, file=sys.stderr)
        return 1
    except MemoryError as error:
        print(f"{str(error) or 'out of memory'}. {arguments.memory_advice}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="recallwatch",
        description="Joins a classifier's predictions with late ground truth, exports sliding "
        "confusion matrices to Prometheus, and alerts when recall drops.",
        epilog="New here? Try: recallwatch demo",
    )
    parser.add_argument("--version", action="version", version=f"recallwatch {__version__}")
    parser.set_defaults(memory_advice="Try again with more memory")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (demo, init, check, run, report):
        module.add_to(commands)
    return parser
