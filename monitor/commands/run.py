"""`recallwatch run`."""

import argparse
import os
import signal
import sys

from monitor.commands.arguments import Commands, take_config

_STOP_WITHIN_S = 8
_MORE_ROOM = "Nothing is lost; restart with more memory, or with ids_on_disk: true and enough disk"


def add_to(commands: Commands) -> None:
    run = commands.add_parser(
        "run",
        help="run the daemon",
        description="Runs the daemon. SIGTERM or Ctrl-C stops it; SIGHUP reloads the config.",
    )
    run.set_defaults(command=_run, memory_advice=_MORE_ROOM)
    take_config(run)


def _run(arguments: argparse.Namespace) -> None:
    # Until the daemon can take them: nothing is unsaved yet, and the config is about to be read.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    from monitor.config.load import load_config

    config = load_config(arguments.config, os.environ)

    from monitor.daemon.allocator import tune_allocator
    from monitor.daemon.logs import make_logger, quiet_libraries
    from monitor.daemon.loop import Daemon

    quiet_libraries()
    tune_allocator()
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
