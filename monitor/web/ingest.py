"""The routes that take events."""

import asyncio
import hmac
from http import HTTPStatus
from typing import cast

import numpy as np
from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError

from monitor.config.task import Stream
from monitor.core.events import INVALID, Block
from monitor.decode.decoder import explain
from monitor.sources.http_body import BadBodyError, TooManyEventsError, split_body
from monitor.watch import UnavailableError, Watch
from monitor.web.board import Board

MAX_BODY_BYTES = 16 << 20
BODY_TIMEOUT_S = 30.0
SAVE_TIMEOUT_S = 30.0
# Of bodies being read and events being saved, over all requests.
MAX_BYTES_IN_FLIGHT = 256 << 20
MAX_LISTED_REJECTIONS = 1000


class RefusalError(Exception):
    def __init__(self, status: HTTPStatus, message: str, **headers: str) -> None:
        self.response = web.json_response({"error": message}, status=status, headers=headers)


def _retry_later(message: str) -> RefusalError:
    return RefusalError(HTTPStatus.SERVICE_UNAVAILABLE, message, **{"Retry-After": "1"})


class Ingest:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._bytes_in_flight = 0

    async def handle(self, request: web.Request) -> web.Response:
        stream = cast(Stream, request.match_info["stream"])
        body = bytearray()
        try:
            self._authorize(request)
            self._find_watch(request.match_info["task"], stream)
            await self._read(request, body)
            watch = self._find_watch(request.match_info["task"], stream)
            return _reply(await _save(watch, stream, body))
        except RefusalError as refusal:
            return refusal.response
        finally:
            self._bytes_in_flight -= len(body)

    def _authorize(self, request: web.Request) -> None:
        token = self._board.config.web.token
        if token is None:
            # Any web page could otherwise post to a daemon on its reader's own machine.
            if "Origin" in request.headers:
                raise RefusalError(HTTPStatus.FORBIDDEN, "a browser may not send events")
            return
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        tokens = (
            text.strip().encode(errors="replace") for text in (given, token.get_secret_value())
        )
        if not (hmac.compare_digest(*tokens) and scheme.lower() == "bearer"):
            raise RefusalError(
                HTTPStatus.UNAUTHORIZED,
                "send the header Authorization: Bearer TOKEN, with the config's web.token",
                **{"WWW-Authenticate": "Bearer"},
            )

    def _find_watch(self, task: str, stream: Stream) -> Watch:
        tasks = self._board.config.tasks
        if task not in tasks:
            raise RefusalError(HTTPStatus.NOT_FOUND, f"no such task; use one of {', '.join(tasks)}")
        if topic := tasks[task].topics.get(stream):
            raise RefusalError(HTTPStatus.CONFLICT, f"{task} reads its {stream} from topic {topic}")
        if (watch := self._board.watches.get(task)) is None:
            raise _retry_later("the state is being opened")
        return watch

    async def _read(self, request: web.Request, body: bytearray) -> None:
        too_large = f"the body is over {MAX_BODY_BYTES} bytes; send it in parts"
        if (request.content_length or 0) > MAX_BODY_BYTES:
            raise RefusalError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, too_large)
        try:
            async with asyncio.timeout(BODY_TIMEOUT_S):
                async for part in request.content.iter_any():
                    body += part
                    self._bytes_in_flight += len(part)
                    if len(body) > MAX_BODY_BYTES:
                        raise RefusalError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, too_large)
                    if self._bytes_in_flight > MAX_BYTES_IN_FLIGHT:
                        raise _retry_later("too many events are being sent at once")
        except TimeoutError:
            message = f"the body took over {BODY_TIMEOUT_S:g} seconds to arrive"
            raise RefusalError(HTTPStatus.REQUEST_TIMEOUT, message) from None
        except (web.RequestPayloadError, HttpProcessingError):
            message = "the body does not match its Content-Encoding or its length"
            raise RefusalError(HTTPStatus.BAD_REQUEST, message) from None


async def _save(watch: Watch, stream: Stream, body: bytearray) -> Block:
    try:
        block = watch.decoders[stream].decode(split_body(bytes(body)))
        async with asyncio.timeout(SAVE_TIMEOUT_S):
            await asyncio.wrap_future(watch.submit(stream, block))
    except BadBodyError as error:
        raise RefusalError(HTTPStatus.BAD_REQUEST, str(error)) from None
    except TooManyEventsError as error:
        raise RefusalError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, str(error)) from None
    except (UnavailableError, TimeoutError) as error:
        raise _retry_later(str(error) or "the events were not saved in time") from None
    return block


def _reply(block: Block) -> web.Response:
    invalid = np.flatnonzero(block.events["kind"] == INVALID)
    rejected = []
    for index in invalid[:MAX_LISTED_REJECTIONS].tolist():
        cause, detail = explain(block, index)
        rejected.append({"index": index, "cause": cause.name, "detail": detail})
    accepted = len(block.events) - len(invalid)
    return web.json_response(
        {"accepted": accepted, "invalid": len(invalid), "rejected": rejected},
        status=HTTPStatus.OK if accepted else HTTPStatus.BAD_REQUEST,
    )
