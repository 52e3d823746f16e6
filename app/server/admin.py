"""The proxy's own endpoints: probes and metrics, which anyone may read, and the admin API."""

import asyncio
import secrets
import time

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import ValidationError

from ffec import Mode
from ffec.caching.ttl import TrafficKind, TtlStats

from ..log import log
from ..settings.routes import Route, shown_route
from ..settings.tables import PolicyTable, Table
from ..stores import StoreError, Unconfirmed
from ..stores.overrides import EVERY_ROUTE
from .reloading import Worker
from .service import Service

_LARGEST_BODY = 1_024
_UNSHOWN = {*PolicyTable.model_fields, "routes", "redis_url", "ledger_url", "model_url"}
_UNSHOWN |= {"admin_token", "client_token"}


class _ModeChange(Table):
    mode: Mode


def health_router(worker: Worker) -> APIRouter:
    router = APIRouter()

    @router.api_route("/healthz", methods=["GET", "HEAD"])
    async def healthz() -> dict[str, str]:
        return {"status": "ok"}

    @router.api_route("/readyz", methods=["GET", "HEAD"])
    async def readyz() -> dict[str, object]:
        """Always 200: a degraded proxy still serves every request."""
        service, status = worker.service, worker.status
        routes = service.router.routes
        problems = [
            f"route {name}: the {routes[name].scorer} scorer is missing, so old messages stay whole"
            for name in service.degraded
        ]
        if service.modes.problem:
            problems.append("overrides cannot be read, so the last known modes hold")
        if service.pins.problem:
            problems.append("pins cannot be read or written, so a change of policy is not safe")
        if service.accounts.ledger_problem:
            problems.append(service.accounts.ledger_problem)
        if status.problem:
            problems.append("the last reload was refused, so earlier settings hold; see the log")
        if status.needs_restart:
            problems.append(f"a restart is needed to apply {', '.join(status.needs_restart)}")
        return {"status": "degraded", "problems": problems} if problems else {"status": "ok"}

    @router.get("/metrics")
    async def metrics() -> Response:
        worker.service.accounts.flush()
        page = await run_in_threadpool(worker.service.metrics.render)
        return Response(page, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return router


def admin_router(worker: Worker) -> APIRouter:
    async def authorise(request: Request) -> None:
        token = worker.service.settings.admin_token
        if not token or not token.get_secret_value().strip():
            raise HTTPException(403, "The admin API is off. Set ADMIN_TOKEN and restart to use it.")
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        expected = token.get_secret_value().strip().encode()
        matches = secrets.compare_digest(given.strip().encode("latin-1"), expected)
        if not matches or scheme.lower() != "bearer":
            advice = "Send the header Authorization: Bearer <ADMIN_TOKEN>."
            raise HTTPException(401, advice, {"WWW-Authenticate": "Bearer"})

    async def change(request: Request, name: str) -> dict[str, object]:
        mode = await _requested_mode(request) if request.method == "PUT" else None
        service = worker.service
        before, caller = service.modes.overrides.get(name), request.client and request.client.host
        line = {"route": name, "from": before, "to": mode, "caller": caller}
        try:
            await service.modes.set(name, mode)
        except StoreError as error:
            log("mode_change_failed", line | {"problem": str(error)}, warning=True)
            result = "Nothing was changed"
            if isinstance(error, Unconfirmed):
                result = "The change may or may not have been made, so send it again"
            raise HTTPException(503, f"{result}: {error}.") from None
        log("mode_changed", line)
        modes = {name: service.modes.of(route) for name, route in service.router.routes.items()}
        return {"overrides": service.modes.overrides, "modes": modes}

    router = APIRouter(prefix="/admin", dependencies=[Depends(authorise)])

    @router.get("/cache")
    async def cache() -> dict[str, object]:
        return {"routes": await asyncio.to_thread(_shown_ttl_stats, worker.service)}

    @router.get("/config")
    async def config() -> dict[str, object]:
        service, status = worker.service, worker.status
        settings = service.settings
        return {
            **settings.model_dump(exclude=_UNSHOWN),
            "mode": settings.mode or Mode.SHADOW,
            "forced_off": settings.forced_off,
            **{f"{name}_upstream_url": url for name, url in settings.upstreams().items()},
            "overrides": service.modes.overrides,
            "override_store": "redis" if settings.redis_url else "file",
            "override_store_problem": service.modes.problem,
            "reload_problem": status.problem,
            "needs_restart": status.needs_restart,
            "routes": {
                name: _shown_route(service, route) for name, route in service.router.routes.items()
            },
        }

    @router.post("/reload")
    async def reload() -> dict[str, object]:
        status = await asyncio.to_thread(worker.reload)
        if status.problem:
            code = 422 if status.file_is_bad else 503
            raise HTTPException(code, f"Nothing was changed: {status.problem}")
        service = worker.service
        versions = {name: service.version(route) for name, route in service.router.routes.items()}
        return {"needs_restart": status.needs_restart, "policy_versions": versions}

    @router.api_route("/mode", methods=["PUT", "DELETE"])
    async def global_mode(request: Request) -> dict[str, object]:
        return await change(request, EVERY_ROUTE)

    @router.api_route("/routes/{name}/mode", methods=["PUT", "DELETE"])
    async def route_mode(request: Request, name: str) -> dict[str, object]:
        service = worker.service
        # The override of a route that has left the file can still be deleted.
        stale = request.method == "DELETE" and name in service.modes.overrides
        if name == EVERY_ROUTE or not (name in service.router.routes or stale):
            raise HTTPException(
                404, f"No such route. There are: {', '.join(service.router.routes)}."
            )
        return await change(request, name)

    return router


async def _requested_mode(request: Request) -> Mode:
    """The content type is ignored, since `curl -d` labels every body as a form."""
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > _LARGEST_BODY:
            break
    try:
        return _ModeChange.model_validate_json(body).mode
    except ValidationError:
        raise HTTPException(
            422, 'Send {"mode": M}, where M is "off", "shadow" or "live".'
        ) from None


def _shown_route(service: Service, route: Route) -> dict[str, object]:
    return shown_route(route) | {
        "mode": service.modes.of(route),
        "configured_mode": route.policy.mode,
        "degraded": route.name in service.degraded,
        "policy_version": service.version(route),
    }


def _shown_ttl_stats(service: Service) -> dict[str, list[dict[str, object]]]:
    """What each cache TTL would have saved, by route. It may wait for the store."""
    shown = {}
    for name, route in service.router.routes.items():
        by_kind = service.cache.ttl_stats.of(name, service.pins.session())
        shown[name] = [_shown_stats(service, route, *pair) for pair in by_kind.items()]
    return shown


def _shown_stats(
    service: Service, route: Route, key: TrafficKind, stats: TtlStats
) -> dict[str, object]:
    if not service.settings.replay:  # In a replay, now is the time of the last request.
        stats = stats.at(time.time())
    hour_saves = stats.hour_over_short.net
    shown = {
        "model": key.model,
        "subagent": key.subagent,
        "cached": key.part,
        "markers": "ours" if key.ours else "client",
        "choice": stats.preferred(route.policy.cache_lifetime, key.ours).label,
        "hour_saves_tokens": round(hour_saves),
        "hour_saves_usd": round(route.prices.terms(key.model).usd(hour_saves), 6),
        "hour_refused": stats.is_hour_refused,
    }
    if key.ours:
        shown["markers_save_tokens"] = round(stats.short_over_unmarked.net)
    return shown
