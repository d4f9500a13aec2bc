"""A running task's models, from a snapshot."""

from monitor.config.values import format_time
from monitor.core.alerts.causes import likely_cause
from monitor.core.alerts.notice import Notice
from monitor.core.scores.matrices import METRICS
from monitor.core.snapshot import Snapshot
from monitor.core.windows.counts import RIVAL, SCORE, WHOLE, add, add_up, negated, sum_of
from monitor.core.windows.view import WindowView
from monitor.evaluation.alerts import describe_alert
from monitor.evaluation.labelling import Coverage, Delays
from monitor.evaluation.model import Past, Question, describe_model
from monitor.evaluation.scoring import Json, Scoring, plain, records


def past_of(scoring: Scoring, snapshot: Snapshot, code: int) -> Past:
    hindsight = snapshot.hindsight
    labelling = sum_of(hindsight.labelling, code)
    delays = Delays.of(labelling, code)
    settled_ms = hindsight.clock_ms - max(delays.wait_ms, scoring.config.default_after_ms)
    young = [c for at_ms, p in hindsight.labelling_from_ms.items() if at_ms > settled_ms for c in p]
    old_enough = add(labelling, negated(sum_of(young, code)))
    settled = [c for era in hindsight.eras if era.predicted_ms <= settled_ms for c in era.pile]
    slots = (WHOLE, SCORE, RIVAL) if scoring.positive is None else (WHOLE, SCORE)
    return Past(
        scoring,
        code,
        hindsight.score_bins[code],
        add_up(sum_of(settled, code, slot) for slot in slots),
        Coverage.of(old_enough, code, len(scoring.classes)),
        delays,
    )


def describe_window(snapshot: Snapshot, view: WindowView, code: int, question: Question) -> Json:
    scoring = Scoring(snapshot.config, snapshot.ledger.names)
    counts, is_immature = sum_of([view.counts, *view.details], code), code in view.immature
    model = describe_model(
        past_of(scoring, snapshot, code), snapshot, counts, is_immature, question
    )
    width_ms = view.config.bucket_ms
    buckets = [sum_of(view.buckets.get(number, ()), code, WHOLE) for number in view.shown]
    edges = [format_time(n * width_ms) for n in range(view.shown.start, view.shown.stop + 1)]
    # A bucket says nothing of when its default labels came, so it goes by the window.
    chunks = scoring.describe(buckets, is_immature)
    for chunk, start, end in zip(chunks, edges, edges[1:], strict=False):
        chunk |= {"start": start, "end": end}
    firing = (n for key, n in snapshot.mail.firing.items() if key.series == view.series[code])
    window = {"name": view.config.name, "coverage": view.coverage}
    return model | {
        "window": window | {"start": edges[0], "end": edges[-1]},
        "chunks": chunks,
        "alerts": [describe_alert(_with_fresh_cause(snapshot, notice)) for notice in firing],
    }


def _with_fresh_cause(snapshot: Snapshot, notice: Notice) -> Notice:
    """There is more evidence now than when it fired."""
    names, lineages = snapshot.ledger.names, snapshot.ledger.alerts.lineages
    cause = likely_cause(notice, snapshot.config, names, lineages, snapshot.hindsight)
    return notice.model_copy(update={"cause": cause or notice.cause})


def describe_briefly(snapshot: Snapshot) -> list[Json]:
    """Each model's main ratios in each window."""
    scoring, windows = Scoring(snapshot.config, snapshot.ledger.names), {}
    for name, view in snapshot.windows.items():
        ratios = {str(m): plain(scoring.headline(view.matrices, m)) for m in METRICS}
        windows[name] = records({"pairs": view.matrices.pairs.tolist(), **ratios})
    return [
        {
            **series._asdict(),
            "last_predicted_at": format_time(snapshot.ledger.predicted_ms[code][1]),
            "windows": scores,
        }
        for (code, series), scores in zip(view.series.items(), records(windows), strict=True)
    ]
