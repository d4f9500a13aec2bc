"""`recallwatch report`."""

import argparse
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from monitor.commands import Commands, argument
from monitor.config.values import parse_duration
from monitor.errors import UserError

ALERT_FIRED = 3  # 1 is a fault in the files or the config, and 2 one in the flags.

_COLUMNS = {
    "--prediction": "the predicted class",
    "--score": "the score; score_CLASS columns are found by their names",
    "--label": "the true class",
    "--time": "when the prediction was made",
    "--label-time": "when the label came (default: label_time, or in the labels' own file time)",
    "--model": "the model's name",
    "--version": "the model's version",
}
_COLUMN_LISTS = {
    "--id": "the id; repeat it for an id of several columns",
    "--label-id": "the id in the labels' own file (default: as --id)",
    "--segment": "also score each value of this column; may be repeated",
}
_SETTINGS = {
    "--classes": ("A,B", "the classes (default: those in the files)"),
    "--positive": ("CLASS", "the positive one of two classes (default: 1)"),
    "--threshold": ("SCORE", "rows with no predicted class are positive from this score up"),
    "--horizon": ("SPAN", "the longest wait for a label (default without a config: any)"),
}


def add_to(commands: Commands) -> None:
    report = commands.add_parser(
        "report",
        help="score files of predictions and labels, and backtest the alerts",
        description="Replays CSV, JSON Lines or Parquet files, gzipped or not, through the "
        "daemon's engine. Needs no config, and a joined file needs neither ids nor times.",
        epilog="Exits with 0, with 1 if the files cannot be scored, with 2 for a wrong flag, "
        f"and with {ALERT_FIRED} for --fail-on-alert.",
        allow_abbrev=False,
    )
    report.set_defaults(command=_report)
    add = report.add_argument
    add("file", metavar="FILE", type=Path, help="predictions, with or without their labels")
    add("--labels", metavar="FILE", type=Path, help="labels, to be joined by id")
    add("--config", metavar="CONFIG", type=Path, help="a daemon's config; flags override it")
    add("--task", metavar="NAME", help="which of the config's tasks")
    count = _checked(int, lambda number: number > 0, "a whole number above 0")
    span = argument(_span)
    cut = report.add_mutually_exclusive_group().add_argument
    cut("--chunk", metavar="N", type=count, help="a row for each N pairs of each version")
    cut("--every", metavar="SPAN", type=span, help="a row for each period, such as 1h or 7d")
    add("--format", choices=("table", "json", "html"), help="default: table, or as --output ends")
    add("-o", "--output", metavar="FILE", type=Path, help="write here, and not to standard output")
    add("--fail-on-alert", action="store_true", help=f"exit with {ALERT_FIRED} if any alert fired")
    add("--step", metavar="N", type=count, help="judge alerts every N rows (default: 500 times)")

    add = report.add_argument_group("columns", "Each defaults to its flag's name.").add_argument
    for flag, text in _COLUMNS.items():
        add(flag, dest=flag, metavar="NAME", help=text)
    for flag, text in _COLUMN_LISTS.items():
        add(flag, dest=flag, metavar="NAME", action="extend", type=_names, help=text)
    add("--no-ids", action="store_true", help="count each row of a joined file, whatever its id")
    add("--no-times", action="store_true", help="take rows in the order of the file")
    add("--time-format", metavar="FORMAT", help="as for strptime, such as %%d/%%m/%%Y")

    add = report.add_argument_group("scoring").add_argument
    for flag, (metavar, text) in _SETTINGS.items():
        add(flag, dest=flag, metavar=metavar, help=text)
    share = _checked(float, lambda number: 0 < number <= 1, "a number above 0, and at most 1")
    add("--target-recall", metavar="RECALL", type=share, help="find the threshold that reaches it")
    add("--labels-complete", action="store_true", help="give new predictions the default label too")


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _span(text: str) -> int:
    if not (span_ms := parse_duration(text)):
        raise ValueError("must be longer than 0s")
    return span_ms


def _checked(
    parse: Callable[[str], float], is_valid: Callable[[float], bool], wanted: str
) -> Callable[[str], float]:
    def parse_and_check(text: str) -> float:
        try:
            if is_valid(number := parse(text)):
                return number
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f'"{text}" is not {wanted}')

    return parse_and_check


def _report(arguments: argparse.Namespace) -> None:
    from monitor.report.build import build_report
    from monitor.report.progress import progress_bar
    from monitor.report.request import Request
    from monitor.report.table import alerts_of, describe_problems

    output: Path | None = arguments.output
    inputs = filter(None, (arguments.file, arguments.labels, arguments.config))
    if output and output.resolve() in map(Path.resolve, inputs):
        raise UserError(f"{output}: is an input; name another file for --output")
    if arguments.no_ids and arguments.labels:
        raise UserError("--no-ids: is for a joined file; --labels are joined by id")
    given = vars(arguments).items()
    request = Request(
        arguments.file,
        arguments.labels,
        arguments.config,
        arguments.task,
        {key: value for key, value in given if key.startswith("--") and value is not None},
        no_ids=arguments.no_ids,
        no_times=arguments.no_times,
        time_format=arguments.time_format,
        labels_complete=arguments.labels_complete,
        chunk=arguments.chunk,
        every_ms=arguments.every,
        step=arguments.step,
        target_recall=arguments.target_recall,
    )
    with progress_bar() as show:
        report = build_report(request, os.environ, show)
    form = arguments.format or (output.suffix.lower().lstrip(".") if output else "")
    _write(_render(report, form), output)
    if output or form in ("json", "html"):
        for line in describe_problems(report["inputs"]):
            print(line, file=sys.stderr)
    if arguments.fail_on_alert and (alerts := alerts_of(report)):
        names = ", ".join(dict.fromkeys(alert["alert"] for alert in alerts))
        print(f"--fail-on-alert: {names} fired", file=sys.stderr)
        raise SystemExit(ALERT_FIRED)


def _render(report: dict[str, Any], form: str) -> str:
    from monitor.page import report_html
    from monitor.report.table import report_text

    if form == "json":
        return json.dumps(report, allow_nan=False) + "\n"
    return report_html(report) if form == "html" else report_text(report)


def _write(text: str, output: Path | None) -> None:
    content = text.encode(errors="replace")
    try:
        if output:
            output.write_bytes(content)
        else:
            sys.stdout.buffer.write(content)
            sys.stdout.flush()
    except BrokenPipeError:  # As with `| head`. Python would try again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        raise UserError(f"{output or 'the report'}: cannot be written: {error.strerror}") from None
