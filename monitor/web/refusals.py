"""How a route says no, and the reasons that several routes share."""

import asyncio
import json
from concurrent.futures import Future
from http import HTTPStatus
from typing import TypeVar

from aiohttp import web

from monitor.daemon.watch import UnavailableError, Watch
from monitor.web.board import Board

SAVE_TIMEOUT_S = 30.0
Result = TypeVar("Result")


class RefusalError(web.HTTPError):
    def __init__(self, status: HTTPStatus, message: str, headers: dict[str, str] | None = None):
        self.status_code, text = status, json.dumps({"error": message})
        super().__init__(text=text, content_type="application/json", headers=headers)


def retry_later(message: str) -> RefusalError:
    return RefusalError(HTTPStatus.SERVICE_UNAVAILABLE, message, {"Retry-After": "1"})


def find_watch(board: Board, request: web.Request) -> Watch:
    task, tasks = request.match_info["task"], board.config.tasks
    if task not in tasks:
        raise RefusalError(HTTPStatus.NOT_FOUND, f"no such task; use one of {', '.join(tasks)}")
    if (watch := board.watches.get(task)) is None:
        raise retry_later("the state is being opened")
    return watch


async def until_saved(change: Future[Result] | asyncio.Future[Result]) -> Result:
    try:
        async with asyncio.timeout(SAVE_TIMEOUT_S):
            return await asyncio.wrap_future(change)
    except (UnavailableError, TimeoutError) as error:
        raise retry_later(str(error) or "it was not saved in time") from None
