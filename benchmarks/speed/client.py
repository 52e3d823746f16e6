"""Sends requests and times them. A reply that was not optimised in `live` stops the run."""

import secrets
import time
from collections.abc import Mapping
from contextlib import closing
from http.client import HTTPConnection

import aiohttp

from benchmarks.speed.servers import Server
from benchmarks.speed.shapes import Request


class Caller:
    """One client on one connection. Its key is new, so the proxy's memos hold nothing for it."""

    def __init__(self, server: Server) -> None:
        self._connection = HTTPConnection("127.0.0.1", server.port, timeout=300)
        self._connection.connect()
        self._headers = new_headers()

    def seconds(self, request: Request) -> float:
        started = time.perf_counter()
        self._connection.request("POST", request.path, request.body, self._headers)
        reply = self._connection.getresponse()
        reply.read()
        elapsed = time.perf_counter() - started
        check(reply.status, dict(reply.getheaders()))
        return elapsed

    def close(self) -> None:
        self._connection.close()


def replay(server: Server, requests: list[Request]) -> list[float]:
    """Each request's seconds, for a client that the server has not met."""
    with closing(Caller(server)) as caller:
        return [caller.seconds(request) for request in requests]


def new_headers() -> dict[str, str]:
    return {"content-type": "application/json", "authorization": f"Bearer {secrets.token_hex()}"}


def new_session(server: Server) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(server.url, connector=aiohttp.TCPConnector(limit=0))


async def post(session: aiohttp.ClientSession, request: Request, headers: dict[str, str]) -> float:
    started = time.perf_counter()
    async with session.post(request.path, data=request.body, headers=headers) as reply:
        await reply.read()
    check(reply.status, reply.headers)
    return time.perf_counter() - started


def check(status: int, headers: Mapping[str, str]) -> None:
    summary = headers.get("x-ffec", "mode=live")
    if status != 200 or "mode=live" not in summary or "failure" in summary:
        raise RuntimeError(f"a request failed, so its time means nothing: {status}, {summary}")
