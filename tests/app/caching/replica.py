"""The request's real path from its attempts to its bill, without sockets or a store's threads."""

import json
from dataclasses import replace

from app.accounting.record import Record, bill_of, learn_from
from app.server.attempts import Attempts, Incoming
from app.server.pinning import Pinning
from app.settings.load import Settings
from app.settings.paths import Target
from app.settings.routes import Router
from ffec import Api, Mode, Runtime
from ffec.caching import CacheStage, Sender
from ffec.dialects import DIALECTS
from ffec.dialects.dialect import Endpoint, EndpointUse
from ffec.policy import CacheLifetime
from tests.support.claude_cache import ClaudeCache, lifetimes, turn
from tests.support.limits import NO_DEADLINE_MS

TOKEN_USD = 4e-6
ROUTE = Router(Settings.model_validate({})).routes["anthropic"]


class World:
    """What replicas have in common: the time, the provider, and a client that goes direct."""

    def __init__(self):
        self.now = 1_800_000_000.0
        self.provider, self.direct, self.store = ClaudeCache(), ClaudeCache(), {}

    @property
    def saved(self):
        return 1 - self.provider.cost / self.direct.cost


class Replica:
    def __init__(self, world=None, mode=Mode.LIVE, setting="auto", store=None, scorer=None):
        self.world, self.mode, self.setting = world or World(), mode, setting
        self.store = self.world.store if store is None else store
        self.stage, self.remembered, self.reads = CacheStage(), {}, 0
        self.runtime = Runtime(scorer, terms=ROUTE.prices.terms)
        self.bills, self.policy = [], replace(ROUTE.policy, deadline_ms=NO_DEADLINE_MS)

    def look_up(self, keys, stored):
        return {key: self.remembered[key] for key in keys if key in self.remembered}

    def read(self, keys):
        self.reads += 1
        found = {key: self.store[key] for key in keys if key in self.store}
        self.remembered |= found
        return found

    def session(self, patient):
        return self

    def claim(self, pins):
        self.keep(pins, overwrite=False)
        return {}

    def replace(self, pins):
        self.keep(pins, overwrite=True)

    def keep(self, pins, overwrite):
        self.store |= pins
        self.remembered |= pins

    def send(self, body, pause=10, key=b"key", reports=True, **sender):
        """Returns the lifetimes of the markers that went out."""
        world, dialect = self.world, DIALECTS[Api.MESSAGES]
        world.now += pause
        policy = replace(self.policy, mode=self.mode, cache_lifetime=CacheLifetime(self.setting))
        self.tracked = tracked = self.stage.track(self, Sender(ROUTE.name, world.now, **sender))
        incoming = Incoming(
            json.dumps(body).encode(), dialect, Endpoint(EndpointUse.ANSWER, ""), key
        )
        attempts = Attempts(incoming, policy, self.runtime, Pinning(self), tracked, None)
        form = attempts.first()
        assert form.outcome.error is None
        assert tracked.state or "thread" in body
        self.sent = json.loads(form.body)
        world.direct.bill(body, world.now)
        usage = dialect.usage.read(world.provider.bill(self.sent, world.now))
        attempts.accepted()
        outcome = form.outcome if form.changed or self.mode is Mode.LIVE else attempts.forecast()
        record = Record(
            Target(ROUTE, dialect.provider, ""),
            ROUTE,
            self.mode,
            0,
            world.now,
            rendered=form.changed,
        )
        record.usage = usage if reports else None
        learn_from(record, outcome, tracked)
        self.bills.append(bill_of(record, outcome, tracked))
        return set(lifetimes(self.sent))

    def converse(self, name, pause, turns=5, **shape):
        """Returns the lifetimes of each turn, joined."""
        pauses = [60, *[pause] * (turns - 1)]
        sent = (self.send(turn(name, n, **shape), wait) for n, wait in enumerate(pauses, 1))
        return ["+".join(sorted(found)) for found in sent]

    @property
    def claimed(self):
        """What it claims to have saved, in plain input tokens."""
        return sum(bill.saved_usd.total for bill in self.bills) / TOKEN_USD

    @property
    def miss(self):
        return self.bills[-1].miss
