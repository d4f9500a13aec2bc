"""What the routes that change state share."""

import asyncio
from concurrent.futures import Future
from http import HTTPStatus
from typing import TypeVar

from aiohttp import web

from monitor.watch import UnavailableError, Watch
from monitor.web.board import Board

SAVE_TIMEOUT_S = 30.0
Result = TypeVar("Result")


class RefusalError(Exception):
    def __init__(self, status: HTTPStatus, message: str, **headers: str) -> None:
        self.response = web.json_response({"error": message}, status=status, headers=headers)


def retry_later(message: str) -> RefusalError:
    return RefusalError(HTTPStatus.SERVICE_UNAVAILABLE, message, **{"Retry-After": "1"})


def find_watch(board: Board, task: str) -> Watch:
    tasks = board.config.tasks
    if task not in tasks:
        raise RefusalError(HTTPStatus.NOT_FOUND, f"no such task; use one of {', '.join(tasks)}")
    if (watch := board.watches.get(task)) is None:
        raise retry_later("the state is being opened")
    return watch


async def until_saved(change: Future[Result]) -> Result:
    try:
        async with asyncio.timeout(SAVE_TIMEOUT_S):
            return await asyncio.wrap_future(change)
    except (UnavailableError, TimeoutError) as error:
        raise retry_later(str(error) or "it was not saved in time") from None
