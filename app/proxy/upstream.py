"""The upstream's side of an exchange. Its failures are translated here, and never retried here:
a request that was sent may be billed, whatever became of the connection.

The transport is used without a client, so there is no cookie jar, redirect or default header.
"""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from functools import partial
from urllib.parse import quote

import aiohttp
import httpx
from httpx_aiohttp import AiohttpTransport

from app.proxy import headers
from app.proxy.headers import Headers
from app.proxy.session import open_session
from app.settings import Settings

_AS_WRITTEN = "".join(map(chr, range(0x21, 0x7F))).replace("#", "")


class UpstreamError(Exception):
    def __init__(self, timed_out: bool) -> None:
        self.timed_out = timed_out


class Reply:
    def __init__(self, response: httpx.Response) -> None:
        self.status = response.status_code
        self.headers = headers.of_reply(self.status, response.headers.raw)
        self._response = response
        self._rest = response.aiter_raw()
        self._held: list[bytes] = []

    async def peek(self, limit: int) -> bytes:
        """The start of the body, which `chunks` will still give."""
        with _translated():
            while sum(map(len, self._held)) < limit and (chunk := await anext(self._rest, b"")):
                self._held.append(chunk)
        return b"".join(self._held)

    async def chunks(self) -> AsyncIterator[bytes]:
        for chunk in self._held:
            yield chunk
        with _translated():
            async for chunk in self._rest:
                yield chunk

    async def aclose(self) -> None:
        await self._response.aclose()


class Upstream:
    def __init__(self, settings: Settings) -> None:
        context = httpx.create_ssl_context()
        self._transport = AiohttpTransport(context, client=partial(open_session, context))
        timeout = {
            "connect": settings.connect_timeout_seconds,
            "read": settings.read_timeout_seconds,
        }
        self._extensions = {"timeout": timeout}

    async def send(
        self, method: str, url: str, query: bytes, sent: Headers, body: bytes | AsyncIterator[bytes]
    ) -> Reply:
        if isinstance(body, bytes):
            sent = headers.without(sent, b"content-length")
        if query:
            url += "?" + quote(query, _AS_WRITTEN)
        with _translated():
            request = httpx.Request(
                method, url, headers=sent, content=body, extensions=self._extensions
            )
            return Reply(await self._transport.handle_async_request(request))

    async def aclose(self) -> None:
        await self._transport.aclose()


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (httpx.TimeoutException, TimeoutError):
        raise UpstreamError(timed_out=True) from None
    except (httpx.HTTPError, aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError):
        raise UpstreamError(timed_out=False) from None
