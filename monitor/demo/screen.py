"""Draws what the daemon sees: the champion's matrix, the ratios and the alerts."""

import math
from collections import deque

import numpy as np
from rich import box
from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from monitor.config.alerts import Metric
from monitor.core.counts import group_key, split_group
from monitor.core.scores import Matrices
from monitor.core.snapshot import Snapshot
from monitor.demo.task import FLOOR_WINDOW, FRAUD
from monitor.demo.traffic import ATTACKED, CHALLENGER, CHAMPION, CHANNELS, MODEL, is_broken

_METRICS: tuple[Metric, ...] = ("precision", "recall", "specificity", "accuracy")
_BLOCKS = " ▁▂▃▄▅▆▇█"
_TREND_SECONDS = 56
_BAR_WIDTH = 20


class Screen:
    def __init__(self, page_url: str) -> None:
        self._page_url = page_url
        self._trend: deque[tuple[float, bool]] = deque(maxlen=_TREND_SECONDS)
        self._second = -1

    def update(self, snapshot: Snapshot, elapsed_s: float) -> bool:
        """Returns whether a new second has begun."""
        view = self._view = snapshot.windows[FLOOR_WINDOW]
        # By version and channel. The empty channel is the version as a whole.
        self._groups = {(s.version, ""): group_key(code) for code, s in view.series.items()}
        for group in view.segment_groups.tolist():
            code, slot, value = split_group(group)
            _, channel = snapshot.ledger.names.segment_of(slot, value)
            self._groups[view.series[code].version, channel] = group
        self._firing = sorted({key.alert for key in snapshot.mail.firing})
        self._waiting = snapshot.ledger.waiting("predictions")
        is_new, self._second = int(elapsed_s) > self._second, int(elapsed_s)
        if is_new:
            self._trend.append((self._ratio("recall"), bool(self._firing)))
        return is_new

    def line(self) -> str:
        cells = " ".join(f"{name} {count}" for name, count in self._cells().items())
        ratios = "  ".join(f"{metric} {_text(self._ratio(metric))}" for metric in _METRICS)
        return f"{self._second:3}s  {cells}  {ratios}  {'ALERT FIRING' if self._firing else 'ok'}"

    def panel(self) -> RenderableType:
        alert = Text.assemble((" ok ", "bold black on green"), " no evidence of a fall in recall")
        if self._firing:
            names = ", ".join(self._firing)
            alert = Text.assemble((" ALERT FIRING ", "bold white on red"), f" {names}")
        story = "The simulated model is healthy."
        if is_broken(self._second):
            story = f"A new kind of fraud in the {ATTACKED} is getting past version {CHAMPION}."
        body = Group(
            Text(story),
            Text(f"{self._waiting:,} predictions are waiting for their labels.", "dim"),
            self._matrix(),
            self._bars(),
            Text(),
            self._recalls(),
            Text(),
            alert,
        )
        title = f"{MODEL} version {CHAMPION}, last {FLOOR_WINDOW} · {self._second}s in"
        subtitle = Text(f"status page: {self._page_url} · Ctrl-C stops")
        return Panel(body, title=title, subtitle=subtitle, width=78)

    def _matrices(self, version: str, channel: str) -> Matrices:
        """Empty for a group that has no pairs yet."""
        return self._view.matrices_of(np.array([self._groups.get((version, channel), -1)]))

    def _ratio(self, metric: Metric, version: str = CHAMPION, channel: str = "") -> float:
        column = 0 if metric == "accuracy" else self._view.column(FRAUD)
        return float(self._matrices(version, channel).ratio(metric)[0, column])

    def _cells(self) -> dict[str, int]:
        matrices, fraud = self._matrices(CHAMPION, ""), self._view.column(FRAUD)
        cells = {"TP": matrices.tp, "FN": matrices.fn, "FP": matrices.fp, "TN": matrices.tn}
        return {name: int(cell[0, fraud]) for name, cell in cells.items()}

    def _matrix(self) -> Table:
        tp, fn, fp, tn = (f"{count:,}" for count in self._cells().values())
        table = Table("", box=box.SIMPLE_HEAD, show_edge=True)
        for heading in ("predicted fraud", "predicted genuine"):
            table.add_column(heading, justify="right")
        table.add_row("was fraud", Text(tp, "green"), Text(fn, "red"))
        table.add_row("was genuine", Text(fp, "yellow"), tn)
        return table

    def _bars(self) -> Table:
        table = Table.grid(padding=(0, 2))
        for metric in _METRICS:
            value = self._ratio(metric)
            filled = 0 if math.isnan(value) else round(value * _BAR_WIDTH)
            colour = "red" if metric == "recall" and self._firing else "cyan"
            bar = Text.assemble(("━" * filled, colour), ("─" * (_BAR_WIDTH - filled), "dim"))
            note = Text(f"version {CHALLENGER}: {_text(self._ratio(metric, CHALLENGER))}", "dim")
            if metric == "accuracy" and self._firing:
                note = Text("hides the failure", "italic")
            table.add_row(metric, _text(value), bar, note)
        return table

    def _recalls(self) -> Table:
        """The trend is as many rows high as there are channels beside it."""
        table = Table(box=None, header_style="dim", padding=(0, 1, 0, 0))
        table.add_column("recall, second by second", width=_TREND_SECONDS)
        table.add_column("by channel")
        for row, channel in enumerate(CHANNELS, 1):
            recall = _text(self._ratio("recall", channel=channel))
            table.add_row(self._trend_row(len(CHANNELS) - row), f"{channel:6}{recall}")
        return table

    def _trend_row(self, row: int) -> Text:
        text, steps = Text(), len(_BLOCKS) - 1
        for recall, was_firing in self._trend:
            height = 0 if math.isnan(recall) else round((recall * len(CHANNELS) - row) * steps)
            text.append(_BLOCKS[max(0, min(steps, height))], "red" if was_firing else "cyan")
        return text


def _text(ratio: float) -> str:
    return "undefined" if math.isnan(ratio) else f"{ratio:.3f}"
