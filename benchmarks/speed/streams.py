"""Streams: many at once, and one beside requests that are heavy to optimise."""

import asyncio
import re
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from http.client import HTTPConnection
from statistics import median, quantiles

import uvloop

from benchmarks.speed import samples
from benchmarks.speed.client import check, new_headers, new_session, post, replay
from benchmarks.speed.servers import Server, start_proxy
from benchmarks.speed.shapes import SHAPES, Request, chat
from benchmarks.speed.table import Bench, Row, ratio_row

_STREAMS = 500
_CHUNKS = 40
_ROUNDS = 5
_SENT = re.compile(rb'"sent":([\d.]+)')
_QUESTION = chat([{"role": "user", "content": "Why is the sky blue? " * 50}])


def concurrent(bench: Bench) -> Iterator[Row]:
    request = replace(_QUESTION, path=f"{_QUESTION.path}?chunks={_CHUNKS}&seconds=2")
    with start_proxy(bench.provider) as proxy:
        cpu: dict[Server, list[float]] = {proxy: [], bench.relay: []}
        p99: dict[Server, list[float]] = {proxy: [], bench.relay: []}
        for server in [*cpu] * _ROUNDS:
            before = server.cpu_seconds()
            durations = uvloop.run(_at_once(server, request))
            cpu[server].append((server.cpu_seconds() - before) / _STREAMS)
            p99[server].append(quantiles(durations, n=100)[-1])
    measure = f"CPU a stream, {_STREAMS} at once, {_CHUNKS} chunks in 2 s"
    yield ratio_row(measure, median(cpu[proxy]), median(cpu[bench.relay]), most=1.25)
    measure = "p99 duration of those streams"
    yield ratio_row(measure, median(p99[proxy]), median(p99[bench.relay]), most=1.3)


def lateness(bench: Bench) -> Iterator[Row]:
    """A second stream, through the idle relay, shows how much of it is the machine's."""
    conversation = samples.of_size(bench.conversations, 20_000_000)[0]
    heavy = [shape(conversation) for shape in SHAPES.values()] * 2
    done = threading.Event()
    with start_proxy(bench.provider) as proxy, ThreadPoolExecutor(2 + len(heavy)) as threads:
        replay(proxy, [_QUESTION])
        watching = [threads.submit(_delays, server, done) for server in (proxy, bench.relay)]
        try:
            list(threads.map(lambda request: replay(proxy, [request]), heavy))
        finally:
            done.set()
        ours, bare = (stream.result() for stream in watching)
    yield Row(
        f"latest chunk of a stream, beside {len(heavy)} cold 20 MB requests",
        f"{max(ours):.0f} ms (median {median(ours):.0f}; the idle relay's latest {max(bare):.0f})",
        "100 ms",
        max(ours) <= 100,
    )


def _delays(server: Server, done: threading.Event) -> list[float]:
    """Milliseconds from the provider to us, for a chunk every ten."""
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=300)) as connection:
        path = f"{_QUESTION.path}?chunks=360000&seconds=3600"
        connection.request("POST", path, _QUESTION.body, new_headers())
        reply = connection.getresponse()
        check(reply.status, dict(reply.getheaders()))
        delays = []
        while not done.is_set():
            if sent := _SENT.search(reply.readline()):
                delays.append(1000 * (time.monotonic() - float(sent[1])))
        return delays


async def _at_once(server: Server, request: Request) -> list[float]:
    async with new_session(server) as session:
        return await asyncio.gather(
            *(post(session, request, new_headers()) for _ in range(_STREAMS))
        )
