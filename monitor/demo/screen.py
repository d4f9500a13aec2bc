"""Draws the champion's matrix, the ratios and the alerts, from what the JSON API would say."""

from collections import deque

from rich import box
from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from monitor.core.snapshot import Snapshot
from monitor.demo.task import FLOOR_WINDOW, FRAUD, GENUINE, SEGMENT
from monitor.demo.traffic import ATTACKED, CHALLENGER, CHAMPION, CHANNELS, MODEL, is_broken
from monitor.evaluation.live import describe_window
from monitor.evaluation.model import Question
from monitor.evaluation.scoring import Json

_METRICS = ("precision", "recall", "specificity", "accuracy")
_CLASSES = FRAUD, GENUINE
_UNSEEN: Json = {
    "total": {"confusion": {actual: dict.fromkeys(_CLASSES, 0) for actual in _CLASSES}},
    "segments": {SEGMENT: {}},
}
_BLOCKS = " ▁▂▃▄▅▆▇█"
_TREND_SECONDS = 56
_BAR_WIDTH = 20


class Screen:
    def __init__(self, page_url: str) -> None:
        self._page_url = page_url
        self._trend: deque[tuple[float, bool]] = deque(maxlen=_TREND_SECONDS)

    def update(self, snapshot: Snapshot, second: int) -> None:
        view = snapshot.windows[FLOOR_WINDOW]
        models = {
            series.version: describe_window(snapshot, view, code, Question())
            for code, series in view.series.items()
        }
        champion = models.get(CHAMPION, _UNSEEN)
        self._champion, self._channels = champion["total"], champion["segments"][SEGMENT]
        self._challenger = models.get(CHALLENGER, _UNSEEN)["total"]
        self._firing = sorted({key.alert for key in snapshot.mail.firing})
        self._second, self._waiting = second, snapshot.ledger.waiting("predictions")
        self._trend.append((self._champion.get("recall") or 0, bool(self._firing)))

    def line(self) -> str:
        cells = "TP {} FN {} FP {} TN {}".format(*self._cells())
        ratios = "  ".join(f"{metric} {_text(self._champion, metric)}" for metric in _METRICS)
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

    def _cells(self) -> list[int]:
        confusion = self._champion["confusion"]
        return [confusion[actual][predicted] for actual in _CLASSES for predicted in _CLASSES]

    def _matrix(self) -> Table:
        tp, fn, fp, tn = (f"{count:,}" for count in self._cells())
        table = Table("", box=box.SIMPLE_HEAD, show_edge=True)
        for heading in ("predicted fraud", "predicted genuine"):
            table.add_column(heading, justify="right")
        table.add_row("was fraud", Text(tp, "green"), Text(fn, "red"))
        table.add_row("was genuine", Text(fp, "yellow"), tn)
        return table

    def _bars(self) -> Table:
        table = Table.grid(padding=(0, 2))
        for metric in _METRICS:
            filled = round((self._champion.get(metric) or 0) * _BAR_WIDTH)
            colour = "red" if metric == "recall" and self._firing else "cyan"
            bar = Text.assemble(("━" * filled, colour), ("─" * (_BAR_WIDTH - filled), "dim"))
            note = Text(f"version {CHALLENGER}: {_text(self._challenger, metric)}", "dim")
            if metric == "accuracy" and self._firing:
                note = Text("hides the failure", "italic")
            table.add_row(metric, _text(self._champion, metric), bar, note)
        return table

    def _recalls(self) -> Table:
        """The trend is as many rows high as there are channels beside it."""
        table = Table(box=None, header_style="dim", padding=(0, 1, 0, 0))
        table.add_column("recall, second by second", width=_TREND_SECONDS)
        table.add_column("by channel")
        for row, channel in enumerate(CHANNELS, 1):
            recall = _text(self._channels.get(channel, {}), "recall")
            table.add_row(self._trend_row(len(CHANNELS) - row), f"{channel:6}{recall}")
        return table

    def _trend_row(self, row: int) -> Text:
        text, steps = Text(), len(_BLOCKS) - 1
        for recall, was_firing in self._trend:
            height = round((recall * len(CHANNELS) - row) * steps)
            text.append(_BLOCKS[max(0, min(steps, height))], "red" if was_firing else "cyan")
        return text


def _text(scores: Json, metric: str) -> str:
    return "undefined" if scores.get(metric) is None else f"{scores[metric]:.3f}"
