"""Puts the endpoints together, and runs them on uvicorn."""

import gc
import os
import sys
import tempfile
from contextlib import ExitStack

import uvicorn
from fastapi import FastAPI
from starlette.types import ASGIApp, Receive, Scope, Send

from app import log
from app.api.admin import admin_router
from app.api.health import health_router
from app.api.proxy import proxy
from app.metrics import SHARED_FOLDER
from app.service import Service
from app.settings import Settings, load_settings

_OURS = frozenset({"healthz", "readyz", "metrics", "admin"})
_KEEP_ALIVE_SECONDS = 95
"""Longer than clients and load balancers keep theirs, so that they close first."""
_SWITCH_SECONDS = 0.001
"""How long an optimising thread may keep the event loop waiting for the interpreter."""


def create_app(settings: Settings) -> ASGIApp:
    service = Service(settings)
    api = FastAPI(lifespan=lambda _: service.running(), openapi_url=None, redirect_slashes=False)
    api.include_router(health_router(service))
    api.include_router(admin_router(service))

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        # A mistyped admin path is ours too: relaying it would hand the token to a provider.
        if scope["type"] != "http" or scope["path"].lstrip("/").partition("/")[0] in _OURS:
            await api(scope, receive, send)
        else:
            await proxy(service, scope, receive, send)

    return app


def worker() -> ASGIApp:
    """Each process reads the settings for itself; `serve` leaves flags in the environment."""
    app = create_app(load_settings())
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.freeze()  # A full collection over the imported modules would stall every stream.
    return app


def serve(settings: Settings) -> None:
    with ExitStack() as stack:
        if settings.workers > 1:
            folder = tempfile.TemporaryDirectory(prefix="ffec-metrics-")
            os.environ[SHARED_FOLDER] = stack.enter_context(folder)
        uvicorn.run(
            "app.server:worker",
            factory=True,
            host=settings.host,
            port=settings.port,
            workers=settings.workers,
            ws="none",
            log_config=log.CONFIG,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=settings.shutdown_grace_seconds,
        )
