"""The yardstick: FastAPI and httpx on the aiohttp transport, relaying bytes and nothing more."""

import os

import httpx
from fastapi import FastAPI, Request
from fastapi.responses import StreamingResponse
from httpx_aiohttp import AiohttpTransport
from starlette.background import BackgroundTask

_HOP_BY_HOP = {"host", "connection", "transfer-encoding"}


def create() -> FastAPI:
    app = FastAPI(openapi_url=None)
    transport = AiohttpTransport(limits=httpx.Limits(max_connections=None))
    upstream = os.environ["ANTHROPIC_UPSTREAM_URL"]
    client = httpx.AsyncClient(base_url=upstream, transport=transport, timeout=600)

    @app.get("/readyz")
    async def ready() -> None:
        pass

    @app.post("/{path:path}")
    async def relay(path: str, request: Request) -> StreamingResponse:
        asked = client.build_request(
            "POST",
            f"/{path}",
            params=request.url.query,
            headers={k: v for k, v in request.headers.items() if k not in _HOP_BY_HOP},
            content=await request.body(),
        )
        reply = await client.send(asked, stream=True)
        return StreamingResponse(
            reply.aiter_raw(),
            reply.status_code,
            {k: v for k, v in reply.headers.items() if k not in _HOP_BY_HOP},
            background=BackgroundTask(reply.aclose),
        )

    return app
