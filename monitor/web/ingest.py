"""The routes that take events."""

import asyncio
import gzip
import io
import zlib
from http import HTTPStatus

import numpy as np
from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError

from monitor.config.task import Stream
from monitor.core.events import FILTERED, INVALID, Block
from monitor.daemon.solo import SoloWatch
from monitor.decode.decoder import explain
from monitor.decode.mapping import TooManyEventsError
from monitor.sources.http_body import MAX_BODY_EVENTS, BadBodyError, split_body, with_headers
from monitor.web.board import Board
from monitor.web.gathering import Gatherer
from monitor.web.refusals import RefusalError, find_watch, retry_later, until_saved

MAX_BODY_BYTES = 16 << 20
BODY_TIMEOUT_S = 30.0
# Of bodies being read and events being saved, over all requests.
MAX_BYTES_IN_FLIGHT = 256 << 20
MAX_LISTED_REJECTIONS = 1000
_GATHERED_BYTES = 16 << 10


class Ingest:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._bytes_in_flight, self._gatherer = 0, Gatherer()

    async def handle(self, stream: Stream, request: web.Request) -> web.Response:
        body = bytearray()
        try:
            self._find_watch(request, stream)  # To refuse before the body is read.
            await self._read(request, body)
            watch = self._find_watch(request, stream)  # A reload may have replaced it.
            encoding = request.headers.get("Content-Encoding", "identity").lower()
            return _reply(await self._take(watch, stream, request, _unzip(body, encoding)))
        except BadBodyError as error:
            raise RefusalError(HTTPStatus.BAD_REQUEST, str(error)) from None
        except TooManyEventsError as error:
            raise RefusalError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, str(error)) from None
        finally:
            self._bytes_in_flight -= len(body)

    async def _take(
        self, watch: SoloWatch, stream: Stream, request: web.Request, body: bytes
    ) -> Block:
        decoder, payloads = watch.decoders[stream], split_body(body)
        if decoder.headers:
            payloads = with_headers(payloads, request.raw_headers)
        is_small = len(payloads.records) == 1 and len(payloads.data) <= _GATHERED_BYTES
        if is_small and (
            block := await until_saved(self._gatherer.submit(watch, stream, payloads))
        ):
            return block
        block = decoder.decode(payloads, MAX_BODY_EVENTS)
        await until_saved(watch.submit(stream, block, [block]))
        return block

    def _find_watch(self, request: web.Request, stream: Stream) -> SoloWatch:
        watch, task = find_watch(self._board, request), request.match_info["task"]
        if topic := watch.config.topics.get(stream):
            raise RefusalError(HTTPStatus.CONFLICT, f"{task} reads its {stream} from topic {topic}")
        assert isinstance(watch, SoloWatch)  # A cluster has a topic for every stream.
        return watch

    async def _read(self, request: web.Request, body: bytearray) -> None:
        _check_size(request.content_length or 0)
        try:
            async with asyncio.timeout(BODY_TIMEOUT_S):
                async for part in request.content.iter_any():
                    body += part
                    self._bytes_in_flight += len(part)
                    _check_size(len(body))
                    if self._bytes_in_flight > MAX_BYTES_IN_FLIGHT:
                        raise retry_later("too many events are being sent at once")
        except TimeoutError:
            message = f"the body took over {BODY_TIMEOUT_S:g} seconds to arrive"
            raise RefusalError(HTTPStatus.REQUEST_TIMEOUT, message) from None
        except (web.RequestPayloadError, HttpProcessingError):
            message = "the body does not match its stated length"
            raise RefusalError(HTTPStatus.BAD_REQUEST, message) from None


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        message = f"the body is over {MAX_BODY_BYTES} bytes; send it in parts"
        raise RefusalError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)


def _unzip(body: bytearray, encoding: str) -> bytes:
    if encoding == "identity":
        return bytes(body)
    if encoding != "gzip":
        raise RefusalError(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "send the body as it is, or gzipped")
    try:
        unzipped = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_BODY_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise RefusalError(HTTPStatus.BAD_REQUEST, "the body is not one whole gzip file") from None
    _check_size(len(unzipped))
    return unzipped


def _reply(block: Block) -> web.Response:
    kinds = block.events["kind"]
    invalid, filtered = np.flatnonzero(kinds == INVALID), int((kinds == FILTERED).sum())
    rejected = []
    for index in invalid[:MAX_LISTED_REJECTIONS].tolist():
        cause, detail = explain(block, index)
        rejected.append({"index": index, "cause": cause.name, "detail": detail})
    counts = {"accepted": len(kinds) - len(invalid) - filtered, "invalid": len(invalid)}
    return web.json_response(
        counts | ({"filtered": filtered} if filtered else {}) | {"rejected": rejected},
        status=HTTPStatus.OK if len(invalid) < len(kinds) else HTTPStatus.BAD_REQUEST,
    )
