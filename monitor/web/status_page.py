"""The routes of the status page: HTML for a browser, and text for anything else."""

import hashlib
from pathlib import PurePosixPath

from aiohttp import web

from monitor.notify.messages import details
from monitor.page.files import POLICY, static_files
from monitor.web.board import Board

_POLICY = (
    f"{POLICY}; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "frame-ancestors 'none'"
)
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_ROUTES = """GET  /                 in a browser, the status page
GET  /metrics
GET  /-/healthy
GET  /-/ready
GET  /api/v1/tasks
GET  /api/v1/tasks/TASK/evaluation
GET  /api/v1/tasks/TASK/rejections
POST /api/v1/tasks/TASK/predictions
POST /api/v1/tasks/TASK/labels
POST /api/v1/tasks/TASK/baselines/reset
"""


def add_page_routes(app: web.Application, board: Board) -> None:
    files = static_files()  # Read now, so that an upgrade on disk cannot mix two releases.

    async def index(request: web.Request) -> web.Response:
        headers = {"Vary": "Accept", "Content-Security-Policy": _POLICY}
        if "text/html" in request.headers.get("Accept", ""):
            return web.Response(text=files["index.html"], content_type="text/html", headers=headers)
        return web.Response(text=_status_text(board), headers=headers)

    async def static(request: web.Request) -> web.Response:
        name = request.match_info["name"]
        content_type = _TYPES.get(PurePosixPath(name).suffix)
        if name not in files or content_type is None:
            raise web.HTTPNotFound
        etag = hashlib.sha256(files[name].encode()).hexdigest()[:32]
        headers = {"Cache-Control": "no-cache", "ETag": f'"{etag}"'}
        if any(held.value == etag for held in request.if_none_match or ()):
            raise web.HTTPNotModified(headers=headers)
        return web.Response(text=files[name], content_type=content_type, headers=headers)

    app.router.add_get("/", index)
    app.router.add_get("/static/{name}", static)


def _status_text(board: Board) -> str:
    paragraphs = [f"{task}: {problem}" for task, problem in board.problems().items()]
    firing = [
        f"FIRING {task}: {notice.summary}\n{details(notice)}"
        for task, watch in board.watches.items()
        for notice in watch.snapshot.mail.firing.values()
    ]
    return "\n\n".join(["recallwatch", *paragraphs, *(firing or ["No alert is firing."]), _ROUTES])
