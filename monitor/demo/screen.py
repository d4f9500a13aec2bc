"""Draws what the daemon sees: the matrix, the ratios and the alert."""

import math
from collections import deque

from rich import box
from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from monitor.config.alerts import FloorRule
from monitor.core.scores import METRICS
from monitor.core.task import Snapshot
from monitor.demo.traffic import is_broken

_BLOCKS = " ▁▂▃▄▅▆▇█"
_TREND_ROWS = 4
_TREND_SECONDS = 60
_BAR_WIDTH = 20


class Screen:
    def __init__(self, metrics_url: str) -> None:
        self._metrics_url = metrics_url
        self._trend: deque[tuple[float, bool]] = deque(maxlen=_TREND_SECONDS)
        self._second = -1

    def update(self, snapshot: Snapshot, elapsed_s: float) -> bool:
        """Returns whether a new second has begun."""
        (rule,) = snapshot.config.alerts
        assert isinstance(rule, FloorRule)
        self._rule = rule
        view = snapshot.windows[self._rule.window]
        fraud, matrices = view.column("fraud"), view.matrices
        cells = (matrices.tp, matrices.fn, matrices.fp, matrices.tn)
        self._cells = [int(cell[:, fraud].sum()) for cell in cells]
        self._ratios = {
            metric: float(matrices.ratio(metric)[0, 0 if metric == "accuracy" else fraud])
            if view.series
            else math.nan
            for metric in METRICS
        }
        self._is_firing = bool(snapshot.mail.firing)
        self._waiting = snapshot.ledger.waiting("predictions")
        is_new, self._second = int(elapsed_s) > self._second, int(elapsed_s)
        if is_new:
            self._trend.append((self._ratios["recall"], self._is_firing))
        return is_new

    def line(self) -> str:
        cells = " ".join(
            f"{n} {c}" for n, c in zip(("TP", "FN", "FP", "TN"), self._cells, strict=True)
        )
        ratios = "  ".join(f"{metric} {_ratio(value)}" for metric, value in self._ratios.items())
        return (
            f"{self._second:3}s  {cells}  {ratios}  {'ALERT FIRING' if self._is_firing else 'ok'}"
        )

    def panel(self) -> RenderableType:
        floor = self._rule.below
        if self._is_firing:
            alert = Text.assemble(
                (" ALERT FIRING ", "bold white on red"), f" recall is under {floor}"
            )
        else:
            alert = Text.assemble(
                (" ok ", "bold black on green"), f" no evidence of recall under {floor}"
            )
        story = "has broken, and misses most fraud" if is_broken(self._second) else "is healthy"
        body = Group(
            Text(f"The simulated model {story}."),
            Text(f"{self._waiting:,} predictions are waiting for their labels.", "dim"),
            self._matrix(),
            self._bars(),
            Text("\nrecall, second by second", "dim"),
            *(self._trend_row(row) for row in reversed(range(_TREND_ROWS))),
            Text(),
            alert,
        )
        title = f"card-fraud, last {self._rule.window} · {self._second}s in"
        subtitle = Text(f"{self._metrics_url} · Ctrl-C stops")
        return Panel(body, title=title, subtitle=subtitle, width=70)

    def _matrix(self) -> Table:
        tp, fn, fp, tn = (f"{count:,}" for count in self._cells)
        table = Table("", box=box.SIMPLE_HEAD, show_edge=True)
        for heading in ("predicted fraud", "predicted genuine"):
            table.add_column(heading, justify="right")
        table.add_row("was fraud", Text(tp, "green"), Text(fn, "red"))
        table.add_row("was genuine", Text(fp, "yellow"), tn)
        return table

    def _bars(self) -> Table:
        table = Table.grid(padding=(0, 2))
        for metric, value in self._ratios.items():
            filled = 0 if math.isnan(value) else round(value * _BAR_WIDTH)
            colour = "red" if metric == "recall" and self._is_firing else "cyan"
            bar = Text.assemble(("━" * filled, colour), ("─" * (_BAR_WIDTH - filled), "dim"))
            note = "hides the failure" if metric == "accuracy" and self._is_firing else ""
            table.add_row(metric, _ratio(value), bar, Text(note, "italic"))
        return table

    def _trend_row(self, row: int) -> Text:
        text, steps = Text(), len(_BLOCKS) - 1
        for recall, was_firing in self._trend:
            height = 0 if math.isnan(recall) else round((recall * _TREND_ROWS - row) * steps)
            text.append(_BLOCKS[max(0, min(steps, height))], "red" if was_firing else "cyan")
        return text


def _ratio(value: float) -> str:
    return "undefined" if math.isnan(value) else f"{value:.3f}"
