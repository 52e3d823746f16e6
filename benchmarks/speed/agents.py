"""Many long agent runs, interleaved on one worker."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import cycle, islice
from statistics import median

import uvloop

from benchmarks.speed import runs, samples
from benchmarks.speed.client import Caller, new_headers, new_session, post, replay
from benchmarks.speed.runs import AgentRun
from benchmarks.speed.servers import Server, start_proxy
from benchmarks.speed.shapes import SHAPES, chat
from benchmarks.speed.table import Bench, Row, ratio_row

_CROWD = 1_000
_CROWD_BYTES = 400_000
_CROWD_TURNS = 3
_MANY_MESSAGES = 4_000
_WARM_SHARE = 0.1


def interleaved(bench: Bench) -> Iterator[Row]:
    """Every turn of every run: first one at a time, and then with all the runs at once."""
    for name, agents in runs.load(bench.corpus).items():
        with start_proxy(bench.provider) as proxy:
            times, sizes = _one_at_a_time(agents, [proxy, bench.relay])
            measure = f"{name}, {len(sizes):,} turns of {len(agents)} runs"
            measure += f", median {median(sizes) // 1000:.0f} kB: a turn"
            yield ratio_row(measure, *map(median, times), most=1.5)
            ours, bare = (_all_at_once(agents, server) for server in (proxy, bench.relay))
        result = (
            f"{ours[0] / bare[0]:.2f}x ({ours[0]:.0f} against {bare[0]:.0f}; "
            f"CPU {ours[1]:.2f} ms against {bare[1]:.2f} ms)"
        )
        yield Row(f"{name}, all at once: turns a second", result, "0.5x", ours[0] * 2 >= bare[0])


def _one_at_a_time(
    agents: list[AgentRun], servers: list[Server]
) -> tuple[list[list[float]], list[int]]:
    times: list[list[float]] = [[] for _ in servers]
    sizes = []
    with ExitStack() as stack:
        callers = [stack.enter_context(closing(Caller(server))) for server in servers]
        for turn in range(max(len(agent.turns) for agent in agents)):
            for number, agent in enumerate(agents):
                if turn < len(agent.turns):
                    request = agent.tagged(f"a{number}").request(turn)
                    sizes.append(len(request.body))
                    for caller, seconds in zip(callers, times, strict=True):
                        seconds.append(caller.seconds(request))
    return times, sizes


def _all_at_once(agents: list[AgentRun], server: Server) -> tuple[float, float]:
    """Turns a second, and milliseconds of the server's CPU for each."""

    async def play(agent: AgentRun) -> None:
        async with new_session(server) as session:
            headers = new_headers()
            for turn in range(len(agent.turns)):
                await post(session, agent.request(turn), headers)

    async def play_all() -> None:
        await asyncio.gather(*(play(agent.tagged(f"b{n}")) for n, agent in enumerate(agents)))

    turns = sum(len(agent.turns) for agent in agents)
    cpu, started = server.cpu_seconds(), time.monotonic()
    uvloop.run(play_all())
    return turns / (time.monotonic() - started), 1000 * (server.cpu_seconds() - cpu) / turns


def crowd(bench: Bench) -> Iterator[Row]:
    """Each agent has a key of its own, so no memo serves two of them."""
    long_enough = [
        (agent, turn)
        for agents in runs.load(bench.corpus).values()
        for agent in agents
        if (turn := agent.first_turn_of(_CROWD_BYTES)) is not None
        and turn + _CROWD_TURNS < len(agent.turns)
    ]
    everyone = [
        (agent.tagged(number), turn, new_headers())
        for number, (agent, turn) in enumerate(islice(cycle(long_enough), _CROWD))
    ]

    async def one_round(proxy: Server, later: int) -> None:
        async with new_session(proxy) as session:
            for agent, turn, headers in everyone:
                await post(session, agent.request(turn + later), headers)

    spent = []
    with start_proxy(bench.provider) as proxy:
        for later in range(1 + _CROWD_TURNS):
            before = proxy.cpu_seconds()
            uvloop.run(one_round(proxy, later))
            spent.append(1000 * (proxy.cpu_seconds() - before) / _CROWD)
        memory = proxy.megabytes()
    cold, *warm = spent
    yield Row(
        f"{_CROWD:,} interleaved conversations of {_CROWD_BYTES // 1000} kB",
        f"CPU a turn {cold:.1f} ms cold, then {', '.join(f'{ms:.1f}' for ms in warm)} ms; "
        f"{memory:.0f} MB",
        "warm, in 330 MB",
        max(warm) < cold / 3 and memory <= 330,
    )


def warm_share(bench: Bench) -> Iterator[Row]:
    messages = list(islice(samples.endless(bench.conversations), _MANY_MESSAGES + 40))
    last_turns = samples.turns(messages)[-12:]
    huge_log = samples.with_a_log(bench.conversations[0], 4_000_000)
    cases = {
        f"{_MANY_MESSAGES:,} messages, {name}": map(shape, last_turns)
        for name, shape in SHAPES.items()
    }
    cases["one log of 4 MB"] = map(chat, samples.turns(huge_log)[1:13])
    for name, lazy_requests in cases.items():
        requests = list(lazy_requests)
        with start_proxy(bench.provider) as proxy:
            cold, *warm = replay(proxy, requests)
        share = median(warm) / cold
        result = f"{share:.1%} ({1000 * median(warm):.0f} ms against {1000 * cold:,.0f} ms)"
        yield Row(f"a warm turn against a cold one, {name}", result, "10%", share < _WARM_SHARE)
