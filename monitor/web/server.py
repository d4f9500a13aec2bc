"""Serves the routes from a thread of their own."""

import asyncio
import contextlib
import os
import threading
from collections.abc import Iterator
from functools import partial

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from structlog.typing import FilteringBoundLogger

from monitor.config.task import STREAMS
from monitor.errors import UserError
from monitor.web.access import check_access
from monitor.web.api import add_api_routes
from monitor.web.board import WEDGED, Board
from monitor.web.connections import Gate
from monitor.web.ingest import Ingest
from monitor.web.metrics.scraper import Scraper
from monitor.web.refusals import RefusalError
from monitor.web.status_page import add_status_page

# Longer than the 60 seconds for which load balancers commonly keep an idle connection.
IDLE_CONNECTION_S = 75.0
# Leaves descriptors for the state under the usual limit of 1,024.
MAX_CONNECTIONS = 512
_PROBES = ("/-/healthy", "/-/ready")
_SAFE_HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


async def _add_safe_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_SAFE_HEADERS)


def _build_app(board: Board, log: FilteringBoundLogger) -> web.Application:
    scraper, ingest = Scraper(board), Ingest(board)

    async def metrics(_: web.Request) -> web.Response:
        body = await asyncio.to_thread(scraper.scrape)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def healthy(_: web.Request) -> web.Response:
        if board.is_wedged:
            return web.Response(status=503, text=f"{WEDGED}\n")
        return web.Response(text="healthy\n")

    async def ready(request: web.Request) -> web.Response:
        problems = board.problems(may_be_stale=request.query.get("stale") == "ok")
        reasons = "".join(f"{task}: {problem}\n" for task, problem in problems.items())
        try:
            check_access(board.config.web, request)
        except RefusalError:
            reasons = reasons and "not ready\n"  # The reasons name tasks, brokers and files.
        return web.Response(status=503 if reasons else 200, text=reasons or "ready\n")

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            if request.path not in _PROBES:
                check_access(board.config.web, request)
            return await handler(request)
        except (web.HTTPException, ConnectionError):
            raise
        except Exception:
            log.exception("request failed", path=request.path)
            raise

    app = web.Application(middlewares=[guard])
    app.on_response_prepare.append(_add_safe_headers)
    add_status_page(app, board)
    app.router.add_get("/metrics", metrics)
    app.router.add_get("/-/healthy", healthy)
    app.router.add_get("/-/ready", ready)
    add_api_routes(app, board)
    for stream in STREAMS:
        app.router.add_post(f"/api/v1/tasks/{{task}}/{stream}", partial(ingest.handle, stream))
    return app


@contextlib.contextmanager
def serve(board: Board, log: FilteringBoundLogger) -> Iterator[None]:
    """Raises UserError if the address cannot be had."""
    listen = board.config.web.listen
    runner = web.AppRunner(
        _build_app(board, log),
        access_log=None,
        auto_decompress=False,  # It takes a gzip stream that was cut off for a whole one.
        shutdown_timeout=1,
        keepalive_timeout=IDLE_CONNECTION_S,
    )
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        loop.run_until_complete(runner.setup())
        assert runner.server is not None
        gate = Gate(board, runner.server, MAX_CONNECTIONS, log)
        try:
            server = loop.run_until_complete(loop.create_server(gate, *listen))
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise UserError(f"cannot listen on {listen}: {reason}; use another address") from None
        board.address = listen._replace(port=server.sockets[0].getsockname()[1])
        thread = threading.Thread(target=loop.run_forever, name="web", daemon=True)
        thread.start()
        try:
            yield
        finally:
            loop.call_soon_threadsafe(server.close)
            asyncio.run_coroutine_threadsafe(gate.close(), loop).result()
            asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
