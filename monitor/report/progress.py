"""A progress bar on standard error, once a run has proved long."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

ShowProgress = Callable[[str, float], None]  # What is being done, and the share that is done.
_QUIET_S = 1.0


@contextlib.contextmanager
def progress_bar(now_s: Callable[[], float] = time.monotonic) -> Iterator[ShowProgress]:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task, started_s = bar.add_task("", total=1), now_s()

    def show(activity: str, done: float) -> None:
        if sys.stderr.isatty() and now_s() - started_s > _QUIET_S:
            bar.update(task, description=activity, completed=done)
            bar.start()

    try:
        yield show
    finally:
        bar.live.stop()
