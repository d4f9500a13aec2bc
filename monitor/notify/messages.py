"""A notice as each kind of receiver wants it."""

import hashlib
import html
import json
from typing import Any, NamedTuple

from monitor.config.values import HOUR_MS, format_time
from monitor.core.alerts.notice import Matrix, Notice

_SLACK_SECTION_CHARACTERS = 3000
_CELLS_IN_TEXT = 16
_MISSES = {
    "recall": "positives missed",
    "precision": "false positives",
    "specificity": "false positives",
}


class Message(NamedTuple):
    task: str
    notice: Notice
    link: str
    # Alertmanager resolves an alert that it has not heard of for this long. It outlasts a restart.
    lasts_ms: int = HOUR_MS

    @property
    def status(self) -> str:
        return "resolved" if self.notice.reason else "firing"

    @property
    def key(self) -> str:
        """The same for one firing and its resolution, however often either is sent."""
        identity = json.dumps([self.task, self.notice.alert, self.notice.fired_ms])
        return hashlib.sha256(identity.encode()).hexdigest()[:32]

    @property
    def labels(self) -> dict[str, str]:
        notice, own = self.notice, self.notice.alert.labels()
        named = {"alertname": own.pop("alert"), "task": self.task, "severity": notice.severity}
        return named | own | notice.labels


def _matrix_lines(matrix: Matrix) -> list[str]:
    cells = [(n, actual, p) for actual, row in matrix.counts.items() for p, n in row.items()]
    largest = set(sorted(cells, reverse=True)[:_CELLS_IN_TEXT])
    lines = [f"  was {a}, predicted {p}: {n:,}" for n, a, p in cells if (n, a, p) in largest]
    lines += [f"  and {len(cells) - len(largest)} smaller cells"] * (len(cells) > len(largest))
    return [f"Matrix over {matrix.window}:", *lines] if lines else []


def details(notice: Notice) -> str:
    lines = [f"Likely cause: {notice.cause.summary}"] if notice.cause else []
    if notice.interval and notice.hits is not None:
        low, high = notice.interval
        lines.append(f"{notice.hits:,} of {notice.trials:,}; 95% interval {low:.4f} to {high:.4f}.")
    if notice.began_ms:
        lines.append(f"It began about {format_time(notice.began_ms, 'seconds')}.")
    if notice.extra_misses:
        what = _MISSES.get(notice.alert.metric, "errors")
        reference = "floor" if notice.floor else "baseline"
        lines.append(f"About {notice.extra_misses:,} more {what} than at the {reference}.")
    return "\n".join(lines + (_matrix_lines(notice.matrix) if notice.matrix else []))


def for_webhook(message: Message) -> dict[str, Any]:
    notice = message.notice
    times = {
        "began_at": notice.began_ms,
        "fired_at": notice.fired_ms,
        "resolved_at": notice.resolved_ms,
    }
    facts = notice.model_dump(
        exclude={"alert", "severity", "labels", "began_ms", "fired_ms", "resolved_ms"}
    )
    return {
        "key": message.key,
        "status": message.status,
        "labels": message.labels,
        **facts,
        **{name: format_time(time_ms) for name, time_ms in times.items()},
        "url": message.link,
    }


def for_alertmanager(message: Message, now_ms: int) -> dict[str, Any]:
    """Labels are the alert's identity, so the figures go in annotations."""
    notice = message.notice
    # A task's clock can be ahead of the wall's, and an end in the future would not resolve.
    ends_ms = min(notice.resolved_ms, now_ms) if notice.resolved_ms else now_ms + message.lasts_ms
    return {
        "labels": message.labels,
        "annotations": {"summary": notice.summary, "description": details(notice)},
        "startsAt": format_time(min(notice.fired_ms, now_ms)),
        "endsAt": format_time(ends_ms),
        "generatorURL": message.link,
    }


def for_slack(message: Message) -> dict[str, Any]:
    notice = message.notice
    extras = ", ".join(f"{name}={value}" for name, value in notice.labels.items())
    headline = f"{message.status.upper()} ({notice.severity}) {message.task}: {notice.summary}"
    # Plain text, so that a model's name can neither mention a channel nor make a link.
    texts = [
        {"type": "plain_text", "text": _escape(text), "emoji": False}
        for text in (headline, details(notice), extras)
        if text
    ]
    texts.append({"type": "mrkdwn", "text": f"<{_escape(message.link)}|Open the status page>"})
    return {
        "text": _escape(headline),
        "mrkdwn": False,
        "blocks": [{"type": "section", "text": text} for text in texts],
    }


def _escape(text: str) -> str:
    return html.escape(text, quote=False)[:_SLACK_SECTION_CHARACTERS]
