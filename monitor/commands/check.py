"""`recallwatch check`."""

import argparse
import os
from typing import TYPE_CHECKING

from monitor.commands.arguments import Commands, number, take_config, take_seconds
from monitor.errors import UserError

if TYPE_CHECKING:
    from monitor.config.daemon import Config


def add_to(commands: Commands) -> None:
    check = commands.add_parser(
        "check",
        help="validate a config",
        description="Validates a config and says what it means. Exits with 1 if it has mistakes, "
        "or if --connect finds a problem.",
    )
    check.set_defaults(command=_check)
    check.add_argument(
        "--notify", action="store_true", help="also send a test alert to each receiver"
    )
    check.add_argument(
        "--connect",
        action="store_true",
        help="also sample the topics, and show how events parse and join; it changes nothing",
    )
    check.add_argument(
        "--min-joined",
        metavar="SHARE",
        type=number(float, lambda share: 0 <= share <= 1, "a share from 0 to 1, like 0.9"),
        default=0.5,
        help="with --connect, the share of labels that must join (default: %(default)s)",
    )
    take_seconds(check)
    take_config(check)


def _check(arguments: argparse.Namespace) -> None:
    from monitor.config.load import load_config
    from monitor.config.summary import summarise

    config = load_config(arguments.config, os.environ)
    print(f"{arguments.config} is valid.", *summarise(config), sep="\n", flush=True)
    if arguments.connect:
        _connect(config, arguments)
    if arguments.notify:
        _notify(config, arguments)


def _notify(config: "Config", arguments: argparse.Namespace) -> None:
    from monitor.notify.notifier import send_test_message

    errors = dict(send_test_message(config))
    if not errors:
        raise UserError(
            f"{arguments.config}: notify: has no receiver; add alertmanager, slack or webhook"
        )
    print("", *(f"{name}: sent a test alert" for name in errors if not errors[name]), sep="\n")
    if failures := [f"{name}: {error}" for name, error in errors.items() if error]:
        raise UserError("\n".join(failures))


def _connect(config: "Config", arguments: argparse.Namespace) -> None:
    from monitor.connect.findings import examine
    from monitor.daemon.logs import quiet_libraries

    quiet_libraries()
    failures = []
    for name in config.tasks:
        print(f"\ntask {name}, as sampled", flush=True)
        try:
            findings = examine(config, name, arguments.seconds, arguments.min_joined)
        except UserError as error:
            failures.append(f"task {name}: {error}")
            continue
        print(*findings.lines(), sep="\n", flush=True)
        if count := len(findings.problems):
            failures.append(f"task {name}: {count} problem{'s' if count > 1 else ''}; see above")
    if failures:
        raise UserError("\n".join(failures))
