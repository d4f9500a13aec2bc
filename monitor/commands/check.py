"""`recallwatch check`."""

import argparse
import os

from monitor.commands import Commands, take_config
from monitor.errors import UserError


def add_to(commands: Commands) -> None:
    check = commands.add_parser(
        "check",
        help="validate a config",
        description="Validates a config and says what it means. Exits with 1 if it has mistakes.",
    )
    check.set_defaults(command=_check)
    check.add_argument(
        "--notify", action="store_true", help="also send a test alert to each receiver"
    )
    take_config(check)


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
