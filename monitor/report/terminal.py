"""A report as text for a terminal."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from monitor.config.text import printable
from monitor.evaluation.scoring import Json

_RATIOS = ("precision", "recall", "specificity", "f1", "accuracy")
_VERDICTS = {"own": "better", "other": "worse", None: "no clear difference"}
_MOST_CLASSES_IN_MATRIX = 10
_MOST_SEGMENT_VALUES = 12


def _ratio(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


def _time(text: str) -> str:
    return text[:19].replace("T", " ")


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Never wrapped or cut, so that it can be piped. The first column is text."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    yield ""
    for row in rows:
        pads = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = (c + p if i == 0 else p + c for i, (c, p) in enumerate(zip(row, pads, strict=True)))
        yield "  " + "  ".join(cells).rstrip()


def _cells(scores: Json) -> list[str]:
    return [f"{scores['pairs']:,}", *(_ratio(scores[name]) for name in _RATIOS)]


def _periods(model: Json) -> Iterator[str]:
    chunks, total = model["chunks"], model["total"]
    names = [str(number) for number in range(1, len(chunks) + 1)]
    if any(chunk["start"] for chunk in chunks):
        names = [_time(chunk["start"]) for chunk in chunks]
        if all(name.endswith(" 00:00:00") for name in names):
            names = [name[:10] for name in names]
    rows = [["chunk" if chunks else "", "pairs", *_RATIOS]]
    rows += [[n, *_cells(s)] for n, s in zip([*names, "total"], [*chunks, total], strict=True)]
    extras = {
        "roc auc": [scores.get("roc_auc") for scores in (*chunks, total)],
        "est. recall": [(s.get("estimated") or {}).get("recall") for s in (*chunks, total)],
        "cost": [scores.get("cost") for scores in (*chunks, total)],
    }
    for title, values in extras.items():
        if any(value is not None for value in values):
            cells = (f"{value or 0:,.2f}" if title == "cost" else _ratio(value) for value in values)
            rows = [[*row, cell] for row, cell in zip(rows, [title, *cells], strict=True)]
    yield from _table(rows)


def _classes(model: Json) -> Iterator[str]:
    classes, total = model["classes"], model["total"]
    if len(classes) <= _MOST_CLASSES_IN_MATRIX:
        counts = total["confusion"]
        rows = [[actual, *(f"{counts[actual][name]:,}" for name in classes)] for actual in classes]
        yield from _table([["actual \\ predicted", *classes], *rows])
    if total.get("classes"):
        rows = [
            [name, f"{scores['support']:,}", *(_ratio(scores[key]) for key in _RATIOS[:-1])]
            for name, scores in total["classes"].items()
        ]
        yield from _table([["class", "support", *_RATIOS[:-1]], *rows])


def _segments(model: Json) -> Iterator[str]:
    for field, values in model["segments"].items():
        largest = sorted(values, key=lambda value: -values[value]["pairs"])[:_MOST_SEGMENT_VALUES]
        rows = [[value, *_cells(values[value])] for value in largest]
        yield from _table([[field, "pairs", *_RATIOS], *rows])
        if len(values) > len(largest):
            yield f"  and {len(values) - len(largest)} smaller, which the other formats give"


def _findings(model: Json) -> Iterator[str]:
    for name in ("chosen", "target_recall", "least_cost"):
        if point := (model["thresholds"] or {}).get(name):
            yield (
                f"{name.replace('_', ' ').capitalize()}: a threshold of {point['threshold']:g} "
                f"gives recall {_ratio(point['recall'])} and precision {_ratio(point['precision'])}"
            )
    for other in model["comparisons"]:
        for test in other["tests"]:
            of_class = f" for {test['class']}" if test["class"] and not model["positive"] else ""
            yield (
                f"Against {other['model']} {other['version']} on {other['pairs']:,} ids: "
                f"{test['metric']} {_ratio(test['own'])} to {_ratio(test['other'])}{of_class}, "
                f"{_VERDICTS[test['better']]}"
            )
    yield from (f"Warning: {warning['summary']}" for warning in model["labels"]["warnings"])


def _alerts(alerts: Sequence[Json]) -> Iterator[str]:
    for alert in alerts:
        fired = f" at {_time(alert['fired_at'])}," if alert["fired_at"] else ""
        ending = "resolved" if alert["resolved"] else "still firing"
        ending += f" at {_time(alert['resolved_at'])}" if alert["resolved_at"] else ""
        yield f"ALERT {alert['alert']} fired{fired} after {alert['pairs']:,} pairs; {ending}"
        yield f"  {alert['summary']}"
        if (cause := alert["cause"]) and cause["summary"] not in alert["summary"]:
            yield f"  {cause['summary']}"


def describe_problems(inputs: Sequence[Json]) -> Iterator[str]:
    for source in inputs:
        for problem in source["problems"]:
            share = f"{problem['rows']:,} of {source['rows']:,} {source['stream']}"
            yield printable(f"{source['file']}: {share}: {problem['summary']}")
            examples = [": ".join(filter(None, one.values())) for one in problem["examples"]]
            yield from (printable(f"  {example}") for example in examples)


def report_text(report: Json) -> str:
    lines: list[str] = []
    for model in report["models"]:
        scored = f"positive class {model['positive']}" if model["positive"] else "macro averages"
        lines.append(f"Model {model['model']}, version {model['version']} ({scored})")
        lines += [*_periods(model), *_classes(model), *_segments(model), ""]
        if remarks := [*_findings(model), *_alerts(model["alerts"])]:
            lines += [*(f"  {remark}" for remark in remarks), ""]
    for remarks in (list(_alerts(report["alerts"])), list(describe_problems(report["inputs"]))):
        if remarks:
            lines += [*remarks, ""]
    step = report["step"]
    fired = sum(len(owner["alerts"]) for owner in (report, *report["models"]))
    lines += report["notes"]
    lines.append(
        f"Alerts fired: {fired}. They were judged every {step['rows']:,} rows"
        + (f", and floors every {step['seconds']:g} s." if step["seconds"] else ".")
    )
    return "\n".join(map(printable, lines)) + "\n"
