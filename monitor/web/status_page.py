"""The root route: the status page for a browser, and text for anything else."""

from aiohttp import web

from monitor.notify.messages import details
from monitor.page import status_html
from monitor.web.board import Board


def add_status_page(app: web.Application, board: Board) -> None:
    html = status_html()

    async def index(request: web.Request) -> web.Response:
        if "text/html" in request.headers.get("Accept", ""):
            return web.Response(text=html, content_type="text/html")
        problems = [f"{task}: {problem}" for task, problem in board.problems().items()]
        firing = [
            f"FIRING {task}: {notice.summary}\n{details(notice)}"
            for task, watch in board.watches.items()
            for notice in watch.snapshot.mail.firing.values()
        ]
        routes = "".join(
            f"{route.method:5}{route.resource.canonical}\n"
            for route in app.router.routes()
            if route.resource and route.method != "HEAD"
        )
        paragraphs = ["recallwatch", *problems, *(firing or ["No alert is firing."]), routes]
        return web.Response(text="\n\n".join(paragraphs))

    app.router.add_get("/", index)
