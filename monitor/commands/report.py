"""`recallwatch report`."""

import argparse
import json
import os
import sys
from pathlib import Path
from typing import Any

from monitor.commands.arguments import Commands, explained, given_settings, number, take_task_flags
from monitor.config.flags import FIELD_FLAGS
from monitor.config.values import parse_span
from monitor.errors import UserError

ALERT_FIRED = 3  # 1 is a fault in the files or the config, and 2 one in the flags.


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
    count = number(int, lambda count: count > 0, "a whole number above 0")
    span = explained(parse_span)
    cut = report.add_mutually_exclusive_group().add_argument
    cut("--chunk", metavar="N", type=count, help="a row for each N pairs of each version")
    cut("--every", dest="every_ms", metavar="SPAN", type=span, help="a row for each 1h, 7d or such")
    add("--format", choices=("table", "json", "html"), help="default: table, or as --output ends")
    add("-o", "--output", metavar="FILE", type=Path, help="write here, and not to standard output")
    add("--fail-on-alert", action="store_true", help="fail on any alert but a feed's warning")
    add("--step", metavar="N", type=count, help="judge alerts every N rows (default: 500 times)")

    columns = report.add_argument_group(
        "columns",
        "Each defaults to its flag's name. --label-id defaults to --id, and --label-time to "
        "label_time, or in the labels' own file to time.",
    )
    take_task_flags(columns, FIELD_FLAGS)
    add = columns.add_argument
    add("--no-ids", action="store_true", help="count each row of a joined file, whatever its id")
    add("--no-times", action="store_true", help="take rows in the order of the file")
    add("--time-format", metavar="FORMAT", help="of a table, for strptime: %%d/%%m/%%Y")

    scoring = report.add_argument_group(
        "scoring",
        "Without a config, the classes are those in the files, 1 is positive, and a label may "
        "come however late. A threshold decides only the rows that have no predicted class.",
    )
    take_task_flags(scoring, ("--classes", "--positive", "--threshold", "--horizon"))
    add = scoring.add_argument
    share = number(float, lambda share: 0 < share <= 1, "a number above 0, and at most 1")
    add("--target-recall", metavar="RECALL", type=share, help="find the threshold that reaches it")
    add("--labels-complete", action="store_true", help="give new predictions the default label too")


def _report(arguments: argparse.Namespace) -> None:
    from monitor.report.build import build_report
    from monitor.report.progress import progress_bar
    from monitor.report.request import Request
    from monitor.report.terminal import describe_problems

    output: Path | None = arguments.output
    inputs = filter(None, (arguments.file, arguments.labels, arguments.config))
    if output and output.resolve() in map(Path.resolve, inputs):
        raise UserError(f"{output}: is an input; name another file for --output")
    if arguments.no_ids and arguments.labels:
        raise UserError("--no-ids: is for a joined file; --labels are joined by id")
    arguments.given = given_settings(arguments)
    request = Request(*(getattr(arguments, name) for name in Request._fields))
    with progress_bar() as show:
        report = build_report(request, os.environ, show)
    form = arguments.format or (output.suffix.lower().lstrip(".") if output else "")
    _write(_render(report, form), output)
    if output or form in ("json", "html"):
        for line in describe_problems(report["inputs"]):
            print(line, file=sys.stderr)
    if arguments.fail_on_alert and (names := _failing_alerts(report)):
        print(f"--fail-on-alert: {', '.join(names)} fired", file=sys.stderr)
        raise SystemExit(ALERT_FIRED)


def _failing_alerts(report: dict[str, Any]) -> list[str]:
    """A feed's warning tells of a gap in the files, such as a holiday, and not of a model."""
    alerts = [alert for alert in report["alerts"] if alert["severity"] != "warning"]
    alerts += [alert for model in report["models"] for alert in model["alerts"]]
    return list(dict.fromkeys(alert["alert"] for alert in alerts))


def _render(report: dict[str, Any], form: str) -> str:
    from monitor.page import report_html
    from monitor.report.terminal import report_text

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
