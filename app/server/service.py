"""Everything that one worker process holds between requests."""

import asyncio
import copy
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import genai_prices

from ffec import Memo, Runtime, Scorer
from ffec.caching import CacheStage
from ffec.dialects import ROOMY_SHARE
from ffec.scoring.backlog import Backlog

from ..accounting.accounts import Accounts
from ..accounting.attribution import Owners
from ..accounting.metrics import Metrics
from ..log import describe, log
from ..models import load_scorer
from ..settings.load import Settings
from ..settings.routes import Route, Router
from ..stores.overrides import Modes
from ..stores.pins import PinKeeper, open_store
from .admission import Admission
from .pool import Pool
from .upstream import Upstream

_QUEUED_REPORTS = 64
_PERIOD_SECONDS = 5
_RESTING_PERIODS = 60
"""Five minutes. Nothing tells us that a conversation has ended, and one that goes on after such a
pause has one cold turn."""


class Service:
    """What `__init__` makes lasts as long as the process. A reload redoes only `_take`."""

    def __init__(self, settings: Settings) -> None:
        self.metrics = Metrics()
        self.modes = Modes(settings, self.metrics.store_up.set)
        self.pins = PinKeeper(open_store(settings), self.metrics.pins_up.set)
        self.upstream = Upstream(settings)

        self.admission = Admission(settings.max_open_requests, settings.max_inflight_mb << 20)
        largest = settings.max_body_mb << 20
        self.pool = Pool("live", settings.threads, settings.queue)
        # Reports have a thread of their own, so that no live request waits behind one.
        self.shadow_pool = Pool("shadow", 1, min(settings.queue, _QUEUED_REPORTS), largest)
        self._backlog = Backlog()

        self._memo = Memo(settings.memo_mb << 20)
        self._conversations = Memo(settings.conversations_mb << 20)
        self.cache = CacheStage(on_error=_log_cache_error)
        self.accounts = Accounts(settings, self.metrics)

        self._take(settings, loaded={})
        self.publish_routes()

    def with_settings(self, settings: Settings) -> "Service":
        """A second service that shares all that lasts. Requests on this one notice nothing."""
        same_folder = settings.model_cache_dir == self.settings.model_cache_dir
        same_model = same_folder and settings.model_sha256 == self.settings.model_sha256
        successor = copy.copy(self)
        successor._take(settings, loaded=self._scorers if same_model else {})
        return successor

    def _take(self, settings: Settings, loaded: dict[str, Scorer | None]) -> None:
        self.settings = settings
        self.router = Router(settings)
        self.teams, self.users = Owners(settings.teams), Owners(settings.users)
        routes = self.router.routes
        self._scorers: dict[str, Scorer | None] = {
            name: loaded.get(name) or load_scorer(name, settings)
            for name in {route.scorer for route in routes.values()}
        }
        self.runtimes = {
            name: Runtime(
                self._scorers[route.scorer],
                self._memo,
                route.prices.terms,
                backlog=self._backlog,
                conversations=self._conversations,
            )
            for name, route in routes.items()
        }
        self.degraded = [name for name in routes if self.runtimes[name].scorer is None]

    def withdraw_routes(self) -> None:
        for name, route in self.router.routes.items():
            self.metrics.degraded.labels(name, route.scorer).set(0)
            self.metrics.policy.labels(name, route.policy.level, self.version(route)).set(0)

    def publish_routes(self) -> None:
        for name, route in self.router.routes.items():
            self.metrics.add_route(name)
            self.metrics.degraded.labels(name, route.scorer).set(name in self.degraded)
            self.metrics.policy.labels(name, route.policy.level, self.version(route)).set(1)

    def version(self, route: Route) -> str:
        return policy_version(route, self.runtimes[route.name].scorer)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await self.modes.refresh()
        await asyncio.to_thread(self.pins.start)
        self.accounts.open()
        following = asyncio.create_task(self.modes.follow())
        forgetting = asyncio.create_task(self._forget_resting_conversations())
        try:
            yield
        finally:
            following.cancel()
            forgetting.cancel()
            self.pool.close()
            self.shadow_pool.close()
            self._backlog.close()
            await self.upstream.aclose()
            self.cache.ttl_stats.save(self.pins.session())
            await asyncio.to_thread(self.pins.close)
            self.accounts.flush()
            await asyncio.to_thread(self.accounts.close)

    async def _forget_resting_conversations(self) -> None:
        """So that memory follows the conversations in progress, and not all there have been."""
        while True:
            await asyncio.sleep(_PERIOD_SECONDS)
            self._conversations.end_period(_RESTING_PERIODS, ROOMY_SHARE)


def _log_cache_error(error: Exception) -> None:
    log("cache_stage_failed", {"error": describe(error)}, warning=True)


def policy_version(route: Route, scorer: Scorer | None) -> str:
    """A request's own version adds its model's cache terms. These stand in for all of them."""
    prices = f"{genai_prices.__version__} {route.prices.overrides}"
    return route.policy.version(f"{scorer and scorer.digest} {prices}")
