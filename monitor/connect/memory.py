"""Estimates the memory that a task's horizon will need."""

from collections.abc import Iterator

from monitor.config.task import TaskConfig
from monitor.config.values import DAY_MS, HOUR_MS, MINUTE_MS, format_rough_duration
from monitor.connect.survey import Survey, time_span
from monitor.core.join.rows import ROW

_ID_BYTES = ROW.itemsize + 4  # With its hash bucket.
_PROCESS_BYTES = 370e6  # While it drains a backlog; see docs/performance.md.


def describe_memory(survey: Survey, config: TaskConfig) -> Iterator[str]:
    recent, horizon_ms = survey.eras[0], config.horizon_ms
    span_ms = recent.last_ms - recent.first_ms
    if span_ms < MINUTE_MS:
        yield f"{_ID_BYTES} MB for each million ids; the predictions' times give no rate yet"
        return
    rate = recent.predictions / (recent.read or 1) / span_ms
    first_ms, last_ms = time_span(survey.labels.events)
    # Labels that came in one burst, as from a nightly job, say nothing of their rate.
    labels_ms = last_ms - first_ms if last_ms - first_ms > HOUR_MS else span_ms
    label_rate, joined = len(survey.labels) / labels_ms, survey.joined.estimate
    # A label with no prediction has a row too, and a pair is held for a horizon from its label.
    ids = (rate + label_rate * (1 - joined)) * horizon_ms
    if len(survey.delays_ms):
        ids += min(rate, label_rate * joined) * min(horizon_ms, survey.delay_ms(0.5))
    ids *= config.sample
    where = "of a mapped file" if config.ids_on_disk else "of memory"
    yield f"about {_rounded(ids)} ids will be held, in {_size(ids * _ID_BYTES)} {where}"
    yield (
        f"at {_rounded(rate * DAY_MS)} predictions a day, as over {format_rough_duration(span_ms)};"
        f" the process takes about {_size(_PROCESS_BYTES)} more"
    )


def _rounded(count: float) -> str:
    return f"{float(f'{count:.2g}'):,.0f}"


def _size(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{max(1, size / 1e6):.0f} MB"
