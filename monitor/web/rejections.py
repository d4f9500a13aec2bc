"""The route that says why recent events were rejected."""

from aiohttp import web

from monitor.config.values import format_time
from monitor.web.board import Board
from monitor.web.writes import find_watch


async def list_rejections(board: Board, request: web.Request) -> web.Response:
    recent = find_watch(board, request.match_info["task"]).rejections.recent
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
        for (stream, cause), rejected in recent.items()
    ]
    return web.json_response({"rejections": kinds})
