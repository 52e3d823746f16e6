"""Requests a second, from agents that replay whole conversations without a pause."""

import asyncio
import time
from collections.abc import Iterator
from itertools import cycle

import uvloop

from benchmarks.speed import samples
from benchmarks.speed.client import new_headers, new_session, post
from benchmarks.speed.servers import Server, start_proxy
from benchmarks.speed.shapes import SHAPES, Request
from benchmarks.speed.table import Bench, Row

_AGENTS = 32
_WARM_UP_SECONDS = 2
_SECONDS = 8


def throughput(bench: Bench) -> Iterator[Row]:
    replays = [
        [*map(shape, samples.turns(conversation))]
        for conversation in bench.conversations
        for shape in SHAPES.values()
    ]
    sizes = [len(request.body) for requests in replays for request in requests]
    measure = f"requests a second, {_AGENTS} agents, mean {sum(sizes) // len(sizes) // 1000} kB"
    yield Row(f"{measure}, bare relay", _rate(bench.relay, replays))
    for workers, name in (1, "one worker"), (2, "two workers"):
        with start_proxy(bench.provider, workers) as proxy:
            yield Row(f"the same, {name}", _rate(proxy, replays))


def _rate(server: Server, replays: list[list[Request]]) -> str:
    uvloop.run(_load(server, replays, _WARM_UP_SECONDS))
    cpu, started = server.cpu_seconds(), time.monotonic()
    done = uvloop.run(_load(server, replays, _SECONDS))
    cpu, seconds = server.cpu_seconds() - cpu, time.monotonic() - started
    return f"{done / seconds:,.0f} (CPU {1000 * cpu / done:.2f} ms each)"


async def _load(server: Server, replays: list[list[Request]], seconds: float) -> int:
    waiting, deadline = cycle(replays), time.monotonic() + seconds

    async def agent() -> int:
        done = 0
        while True:
            # A connection a conversation, so that the kernel spreads them over the workers.
            async with new_session(server) as session:
                headers = new_headers()
                for request in next(waiting):
                    if time.monotonic() > deadline:
                        return done
                    await post(session, request, headers)
                    done += 1

    return sum(await asyncio.gather(*(agent() for _ in range(_AGENTS))))
