"""The route that accepts a new normal."""

from http import HTTPStatus

from aiohttp import web

from monitor.web.board import Board
from monitor.web.writes import RefusalError, find_watch, until_saved

_FILTERS = ("model", "version", "metric", "class", "segment", "value")


async def reset_baselines(board: Board, request: web.Request) -> web.Response:
    watch, wanted = find_watch(board, request.match_info["task"]), dict(request.query)
    if not wanted.keys() <= set(_FILTERS):
        raise RefusalError(HTTPStatus.BAD_REQUEST, f"choose only by {', '.join(_FILTERS)}")
    reset = await until_saved(
        watch.reset_baselines(lambda key: wanted.items() <= key.labels().items())
    )
    if not reset:
        raise RefusalError(HTTPStatus.NOT_FOUND, "no learned baseline matches")
    return web.json_response({"reset": reset})
