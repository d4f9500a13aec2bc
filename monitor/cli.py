"""The `recallwatch` command. Each subcommand imports what it needs, so that `--help` is quick."""

import argparse
import os
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from monitor import __version__
from monitor.config.values import Address, parse_duration
from monitor.errors import MORE_ROOM, UserError

Value = TypeVar("Value")

_STOP_WITHIN_S = 8
_OVERRIDES = (
    "Environment variables override the file: RECALLWATCH_WEB__LISTEN sets web.listen, "
    "and so on for every key."
)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        arguments.command(arguments)
    except UserError as error:
        print(error, file=sys.stderr)
        return 1
    except MemoryError:
        print(f"out of memory. {MORE_ROOM}", file=sys.stderr)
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
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    run = commands.add_parser(
        "run",
        help="run the daemon",
        description="Runs the daemon. SIGTERM or Ctrl-C stops it; SIGHUP reloads the config.",
        epilog=_OVERRIDES,
    )
    run.set_defaults(command=_run)
    check = commands.add_parser(
        "check",
        help="validate a config",
        description="Validates a config and says what it means. Exits with 1 if it has mistakes.",
        epilog=_OVERRIDES,
    )
    check.set_defaults(command=_check)
    check.add_argument(
        "--notify", action="store_true", help="also send a test alert to each receiver"
    )
    for command in (run, check):
        command.add_argument("config", metavar="CONFIG", type=Path, help="a YAML file")

    demo = commands.add_parser(
        "demo",
        help="watch a simulated fraud model fail and recover",
        description="Runs the daemon on a simulated fraud model whose recall collapses and then "
        "recovers, once a minute. Needs no broker, and leaves no files behind.",
    )
    demo.set_defaults(command=_demo)
    address = _argument(Address.parse)
    demo.add_argument(
        "--kafka",
        metavar="ADDRESS",
        type=address,
        help="send the events through this broker, on two topics that last for the demo",
    )
    demo.add_argument(
        "--duration",
        type=_argument(lambda text: parse_duration(text + "s" * text.isdecimal())),
        help="stop after this long, such as 45s or 2m (default: at Ctrl-C)",
    )
    demo.add_argument(
        "--listen",
        metavar="ADDRESS",
        type=address,
        default="127.0.0.1:8742",
        help="where to serve the metrics (default: %(default)s)",
    )
    return parser


def _argument(parse: Callable[[str], Value]) -> Callable[[str], Value]:
    def parse_or_explain(text: str) -> Value:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return parse_or_explain


def _run(arguments: argparse.Namespace) -> None:
    # Until the daemon can take them: nothing is unsaved yet, and the config is about to be read.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    from monitor.config.load import load_config

    config = load_config(arguments.config, os.environ)

    from monitor.daemon import Daemon
    from monitor.logs import make_logger, quiet_libraries

    quiet_libraries()
    daemon = Daemon(config, make_logger(config.log, sys.stderr))

    def stop(*_: object) -> None:
        if daemon.board.turned_at is None:
            os._exit(0)  # Opening state can take minutes, and is safe to abandon.
        signal.alarm(_STOP_WITHIN_S)  # Kills a loop that is stuck; its state is safe on disk.
        daemon.stop()

    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGINT, stop)
    signal.signal(
        signal.SIGHUP, lambda *_: daemon.reload(lambda: load_config(arguments.config, os.environ))
    )
    daemon.run()


def _check(arguments: argparse.Namespace) -> None:
    from monitor.config.load import load_config
    from monitor.config.summary import summarise

    config = load_config(arguments.config, os.environ)
    print(f"{arguments.config} is valid.", *summarise(config), sep="\n", flush=True)
    if arguments.notify:
        from monitor.notify.notifier import send_test_message

        results = dict(send_test_message(config))
        print(*(f"\n{name}: sent a test alert" for name in results if not results[name]), sep="")
        if not results:
            raise UserError(
                f"{arguments.config}: notify: has no receiver; add alertmanager, slack or webhook"
            )
        if failures := [f"{name}: {error}" for name, error in results.items() if error]:
            raise UserError("\n".join(failures))


def _demo(arguments: argparse.Namespace) -> None:
    from monitor.demo.run import run_demo

    run_demo(arguments.listen, arguments.kafka, arguments.duration)
