"""The read-only JSON routes."""

import asyncio
import json
import math
from collections.abc import Callable, Collection, Mapping
from functools import partial
from http import HTTPStatus

from aiohttp import web

from monitor.config.task import STREAMS
from monitor.config.values import format_time
from monitor.core.snapshot import Snapshot
from monitor.evaluation.live import describe_briefly, describe_firing, describe_window
from monitor.evaluation.model import Question
from monitor.evaluation.scoring import Json
from monitor.web.board import Board
from monitor.web.writes import RefusalError, find_watch

_PARAMETERS = ("model", "version", "window", *Question._fields)
_MOST_LISTED = 20


def add_api_routes(app: web.Application, board: Board) -> None:
    async def tasks(_: web.Request) -> web.Response:
        return await _answer(partial(_tasks, board))

    async def evaluation(request: web.Request) -> web.Response:
        name = request.match_info["task"]
        return await _answer(
            partial(_evaluation, name, find_watch(board, name).snapshot, request.query)
        )

    app.router.add_get("/api/v1/tasks", tasks)
    app.router.add_get("/api/v1/tasks/{task}/evaluation", evaluation)


async def _answer(describe: Callable[[], Json]) -> web.Response:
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
        "alerts": describe_firing(snapshot),
        "models": describe_briefly(snapshot),
    }


def _evaluation(task: str, snapshot: Snapshot, query: Mapping[str, str]) -> Json:
    if unknown := sorted(query.keys() - set(_PARAMETERS)):
        message = f"{unknown[0]} is not a parameter; use {', '.join(_PARAMETERS)}"
        raise RefusalError(HTTPStatus.BAD_REQUEST, message)
    question = Question(_number(query, "threshold"), _number(query, "target_recall", 0, 1))
    longest = max(snapshot.config.windows, key=lambda window: (not window.delay_ms, window.span_ms))
    view = snapshot.windows[_choose(query, "window", snapshot.windows, longest.name)]
    if not view.series:
        raise RefusalError(HTTPStatus.NOT_FOUND, f"{task} has no recent predictions")
    models = sorted({series.model for series in view.series.values()})
    model = _choose(query, "model", models, models[0] if len(models) == 1 else None)
    codes = {series.version: code for code, series in view.series.items() if series.model == model}
    latest = max(codes, key=lambda version: snapshot.ledger.predicted_ms[codes[version]][::-1])
    code = codes[_choose(query, "version", codes, latest)]
    return {"task": task, **describe_window(snapshot, view, code, question)}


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
