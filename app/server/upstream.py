"""The upstream's side of an exchange: an aiohttp session with no cookies, redirects or decoding.

A failed connection is never retried here, because a request that was sent may have been billed.
"""

import asyncio
import base64
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from urllib.parse import quote
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError
from yarl import URL

from ..log import log
from ..settings.load import Settings
from . import headers
from .admission import OutOfFiles, ran_out
from .headers import Headers

_LARGEST_WRITE = 2 << 20
"""A write is copied and encrypted on the event loop, while every other stream waits."""
_AS_WRITTEN = "".join(c for c in map(chr, range(0x21, 0x7F)) if c not in '"#<>')
_NOT_OURS_TO_ADD = "User-Agent", "Accept", "Accept-Encoding", "Content-Type"
_IDLE_SECONDS = 4
"""Under the five at which common servers close, so that we do not send into a closing socket."""
_TIMER_SECONDS = 0.002
"""How early the event loop may run a timer."""
_LONGEST_HEADER = 1 << 16


class UpstreamError(Exception):
    def __init__(self, timed_out: bool) -> None:
        self.timed_out = timed_out


class Reply:
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self.status = response.status
        self.headers = headers.of_reply(self.status, list(response.raw_headers))
        self._response = response
        self._held: list[bytes] = []

    async def peek(self, limit: int) -> bytes:
        """The start of the body, which `chunks` will still give."""
        content = self._response.content
        with _translated():
            while sum(map(len, self._held)) < limit and (chunk := await content.readany()):
                self._held.append(chunk)
        return b"".join(self._held)

    async def chunks(self) -> AsyncIterator[bytes]:
        for chunk in self._held:
            yield chunk
        with _translated():
            while chunk := await self._response.content.readany():
                yield chunk

    async def aclose(self) -> None:
        """A connection whose reply is unfinished is closed, and any other is used again."""
        self._response.release()


class Upstream:
    def __init__(self, settings: Settings) -> None:
        self._context = httpx.create_ssl_context()
        self._forward_proxy = _forward_proxy()
        connect, read = settings.connect_timeout_seconds, settings.read_timeout_seconds
        self._timeout = aiohttp.ClientTimeout(connect=connect, sock_connect=connect, sock_read=read)

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        """A session belongs to the event loop, so it cannot be made before the loop runs."""
        return _open_session(self._context)

    async def send(
        self, method: str, url: str, sent: Headers, body: bytes | AsyncIterator[bytes]
    ) -> Reply:
        if isinstance(body, bytes):
            sent = headers.without(sent, b"content-length")
            if len(body) > _LARGEST_WRITE:
                sent.append((b"content-length", b"%d" % len(body)))
                body = _in_pieces(body)
        address = URL(url, encoded=True)
        proxy, proxy_headers = self._tunnel_to(address)
        with _translated():
            response = await self._session.request(
                method,
                address,
                headers=httpx.Headers(sent).items(),
                skip_auto_headers=_NOT_OURS_TO_ADD,
                data=body or None,
                allow_redirects=False,
                auto_decompress=False,
                timeout=self._timeout,
                proxy=proxy,
                proxy_headers=proxy_headers,
            )
        return Reply(response)

    async def aclose(self) -> None:
        await self._session.close()

    def _tunnel_to(self, address: URL) -> tuple[str | None, dict[str, str] | None]:
        """Plain HTTP is never tunnelled, since the forward proxy could read the client's key."""
        proxy = self._forward_proxy
        if not proxy or address.scheme != "https" or proxy_bypass(address.raw_authority):
            return None, None
        if not proxy.raw_auth:
            return str(proxy.url), None
        credentials = base64.b64encode(b":".join(proxy.raw_auth)).decode()
        return str(proxy.url), {"Proxy-Authorization": f"Basic {credentials}"}


def full_url(url: str, query: bytes) -> str:
    """The URL exactly as it will be sent, which is what a signature must cover."""
    normalised = str(httpx.URL(url))
    return f"{normalised}?{quote(query, _AS_WRITTEN)}" if query else normalised


async def _in_pieces(body: bytes) -> AsyncIterator[bytes]:
    for start in range(0, len(body), _LARGEST_WRITE):
        yield body[start : start + _LARGEST_WRITE]
        await asyncio.sleep(0)


def _forward_proxy() -> httpx.Proxy | None:
    """The HTTPS_PROXY that the providers' SDKs would have used."""
    url = getproxies().get("https")
    if not url:
        return None
    with suppress(ValueError, httpx.InvalidURL):
        proxy = httpx.Proxy(url if "://" in url else f"http://{url}")
        if proxy.url.scheme in ("http", "https"):
            return proxy
    log("forward_proxy_ignored", {"remedy": "set HTTPS_PROXY to an http:// URL"}, warning=True)
    return None


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise UpstreamError(timed_out=True) from None
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
        if ran_out(error):
            raise OutOfFiles from None
        raise UpstreamError(timed_out=False) from None


def _open_session(context: ssl.SSLContext) -> aiohttp.ClientSession:
    """The session keeps no cookie, and takes no password from a `.netrc` file."""
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS, ssl=context)
    handler: type[ResponseHandler] = _Handler
    connector._factory = partial(handler, loop=asyncio.get_running_loop())
    return aiohttp.ClientSession(
        connector=connector,
        cookie_jar=aiohttp.DummyCookieJar(),
        response_class=_Response,
        max_field_size=_LONGEST_HEADER,
    )


class _Handler(ResponseHandler):
    """aiohttp's protocol, fixed where a faulty upstream would hang it."""

    _last_heard = 0.0

    def _reschedule_timeout(self) -> None:
        """aiohttp makes a new timer for each chunk. Ours looks at the time when it goes off."""
        self._last_heard = self._loop.time()
        if self._read_timeout_handle is None:
            super()._reschedule_timeout()

    def _on_read_timeout(self) -> None:
        self._read_timeout_handle = None
        left = self._last_heard + (self._read_timeout or 0) - self._loop.time()
        if left > _TIMER_SECONDS:
            self._read_timeout_handle = self._loop.call_later(left, self._on_read_timeout)
        else:
            super()._on_read_timeout()

    def pause_writing(self) -> None:
        """The read timeout starts only once a request is sent, which it may never be."""
        super().pause_writing()
        self.start_timeout()

    def resume_writing(self) -> None:
        self._drop_timeout()
        super().resume_writing()

    def close(self) -> None:
        """Closing waits for unsent bytes, so it would keep the socket and finish the request."""
        if self.transport and self.transport.get_write_buffer_size():
            self.abort()
        super().close()

    def set_exception(self, exc: BaseException, *cause: BaseException) -> None:
        """Whoever reads the body is not told of a bad chunk, and would wait for ever."""
        if isinstance(exc, HttpProcessingError):
            self._break_body()
        super().set_exception(exc, *cause)

    def connection_lost(self, exc: BaseException | None) -> None:
        """A reset would pass for the end of a body that has no length."""
        if exc:
            self._break_body()
        super().connection_lost(exc)

    def _break_body(self) -> None:
        if self._payload is not None and not self._payload.is_eof():
            self._payload.set_exception(aiohttp.ClientPayloadError("the reply broke off"))


class _Response(aiohttp.ClientResponse):
    async def start(self, connection: Connection) -> aiohttp.ClientResponse:
        await super().start(connection)
        if not 200 <= self.status < 600:
            raise aiohttp.ClientPayloadError("the status is not one that can be relayed")
        return self
