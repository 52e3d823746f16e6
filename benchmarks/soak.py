"""Agents come and go for twenty minutes, among faults, through the proxy and a bare relay.

Each request must end as its fault says, and the proxy's memory must be flat in the second half.
Run it as `python -m benchmarks.soak [--corpus DIR] [--minutes N]`.
"""

import argparse
import asyncio
import re
import signal
import sys
import time
from collections import Counter
from itertools import count
from pathlib import Path
from random import Random
from statistics import median

import aiohttp
import uvloop

from benchmarks.speed import runs
from benchmarks.speed.client import new_headers, new_session
from benchmarks.speed.runs import AgentRun
from benchmarks.speed.servers import Server, start_provider, start_proxy, start_relay
from benchmarks.speed.shapes import Request
from benchmarks.speed.table import HEADING, Row, ratio_row

_AGENTS = 40
_TURNS = 10
"""Of each agent, from anywhere in its run. So one request in ten is cold."""
_SECONDS_A_TURN = 1.0
_FLAT = 0.03
_STREAM = "?chunks=8&seconds=0.2"
# What the request asks of the provider, and how it must end for the client.
_CASES = {
    "answer": ("", 200),
    "stream": (_STREAM, 200),
    "rate limit": ("?status=429", 429),
    "provider error": ("?status=500", 500),
    "rejection": ("?status=400", 400),
    "broken stream": (f"{_STREAM}&breaks=1", "broken"),
    "client leaves": ("?chunks=50&seconds=5", "left"),
    "truncated body": ("", 200),
}
_WEIGHTS = 60, 34, 1, 1, 1, 1, 1, 1
_COUNTED = re.compile(r"^ffec_requests_total\{.*\} (\S+)$", re.MULTILINE)


class Tally:
    def __init__(self) -> None:
        self.sent: Counter[str] = Counter()
        self.lost: Counter[str] = Counter()
        self.seconds: list[float] = []
        self.megabytes: list[float] = []


async def _send(
    session: aiohttp.ClientSession, request: Request, headers: dict[str, str], case: str
) -> int | str:
    body = request.body[:-9] if case == "truncated body" else request.body
    try:
        async with session.post(
            request.path + _CASES[case][0], data=body, headers=headers
        ) as reply:
            if case == "client leaves":
                await reply.content.readany()
                reply.close()
                return "left"
            await reply.read()
            return reply.status
    except aiohttp.ClientPayloadError:
        return "broken"
    except aiohttp.ClientError as error:
        return type(error).__name__


async def _soak(tallies: dict[Server, Tally], agents: list[AgentRun], seconds: float) -> None:
    deadline, random, tags = time.monotonic() + seconds, Random(0), count()
    proxy = next(iter(tallies))
    sessions = {server: new_session(server) for server in tallies}

    async def take_turn(request: Request, headers: dict[str, str]) -> None:
        [case] = random.choices(list(_CASES), _WEIGHTS)
        for server, tally in tallies.items():
            started = time.perf_counter()
            ending = await _send(sessions[server], request, headers, case)
            tally.sent[case] += 1
            if ending != _CASES[case][1]:
                tally.lost[f"{case}: {ending}"] += 1
            elif case == "answer":
                tally.seconds.append(time.perf_counter() - started)

    async def one_after_another() -> None:
        while time.monotonic() < deadline:
            agent, headers = random.choice(agents).tagged(next(tags)), new_headers()
            first = random.randrange(len(agent.turns))
            for turn in range(first, min(first + _TURNS, len(agent.turns))):
                await asyncio.sleep(random.uniform(0, 2 * _SECONDS_A_TURN))
                await take_turn(agent.request(turn), headers)

    async def watch() -> None:
        for reading in range(1, 101):
            await asyncio.sleep(deadline - seconds * (1 - reading / 100) - time.monotonic())
            for server, tally in tallies.items():
                tally.megabytes.append(server.megabytes())
            if reading % 10 == 5:
                proxy.process.send_signal(signal.SIGHUP)

    await asyncio.gather(watch(), *(one_after_another() for _ in range(_AGENTS)))
    await asyncio.sleep(1)
    async with sessions[proxy].get("/metrics") as reply:
        counted = sum(map(float, _COUNTED.findall(await reply.text())))
    if uncounted := tallies[proxy].sent.total() - int(counted):
        tallies[proxy].lost["not in the metrics"] = uncounted
    for session in sessions.values():
        await session.close()


def _rows(ours: Tally, bare: Tally) -> list[Row]:
    faults = ours.sent.total() - ours.sent["answer"] - ours.sent["stream"]
    tenths = [
        [median(tally.megabytes[start : start + 10]) for start in range(0, 100, 10)]
        for tally in (ours, bare)
    ]
    listed = [", ".join(f"{reading:.0f}" for reading in readings) for readings in tenths]
    turn = ratio_row("median turn", median(ours.seconds), median(bare.seconds), 1.5)
    return [
        Row(
            f"requests lost, of {ours.sent.total():,} with {faults:,} faults and 10 reloads",
            f"{dict(ours.lost) or 0}; the relay {dict(bare.lost) or 0}",
            "0",
            not ours.lost,
        ),
        Row(
            "memory in each tenth",
            f"{listed[0]} MB; the relay {listed[1]}",
            f"within {_FLAT:.0%} over the second half",
            max(tenths[0][5:]) <= tenths[0][5] * (1 + _FLAT),
        ),
        Row(turn.measure, turn.result),
    ]


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--corpus", type=Path, metavar="DIR", help="holds long-*.jsonl.xz")
    parser.add_argument("--minutes", type=float, default=20)
    arguments = parser.parse_args()
    agents = [agent for agents in runs.load(arguments.corpus).values() for agent in agents]
    source = arguments.corpus or "generated samples, as no --corpus is given"
    print(f"{arguments.minutes:g} minutes on {len(agents)} runs, from {source}.", flush=True)
    with (
        start_provider() as provider,
        start_proxy(provider) as proxy,
        start_relay(provider) as relay,
    ):
        tallies = {proxy: Tally(), relay: Tally()}
        uvloop.run(_soak(tallies, agents, 60 * arguments.minutes))
    rows = _rows(*tallies.values())
    print(HEADING, *rows, sep="\n")
    return 0 if all(row.met is not False for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
