"""Events posted to the daemon, each request answered only once it is on disk."""

import asyncio
import time

import aiohttp

from benchmarks.backlog import History, stamp_of
from benchmarks.measure import cost_of, events_counted, fresh_daemon, report, verdict


async def post_all(url, bodies, connections):
    async def post_share(session, share):
        for body in share:
            async with session.post(url, data=body) as response:
                assert response.status == 200
                await response.read()

    async with aiohttp.ClientSession() as session:
        await asyncio.gather(
            *(post_share(session, bodies[n::connections]) for n in range(connections))
        )


def time_posts(bodies, events, connections):
    with fresh_daemon({}) as daemon:
        url = f"http://{daemon.start().address}/api/v1/tasks/fraud/predictions"
        started_at = time.perf_counter()
        idle = cost_of(daemon.process, started_at)
        asyncio.run(post_all(url, bodies, connections))
        cost = cost_of(daemon.process, started_at)
        assert events_counted(daemon) == events
    return cost.since(idle)


def http(_broker, _topics, runs, scale):
    """Predictions over HTTP, by events a request and open connections."""
    for size, connections, full_size in ((1000, 4, 2_000_000), (1, 32, 10_000), (1, 1, 1000)):
        events = round(full_size * scale)
        lines = History(events).predictions(slice(None), stamp_of(time.time() * 1000))
        bodies = [b"\n".join(lines[n : n + size]) for n in range(0, events, size)]
        costs = [time_posts(bodies, events, connections) for _ in range(runs)]
        rate = report(f"{size} each, on {connections}", events, costs)
        if size > 1:
            print(f"  Against 200,000 a second in batches: {verdict(rate >= 200_000)}")
