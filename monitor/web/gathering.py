"""Takes requests of one event together, as decoding one costs as much as decoding hundreds."""

import asyncio
import contextlib
import itertools

from monitor.config.task import Stream
from monitor.core.events import INVALID, Block
from monitor.daemon.solo import SoloWatch
from monitor.decode.mapping import TooManyEventsError
from monitor.decode.payloads import Payloads, joined

_Lot = dict[asyncio.Future[Block | None], Payloads]


class Gatherer:
    """A stream's requests gather for as long as the lot before them is being saved."""

    def __init__(self) -> None:
        self._lots: dict[tuple[SoloWatch, Stream], tuple[_Lot, asyncio.Task[None]]] = {}

    def submit(
        self, watch: SoloWatch, stream: Stream, payload: Payloads
    ) -> asyncio.Future[Block | None]:
        """Gives the event once it is saved, or None if the request must be taken on its own."""
        if (watch, stream) not in self._lots:
            self._lots[watch, stream] = {}, asyncio.create_task(self._run(watch, stream))
        answer: asyncio.Future[Block | None] = asyncio.Future()
        waiting, _ = self._lots[watch, stream]
        waiting[answer] = payload
        answer.add_done_callback(lambda _: waiting.pop(answer, None))  # If its request gives up.
        return answer

    async def _run(self, watch: SoloWatch, stream: Stream) -> None:
        waiting, _ = self._lots[watch, stream]
        while lot := dict(waiting):
            waiting.clear()
            try:
                blocks = await _save(watch, stream, list(lot.values()))
            except Exception as error:
                for answer in lot:
                    if not answer.cancelled():
                        answer.set_exception(error)
                continue
            for answer, block in itertools.zip_longest(lot, blocks):
                if not answer.cancelled():
                    answer.set_result(block)
        del self._lots[watch, stream]


async def _save(watch: SoloWatch, stream: Stream, lot: list[Payloads]) -> list[Block]:
    """Saves nothing if one is a batch, or is invalid: a block explains only its first faults."""
    with contextlib.suppress(TooManyEventsError):
        block = watch.decoders[stream].decode(joined(lot), max_events=len(lot))
        if not (block.events["kind"] == INVALID).any():
            parts = [Block(block.events[index : index + 1]) for index in range(len(lot))]
            await asyncio.wrap_future(watch.submit(stream, block, parts))
            return parts
    return []
