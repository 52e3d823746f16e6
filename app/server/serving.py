"""Puts the endpoints together, and runs them on uvicorn in one or more workers."""

import gc
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from socket import socket
from typing import Any

import uvicorn
from fastapi import FastAPI
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from .. import log
from ..accounting.metrics import SHARED_FOLDER
from ..settings.load import Settings
from .admin import admin_router, health_router
from .admission import raise_file_limit
from .client import Connection
from .exchange import proxy
from .reloading import Coordinator, ReadAgain, SupervisorLink, Worker, serve_workers

_OWN_PATHS = frozenset({"healthz", "readyz", "metrics", "admin"})
_KEEP_ALIVE_SECONDS = 95
"""Longer than clients and load balancers keep theirs, so that they close first."""
_SWITCH_SECONDS = 0.001
"""How long an optimising thread may keep the event loop waiting for the interpreter."""
IDLE_SECONDS = 30
BUSY_SECONDS = 300
"""Seconds between full collections: `IDLE_SECONDS` if no request is open, else this."""
_YOUNG_OBJECTS = 5_000
"""More than a usual request holds, so that most objects are freed before they are looked at."""
_NEVER = 2**31 - 1

UVICORN: dict[str, Any] = {
    "http": Connection,
    "ws": "none",
    "log_config": log.CONFIG,
    "access_log": False,
    "proxy_headers": False,
    "server_header": False,
    "date_header": False,
    "timeout_keep_alive": _KEEP_ALIVE_SECONDS,
    # The default of 5 s kills a worker that is only slow to start on a busy machine.
    "timeout_worker_healthcheck": 20,
}


def create_app(settings: Settings, read_again: ReadAgain = lambda same: (same, ())) -> ASGIApp:
    """A whole proxy in this process, for a caller that runs the server itself."""
    coordinator = Coordinator(settings, read_again)
    worker = Worker(settings, coordinator.status, coordinator.reload)
    coordinator.participants.append(worker)
    return _endpoints(worker)


def _endpoints(worker: Worker) -> ASGIApp:
    api = FastAPI(
        lifespan=lambda _: worker.service.running(), openapi_url=None, redirect_slashes=False
    )
    api.include_router(health_router(worker))
    api.include_router(admin_router(worker))

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        # A mistyped admin path is ours too: relaying it would hand the token to a provider.
        if scope["type"] != "http" or scope["path"].lstrip("/").partition("/")[0] in _OWN_PATHS:
            await api(scope, receive, send)
        else:
            await proxy(worker.service, scope, receive, send)

    return app


def _start_worker(link: SupervisorLink, supervised: bool) -> ASGIApp:
    if supervised:
        # A signal to the whole group reaches the supervisor too, and one reload is enough.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    app = _endpoints(link.join())
    sys.setswitchinterval(_SWITCH_SECONDS)
    # Only young objects are collected automatically. `Collector` runs the full collections.
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS, gc.get_threshold()[1], _NEVER)
    return Collector(app)


def serve(settings: Settings, read_again: ReadAgain) -> None:
    raise_file_limit()
    link = serve_workers(Coordinator(settings, read_again))
    start_worker = partial(_start_worker, link, supervised=settings.workers > 1)
    signal.signal(signal.SIGHUP, lambda *_: link.reload_later())
    options: dict[str, Any] = {
        **UVICORN,
        "factory": True,
        "host": settings.host,
        "port": settings.port,
        "workers": settings.workers,
        "timeout_graceful_shutdown": settings.shutdown_grace_seconds,
        "ssl_certfile": settings.tls_cert_file,
        "ssl_keyfile": settings.tls_key_file,
    }
    if settings.workers == 1:
        uvicorn.run(start_worker, **options)
        return
    with tempfile.TemporaryDirectory(prefix="ffec-metrics-") as folder:
        os.environ[SHARED_FOLDER] = folder
        config = uvicorn.Config(start_worker, **options)
        supervisor = _Supervisor(config, [config.bind_socket()], link)
        supervisor.run()
    if any(process.exitcode == STARTUP_FAILURE for process in supervisor.processes):
        sys.exit(STARTUP_FAILURE)


class _Supervisor(Multiprocess):
    def __init__(self, config: uvicorn.Config, sockets: list[socket], link: SupervisorLink) -> None:
        super().__init__(config, sockets)
        self._link = link

    def handle_hup(self) -> None:
        """uvicorn would replace the workers, and lose their memos."""
        self._link.reload_later()

    def terminate_all(self) -> None:
        """While we hold the port, new clients would wait out the drain for nobody to answer."""
        super().terminate_all()
        for listener in self.sockets:
            listener.close()


class Collector:
    """Moves full garbage collections to moments when no request is open.

    A full collection walks the memos while it holds the interpreter, so every stream would pause.
    Only a failed request leaves a reference cycle, so waiting costs little memory.
    """

    def __init__(
        self,
        app: ASGIApp,
        collect: Callable[[], object] = gc.collect,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._app, self._collect, self._clock = app, collect, clock
        self._open = 0
        self._last = clock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_request = scope["type"] == "http"
        self._open += is_request
        try:
            await self._app(scope, receive, send)
        finally:
            self._open -= is_request
            if self._clock() - self._last >= (BUSY_SECONDS if self._open else IDLE_SECONDS):
                self._collect()
                self._last = self._clock()
