"""`recallwatch demo`."""

import argparse

from monitor.commands.arguments import Commands, explained
from monitor.config.values import Address, parse_duration
from monitor.errors import UserError


def add_to(commands: Commands) -> None:
    demo = commands.add_parser(
        "demo",
        help="watch a simulated fraud model fail and recover",
        description="Runs the daemon on a simulated fraud model whose recall collapses and then "
        "recovers, once a minute. Needs no broker, and leaves no files behind.",
    )
    demo.set_defaults(command=_demo)
    address = explained(Address.parse)
    demo.add_argument(
        "--kafka",
        metavar="ADDRESS",
        type=address,
        help="send the events through this broker, on two topics that last for the demo",
    )
    demo.add_argument(
        "--traffic-only",
        action="store_true",
        help="with --kafka: run no daemon, and send to recallwatch-demo.predictions and "
        "recallwatch-demo.labels, which are created and kept",
    )
    demo.add_argument(
        "--duration",
        type=explained(lambda text: parse_duration(f"{text}s" if text.isdecimal() else text)),
        help="stop after this long, such as 45s or 2m (default: at Ctrl-C)",
    )
    demo.add_argument(
        "--listen",
        metavar="ADDRESS",
        type=address,
        default="127.0.0.1:8742",
        help="where to serve the status page and the metrics (default: %(default)s)",
    )


def _demo(arguments: argparse.Namespace) -> None:
    from monitor.demo.run import run_demo, run_traffic

    if not arguments.traffic_only:
        run_demo(arguments.listen, arguments.kafka, arguments.duration)
    elif arguments.kafka:
        run_traffic(arguments.kafka, arguments.duration)
    else:
        raise UserError("--traffic-only needs a broker to send to; add --kafka ADDRESS")
