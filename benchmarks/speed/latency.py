"""One request at a time: an agent's turns, a large request, and one ten times as large."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.speed import samples
from benchmarks.speed.client import replay
from benchmarks.speed.servers import Server, start_proxy
from benchmarks.speed.shapes import SHAPES, Request, chat
from benchmarks.speed.table import Bench, Row, ratio_row

_REPLAYS = 7
_MEGABYTE = 1_000_000


def turns(bench: Bench) -> Iterator[Row]:
    longest = max(bench.conversations, key=lambda conversation: len(chat(conversation).body))
    with start_proxy(bench.provider) as proxy:
        for name, shape in SHAPES.items():
            requests = [*map(shape, samples.turns(longest))]
            times: dict[Server, list[float]] = {proxy: [], bench.relay: []}
            cpu = {server: -server.cpu_seconds() for server in times}
            for _ in range(_REPLAYS):
                for server, seconds in times.items():
                    seconds += replay(server, requests)
            ours, bare = ((cpu[s] + s.cpu_seconds()) * 1000 / len(times[s]) for s in times)
            largest = len(requests[-1].body) // 1000
            yield ratio_row(
                f"median turn of {len(requests)}, up to {largest} kB, {name}",
                median(times[proxy]),
                median(times[bench.relay]),
                most=2.2,
                note=f"; mean CPU {ours:.2f} against {bare:.2f}",
            )


def megabyte(bench: Bench) -> Iterator[Row]:
    """A second proxy on the same pin store stands for a restarted worker."""
    histories = samples.of_size(bench.conversations, _MEGABYTE)
    with (
        TemporaryDirectory() as folder,
        start_proxy(bench.provider, OPTIMIZER_STATE_DIR=folder) as proxy,
        start_proxy(bench.provider, OPTIMIZER_STATE_DIR=folder) as restarted,
    ):
        for name, shape in SHAPES.items():
            times = []
            for number in range(_REPLAYS):  # With its own call ids, a conversation has no pins.
                tag = f"{name}{number}"
                first, *later = (shape(samples.with_call_ids(each, tag)) for each in histories)
                times.append(replay(proxy, [first]))
                proxy.await_rest()
                times[-1] += replay(restarted, later)
            unpinned, pinned, warm = map(median, zip(*times, strict=True))
            cold = f"{_size(first)} agent request, cold, {name}"
            yield Row(cold, f"{1000 * unpinned:.0f} ms", "150 ms", unpinned <= 0.15)
            yield ratio_row(f"cold with its pins stored, {name}", pinned, unpinned, most=0.33)
            yield Row(f"one turn more, {name}", f"{1000 * warm:.1f} ms", "15 ms", warm <= 0.015)


def scaling(bench: Bench) -> Iterator[Row]:
    base = samples.of_size(bench.conversations, _MEGABYTE)[0]
    endless = samples.endless(bench.conversations)
    larger = {
        "bytes": chat(samples.lengthened(base, 10)),
        "messages": chat([next(endless) for _ in range(10 * len(base))]),
    }
    small = chat(base)
    base_seconds, base_memory = _cost(bench, small)
    for name, request in larger.items():
        seconds, memory = _cost(bench, request)
        ratios = seconds / base_seconds, memory / base_memory
        yield Row(
            f"ten times the {name} ({_size(small)} to {_size(request)})",
            f"time {ratios[0]:.1f}x ({1000 * seconds:,.0f} ms), "
            f"memory {ratios[1]:.1f}x ({memory:.0f} MB)",
            "12x each",
            max(ratios) <= 12,
        )


def _size(request: Request) -> str:
    return f"{len(request.body) / _MEGABYTE:.2f} MB"


def _cost(bench: Bench, request: Request) -> tuple[float, float]:
    """Cold seconds, and the most that a new process's memory rises for the request."""
    with start_proxy(bench.provider) as proxy, ThreadPoolExecutor(1) as thread:
        replay(proxy, [chat(bench.conversations[0][:20])])
        resting = peak = proxy.megabytes()
        first = thread.submit(replay, proxy, [request])
        while not first.done():
            time.sleep(0.001)
            peak = max(peak, proxy.megabytes())
        first.result()
        seconds = []
        for _ in range(3):
            proxy.await_rest()
            seconds += replay(proxy, [request])
    return median(seconds), peak - resting
