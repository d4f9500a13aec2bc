"""Events posted to the daemon, each request answered only once it is on disk."""

import asyncio
import time

import aiohttp

from benchmarks.backlog import PREDICTION
from benchmarks.measure import cost_of, events_counted, fresh_daemon, report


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
    cost.cpu_seconds -= idle.cpu_seconds
    return cost


def http(_broker, _topics, runs):
    """Predictions over HTTP, by events a request and open connections."""
    for size, connections, events in ((1000, 4, 2_000_000), (1, 32, 10_000), (1, 1, 1000)):
        lines = [
            PREDICTION % (f"{n:036}", "2027-01-01T00:00:00.000Z", 1, 0.9, "eu-west")
            for n in range(events)
        ]
        bodies = ["\n".join(lines[n : n + size]).encode() for n in range(0, events, size)]
        costs = [time_posts(bodies, events, connections) for _ in range(runs)]
        report(f"{size} each, on {connections}", events, costs)
