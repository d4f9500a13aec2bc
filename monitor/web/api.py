"""The JSON routes, but for those that take events."""

import asyncio
import json
import math
from collections.abc import Callable, Collection, Mapping
from http import HTTPStatus

from aiohttp import web

from monitor.config.task import STREAMS
from monitor.config.values import format_time
from monitor.core.snapshot import Snapshot
from monitor.daemon.rejections import RejectionLog
from monitor.evaluation.alerts import describe_alert
from monitor.evaluation.live import describe_briefly, describe_window
from monitor.evaluation.model import Question
from monitor.evaluation.scoring import Json
from monitor.web.board import Board
from monitor.web.refusals import RefusalError, find_watch, until_saved

_EVALUATION_PARAMETERS = ("model", "version", "window", *Question._fields)
_BASELINE_FILTERS = ("model", "version", "metric", "class", "segment", "value")
_MOST_LISTED = 20


def add_api_routes(app: web.Application, board: Board) -> None:
    async def tasks(_: web.Request) -> web.Response:
        return await _answer(lambda: _tasks(board))

    async def evaluation(request: web.Request) -> web.Response:
        snapshot, task = find_watch(board, request).snapshot, request.match_info["task"]
        return await _answer(lambda: {"task": task, **_evaluation(snapshot, request.query)})

    async def rejections(request: web.Request) -> web.Response:
        return web.json_response(_rejections(find_watch(board, request).rejections))

    async def reset_baselines(request: web.Request) -> web.Response:
        watch, wanted = find_watch(board, request), dict(request.query)
        _refuse_others(wanted, _BASELINE_FILTERS)
        resetting = watch.reset_baselines(lambda key: wanted.items() <= key.labels().items())
        if not (reset := await until_saved(resetting)):
            raise RefusalError(HTTPStatus.NOT_FOUND, "no learned baseline matches")
        return web.json_response({"reset": reset})

    app.router.add_get("/api/v1/tasks", tasks)
    app.router.add_get("/api/v1/tasks/{task}/evaluation", evaluation)
    app.router.add_get("/api/v1/tasks/{task}/rejections", rejections)
    app.router.add_post("/api/v1/tasks/{task}/baselines/reset", reset_baselines)


async def _answer(describe: Callable[[], Json]) -> web.Response:
    """On another thread, so that events are taken meanwhile."""
    text = await asyncio.to_thread(lambda: json.dumps(describe(), allow_nan=False))
    return web.json_response(text=text)


def _tasks(board: Board) -> Json:
    problems, watches, tasks = board.problems(), board.watches, []
    for name, config in board.config.tasks.items():
        task = {
            "name": name,
            "problem": problems.get(name),
            "classes": config.classes,
            "positive": config.positive_class,
            "windows": [window.name for window in config.windows],
            "segments": config.segments,
            "topics": config.topics,
        }
        tasks.append(task | _progress(watches[name].snapshot if name in watches else None))
    return {"tasks": tasks}


def _progress(snapshot: Snapshot | None) -> Json:
    if snapshot is None:
        return {"clock": None, "events": {}, "rejected": {}, "alerts": [], "models": []}
    ledger = snapshot.ledger
    return {
        "clock": format_time(snapshot.clock_ms or None),
        "events": {stream: ledger.account(stream) for stream in STREAMS},
        "rejected": ledger.rejected,
        "alerts": list(map(describe_alert, snapshot.mail.firing.values())),
        "models": describe_briefly(snapshot),
    }


def _evaluation(snapshot: Snapshot, query: Mapping[str, str]) -> Json:
    _refuse_others(query, _EVALUATION_PARAMETERS)
    question = Question(_number(query, "threshold"), _number(query, "target_recall", 0, 1))
    longest = max(snapshot.config.windows, key=lambda window: (not window.delay_ms, window.span_ms))
    view = snapshot.windows[_choose(query, "window", snapshot.windows, longest.name)]
    if not view.series:
        raise RefusalError(HTTPStatus.NOT_FOUND, "the task has no recent predictions")
    models = sorted({series.model for series in view.series.values()})
    model = _choose(query, "model", models, models[0] if len(models) == 1 else None)
    codes = {series.version: code for code, series in view.series.items() if series.model == model}
    latest = max(codes, key=lambda version: snapshot.ledger.predicted_ms[codes[version]][::-1])
    code = codes[_choose(query, "version", codes, latest)]
    return describe_window(snapshot, view, code, question)


def _rejections(log: RejectionLog) -> Json:
    kinds = [
        {
            "stream": stream,
            "cause": cause.name,
            "events": rejected.events,
            "last_at": format_time(rejected.last_ms),
            "examples": [
                {"at": format_time(at_ms), **place, "detail": detail}
                for at_ms, place, detail in rejected.examples
            ],
        }
        for (stream, cause), rejected in log.recent.items()
    ]
    return {"rejections": kinds}


def _refuse_others(query: Mapping[str, str], known: Collection[str]) -> None:
    if unknown := query.keys() - known:
        message = f"{min(unknown)} is not a parameter; use {', '.join(known)}"
        raise RefusalError(HTTPStatus.BAD_REQUEST, message)


def _choose(query: Mapping[str, str], key: str, known: Collection[str], default: str | None) -> str:
    chosen = query.get(key, default)
    if chosen in known:
        return str(chosen)
    listed = ", ".join(list(known)[:_MOST_LISTED]) + " and more" * (len(known) > _MOST_LISTED)
    if chosen is None:
        raise RefusalError(HTTPStatus.BAD_REQUEST, f"give a {key}; use one of {listed}")
    raise RefusalError(HTTPStatus.NOT_FOUND, f"no such {key}; use one of {listed}")


def _number(
    query: Mapping[str, str], key: str, least: float = -math.inf, most: float = math.inf
) -> float | None:
    if key not in query:
        return None
    try:
        if math.isfinite(value := float(query[key])) and least <= value <= most:
            return value
    except ValueError:
        pass
    limits = f" from {least} to {most}" * math.isfinite(least)
    raise RefusalError(HTTPStatus.BAD_REQUEST, f"{key} must be a number{limits}")
