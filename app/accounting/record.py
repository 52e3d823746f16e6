"""What happened to one request (`Record`), and what that cost and saved (`RequestBill`)."""

from dataclasses import dataclass, field, replace

from ffec import Mode, Outcome
from ffec.caching import Lifetime, Miss, TrackedRequest
from ffec.caching.savings import Savings, expected_usage, input_lost, saved
from ffec.context_limit import ContextLimit, LimitEffect
from ffec.usage import Usage

from ..settings.paths import Target
from ..settings.prices import Charge, vertex_location
from ..settings.routes import Route
from ..stores.ledger import SavedUsd
from .attribution import Attribution
from .holdout import Enrolment


@dataclass(frozen=True, slots=True, kw_only=True)
class RequestBill:
    mode: Mode
    model: str
    """The model's label in the metrics."""
    usage: Usage
    estimated: bool
    """The provider reported no usage, so the counts are ours."""
    charge: Charge
    saved_usd: SavedUsd
    """Against going direct: real in `live`, and a forecast in `shadow`."""
    limit: LimitEffect
    """What the context limit did, or would have. `saved_usd` includes its saving."""
    miss: Miss | None
    miss_usd: float
    pause: float | None
    """Seconds since the conversation's previous request began."""
    lifetime: Lifetime | None
    """The TTL that `live` chose, or would have. None if there was nothing to choose."""


@dataclass(slots=True)
class Record:
    """The server fills it in as the request goes."""

    target: Target
    route: Route
    mode: Mode
    started: float
    """By the monotonic clock, for latency alone."""
    time: float
    """The same moment in Unix seconds, by the service's clock."""
    request_id: str = ""
    attribution: Attribution = field(default_factory=Attribution)
    enrolment: Enrolment | None = None
    status: int = 499
    """As nginx has it: the client left before there was an answer."""
    seconds: float = 0.0
    """How long the request took, its forecast included."""
    added_seconds: float | None = None
    outcome: Outcome | None = None
    cache: TrackedRequest | None = None
    limit: ContextLimit | None = None
    over_limit: bool = False
    """The context limit refused the request, so that its client would compact."""
    rendered: bool = False
    """The answer is to our rendering."""
    levels: frozenset[tuple[str, int]] = frozenset()
    """Each level, with its cap, at which one of its tool results was shortened."""
    damaged_pins: int = 0
    usage: Usage | None = None
    reply_model: str = ""
    estimated_output: int = 0
    miss: Miss | None = None
    """Set by `learn_from`, as is `limit_effect`."""
    limit_effect: LimitEffect = field(default_factory=LimitEffect)
    bill: RequestBill | None = None
    """Set by `Accounts`, if the provider answered."""
    reasoning_dropped: int = 0
    retry: tuple[str, str] | None = None
    """The reason for the retry, and its outcome."""
    failure: str | None = None
    upstream_error: str | None = None
    refusal: str | None = None
    shadow_dropped: bool = False

    @property
    def is_billed(self) -> bool:
        return 200 <= self.status < 300 and not self.target.counts_tokens

    @property
    def billed_mode(self) -> Mode:
        """`live` whenever our rendering went out, as it does for pinned text in `shadow`."""
        return Mode.LIVE if self.rendered else self.mode


def learn_from(record: Record, outcome: Outcome, cache: TrackedRequest) -> None:
    """Shows the usage to the cache stage and the context limit. The next turn depends on it."""
    reported = cache.with_ttls(record.usage) if record.usage else None
    record.miss = cache.finish(outcome.sizes, reported, record.rendered)
    if record.billed_mode is record.mode:
        record.limit_effect = _limit_effect(record, outcome)


def bill_of(record: Record, outcome: Outcome, cache: TrackedRequest) -> RequestBill:
    """Call `learn_from` first."""
    sizes, terms, rendered = outcome.sizes, outcome.terms, record.rendered
    usage = _usage(record, outcome, cache)
    location = vertex_location(record.route.provider or record.target.provider, record.target.path)
    charge = record.route.prices.charge(outcome.model, usage, record.time, location)
    token_usd = charge.rates.plain
    mode, limit, miss = record.billed_mode, record.limit_effect, record.miss

    savings = Savings()
    if rendered or mode is Mode.SHADOW:
        tracked = cache.savings(sizes, usage, rendered)
        savings = tracked or saved(sizes, terms, usage, rendered, warm=True)
    lost_usd = 0.0
    if rendered:  # In a forecast the model saw everything, so what it repeats is its own doing.
        asked = outcome.contents.asked_again
        lost_usd = input_lost(asked, usage, terms, savings.total) * token_usd
        lost_usd += asked.output * charge.rates.output
    return RequestBill(
        mode=mode,
        model=record.route.prices.model(outcome.model).label,
        usage=usage,
        estimated=record.usage is None,
        charge=charge,
        saved_usd=SavedUsd(*(amount * token_usd for amount in savings))._replace(
            asking_again=-lost_usd, context_limit=limit.saved_usd
        ),
        limit=limit,
        miss=miss,
        miss_usd=miss.cost * token_usd if miss else 0.0,
        pause=cache.pause,
        lifetime=cache.lifetime,
    )


def _limit_effect(record: Record, outcome: Outcome) -> LimitEffect:
    if not (record.limit and record.usage):
        return LimitEffect()
    prices, listed = record.route.prices, record.route.prices.model(outcome.model).listed

    def price(usage: Usage) -> float:
        return prices.charge(outcome.model, usage, record.time).usd

    window = listed.context_window if listed else None
    return record.limit.finish(record.usage, outcome.sizes.rendered.total, price, window)


def _usage(record: Record, outcome: Outcome, cache: TrackedRequest) -> Usage:
    usage = record.usage
    if usage is None:
        expected = expected_usage(outcome.sizes, outcome.terms, record.rendered, cache.is_warm)
        usage = replace(expected, output=record.estimated_output)
    return cache.with_ttls(usage)
