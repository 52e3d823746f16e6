"""An agent's turns through two builds of the proxy. They take each turn one after the other."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from statistics import median

from benchmarks.released import released_source
from benchmarks.speed import samples
from benchmarks.speed.client import Caller
from benchmarks.speed.servers import Server, start_proxy
from benchmarks.speed.shapes import SHAPES, chat
from benchmarks.speed.table import Bench, Row, ratio_row

_REPLAYS = 12


def pins(bench: Bench) -> Iterator[Row]:
    with (
        start_proxy(bench.provider) as ours,
        start_proxy(bench.provider, OPTIMIZER_PINS="false") as other,
    ):
        yield from side_by_side(bench, "a warm turn, against one without pins", ours, other, 1.05)


def ledger(bench: Bench) -> Iterator[Row]:
    """By CPU time, since its thread works after the reply has gone."""
    with (
        start_proxy(bench.provider) as ours,
        start_proxy(bench.provider, OPTIMIZER_LEDGER="off") as other,
    ):
        measure = "CPU for a turn, against one without the ledger"
        yield from side_by_side(bench, measure, ours, other, 1.03, by_cpu=True)


def release(bench: Bench) -> Iterator[Row]:
    with (
        released_source() as source,
        start_proxy(bench.provider) as ours,
        start_proxy(bench.provider, PYTHONPATH=source) as other,
    ):
        yield from side_by_side(bench, "a turn, against the last release's", ours, other, 1.0)


def side_by_side(
    bench: Bench, measure: str, ours: Server, other: Server, most: float, by_cpu: bool = False
) -> Iterator[Row]:
    longest = max(bench.conversations, key=lambda conversation: len(chat(conversation).body))
    for name, shape in SHAPES.items():
        times: dict[Server, list[float]] = {ours: [], other: []}
        cpu = {server: -server.cpu_seconds() for server in times}
        for replay in range(_REPLAYS):
            # Its own call ids, so that every turn has a pin to write.
            conversation = samples.with_call_ids(longest, f"{name}{replay}")
            with ExitStack() as stack:
                callers = {server: stack.enter_context(closing(Caller(server))) for server in times}
                for request in map(shape, samples.turns(conversation)):
                    for server in reversed(times) if replay % 2 else times:
                        times[server].append(callers[server].seconds(request))
        first, second = ((cpu[s] + s.cpu_seconds()) * 1000 / len(times[s]) for s in times)
        if by_cpu:
            yield ratio_row(f"{measure}, {name}", first / 1000, second / 1000, most)
            continue
        note = f"; mean CPU {first:.2f} against {second:.2f}"
        yield ratio_row(f"{measure}, {name}", *map(median, times.values()), most, note)
