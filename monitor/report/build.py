"""Makes a report, as the JSON of docs/report.md."""

import contextlib
from collections.abc import Mapping

from monitor.core.ledger import Ledger
from monitor.core.merge import NO_EVENTS
from monitor.core.snapshot import Checkpoint
from monitor.core.task import Task
from monitor.errors import UserError
from monitor.evaluation.periods import Periods
from monitor.evaluation.scoring import Json
from monitor.report.clock import Clock
from monitor.report.inputs import Inputs
from monitor.report.leftovers import Leftovers
from monitor.report.loader import Loader
from monitor.report.progress import ShowProgress
from monitor.report.replay import Replay
from monitor.report.request import Request
from monitor.report.terminal import describe_problems
from monitor.report.timeline import Timeline


def build_report(request: Request, environ: Mapping[str, str], show: ShowProgress) -> Json:
    """Raises UserError."""
    inputs = Inputs(request, environ, show)
    with contextlib.ExitStack() as stack:
        config, loader, rows = inputs.load(stack)
        if not len(rows.labels):
            raise _nothing_to_score(loader, "no prediction can be read")
        clock = Clock(request, loader, rows)
        config = clock.fit(config)
        task = Task(config, Checkpoint(ledger=Ledger(names=loader.catalog.names)), is_replay=True)
        if rows.are_self_contained():
            task.forget_pairs_at_once()
        periods = Periods(task, pairs=request.chunk, span_ms=request.every_ms)
        timeline = Timeline(rows, clock.shift_ms)
        replay = Replay(task, periods, timeline, request.step)
        replay.run(show)
        if request.labels_complete:
            task.count(NO_EVENTS, task.clock_ms + config.default_after_ms)
        snapshot = task.snapshot()
        threshold = config.threshold if "threshold" in request.given else None
        models = periods.models(snapshot, threshold, request.target_recall)
        task.close()
        timeline.close()
        Leftovers(rows, config, loader.accounts).account_for(snapshot.ledger, loader.is_joined)
    if not snapshot.ledger.outcomes["predictions"]["joined"]:
        raise _nothing_to_score(loader, "no prediction has a label")
    for model in models:
        series = model["model"], model["version"]
        model["alerts"] = [a for a in replay.alerts if (a["model"], a["version"]) == series]
    clock.restore([*replay.alerts, *(chunk for model in models for chunk in model["chunks"])])
    files = dict.fromkeys(account.file for account in loader.accounts.values())
    return {
        "task": inputs.task_name,
        **clock.extent(),
        "inputs": [account.as_json() for account in loader.accounts.values()],
        "notes": [*(note for file in files for note in file.notes), *inputs.notes, *clock.notes],
        "step": clock.describe_step(replay.step_rows, replay.step_ms),
        "alerts": [alert for alert in replay.alerts if alert["model"] is None],
        "models": models,
    }


def _nothing_to_score(loader: Loader, reason: str) -> UserError:
    inputs = [account.as_json() for account in loader.accounts.values()]
    reason = reason if inputs[0]["rows"] else "it has no rows"
    return UserError("\n".join([f"{inputs[0]['file']}: {reason}", *describe_problems(inputs)]))
