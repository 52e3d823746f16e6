"""The bodies that one request may go out as: the one that its pins say, and others after a 400.

A 400 or 422 is not billed, so trying again is safe. Two rules hold throughout: reasoning is never
stripped, and text that the provider has accepted never changes.

Every method but `accepted` may wait for the pin store, and runs on the pool's threads.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ffec import Breakpoints, Mode, Outcome, Policy, Runtime
from ffec.caching import CachePlan, RejectedFeature, TrackedRequest
from ffec.changes import Change
from ffec.context_limit import ContextLimit, OverLimit
from ffec.dialects import Dialect, Endpoint, EndpointUse
from ffec.pipeline import ParsedRequest, forecast, parse_request, run_pipeline, unchanged
from ffec.policy import CacheLifetime

from ..accounting.holdout import Enrolment
from ..log import describe, log, without_frames
from ..stores.ledger import Arm
from .binding import BindingSearch, is_binding_error
from .pinning import Pinning, Pins, RequestPins

MOST_RETRIES = 12


class Incoming(NamedTuple):
    body: bytes
    dialect: Dialect
    endpoint: Endpoint
    scope: bytes
    """A digest that stands for the credential."""


@dataclass(frozen=True, slots=True)
class Attempt:
    body: bytes
    outcome: Outcome
    """Without the request's text, since the accounts keep it until the reply has ended."""
    changed: bool = False
    """The body is not the client's own."""
    pins: Pins = field(default_factory=dict)
    """Every pin that the body was made with."""
    changes: list[Change] = field(default_factory=list)
    without: RejectedFeature | None = None
    """What a retry leaves out."""

    def edits_before(self, message: int) -> list[tuple[int, bytes]]:
        return [(c.message, c.rewrite.digest) for c in self.changes if c.message < message]


class Attempts:
    def __init__(
        self,
        incoming: Incoming,
        policy: Policy,
        runtime: Runtime,
        pinning: Pinning,
        cache: TrackedRequest | None,
        enrolment: Enrolment | None,
        limit: ContextLimit | None = None,
    ) -> None:
        """A route that is `off` has no `cache` and no `enrolment`."""
        self._incoming, self._policy, self._runtime = incoming, policy, runtime
        self._pinning, self._cache, self._enrolment = pinning, cache, enrolment
        self._limit = limit
        self._wants_off = policy.mode is Mode.OFF and cache is not None
        """The request came with `x-ffec-mode: off`."""
        self._is_seen_by_model = incoming.endpoint.purpose is EndpointUse.ANSWER
        self.size = len(incoming.body)
        self._given = policy, runtime
        """For the forecast, since a retry may change `_policy` and `_runtime` meanwhile."""
        # Not `cached_property`s: on Python 3.11, all requests would queue for their one lock.
        self._parsed: ParsedRequest | None = None
        self._request_pins: RequestPins | None = None
        self._is_unreadable = False
        self._plan = CachePlan()
        self._sent: list[Attempt] = []
        self._stale: list[tuple[int, Attempt]] = []
        """Each attempt that drew a binding error, and the message whose reasoning it left stale."""
        self._search: BindingSearch | None = None

    def first(self) -> Attempt:
        """Each pinned text as it went out before, and the others as the policy says."""
        try:
            self._prepare()
            attempt = self._pinned_attempt()
        except OverLimit:
            raise
        except Exception as error:  # noqa: BLE001 - whatever fails, the request goes on.
            attempt = self._after_failure(error)
        self._sent.append(attempt)
        return attempt

    def retry(self, error: bytes) -> Attempt | None:
        """What to send after the last attempt was rejected, if anything may do better."""
        if len(self._sent) > MOST_RETRIES or self._is_unreadable:
            return None
        try:
            attempt = (
                self._after_binding_error(error) if is_binding_error(error) else self._plainer()
            )
        except Exception as failure:  # noqa: BLE001 - the client gets the provider's error.
            log("retry_failed", {"error": describe(failure)}, warning=True)
            return None
        self._sent += [attempt] if attempt else []
        return attempt

    @property
    def has_unstored_pins(self) -> bool:
        return not self._is_unreadable and (len(self._sent) > 1 or self._pins.has_guesses)

    def store_accepted_pins(self) -> None:
        """Before the reply is relayed, so that no crash loses a pin that it needs."""
        self._pins.store_accepted(self._sent[0].pins, self._sent[-1].pins)

    def accepted(self) -> None:
        """Tells the cache stage and the hold-out what the provider took."""
        attempt, enrolment = self._sent[-1], self._enrolment
        if not self._is_seen_by_model:
            return
        try:
            if self._cache:
                sizes = attempt.outcome.sizes if attempt.changed else None
                self._cache.accepted(sizes, attempt.without)
            if enrolment and self._is_held_out and attempt.changed:
                enrolment.withdraw()
            if self._limit and attempt.without is RejectedFeature.COMPACTION:
                self._limit.field_was_rejected()
        except Exception as error:  # noqa: BLE001 - the answer is paid for, and must be relayed.
            log("pinning_failed", {"error": describe(error)}, warning=True)

    def forecast(self) -> Outcome:
        """What `live` would have sent."""
        plan = self._cache.forecast_plan if self._cache else None
        try:
            return _without_text(forecast(self._request, *self._given, plan))
        except Exception as error:  # noqa: BLE001
            return unchanged(b"", *self._given, without_frames(error))

    @property
    def _request(self) -> ParsedRequest:
        if self._parsed is None:
            body, dialect, endpoint, scope = self._incoming
            self._parsed = parse_request(body, dialect, self._runtime, scope, endpoint.model)
        return self._parsed

    @property
    def _pins(self) -> RequestPins:
        if self._request_pins is None:
            conversation = self._request.conversation
            terms = self._runtime.terms(conversation.model)
            # Reasoning fits one form of a result only, so there the header gets no pins of its own.
            is_apart = self._is_held_out or (self._wants_off and not conversation.has_reasoning)
            read_only = not self._is_seen_by_model
            self._request_pins = RequestPins(
                self._pinning, conversation, terms, is_apart, read_only
            )
        return self._request_pins

    @property
    def _is_held_out(self) -> bool:
        return bool(self._enrolment and self._enrolment.arm is Arm.HELD_OUT)

    def _prepare(self) -> None:
        """Finds the conversation's arm in a hold-out, and what its cache and its size call for."""
        request, policy = self._request, self._policy
        conversation = request.conversation
        if self._enrolment:
            self._enrolment.find(conversation)
        opted_out = self._wants_off or self._is_held_out
        if opted_out:
            self._policy = replace(policy, mode=Mode.OFF)
            policy = replace(
                policy, breakpoints=Breakpoints.OFF, cache_lifetime=CacheLifetime.CLIENT
            )
        if self._cache and self._is_seen_by_model:
            terms = self._runtime.terms(conversation.model)
            self._cache.prepare(conversation, request.dialect, request.scope, policy, terms)
            self._plan = CachePlan() if opted_out else self._cache.plan
            if self._limit and not opted_out:
                self._limit.check(conversation, request.dialect.api, self._plan.expired)

    def _pinned_attempt(self) -> Attempt:
        attempt = self._attempt(self._pins.look_up())
        earlier = self._pins.claim(attempt.pins)
        if any(attempt.pins[key] != pin for key, pin in earlier.items()):
            attempt = self._attempt(attempt.pins | earlier)
        self._pins.renew(attempt.outcome.pins)
        return attempt

    def _after_failure(self, error: Exception) -> Attempt:
        """If it can be done, pinned text still goes out as pinned."""
        failed = unchanged(b"", self._policy, self._runtime, without_frames(error))
        self._policy, self._plan = replace(self._policy, mode=Mode.OFF), CachePlan()
        try:
            attempt = self._pinned_attempt()
        except Exception:  # noqa: BLE001
            self._is_unreadable = True
            return Attempt(self._incoming.body, failed)
        report = replace(attempt.outcome.report, failure=failed.report.failure)
        return replace(attempt, outcome=replace(attempt.outcome, report=report, error=failed.error))

    def _plainer(self) -> Attempt | None:
        """First without our compaction field or one-hour TTL, which some upstreams refuse. Then
        without our markers and our edits to text that the provider has yet to accept.
        """
        last = self._sent[-1]
        if self._limit and self._limit.adds_field:
            self._limit.adds_field = False
            return replace(self._attempt(last.pins), without=RejectedFeature.COMPACTION)
        if last.outcome.sizes.hour:
            self._plan = replace(self._plan, hour=False)
            return replace(self._attempt(last.pins), without=RejectedFeature.ONE_HOUR_TTL)

        pins = self._pins.fixed(last.pins)
        if self._request.conversation.has_reasoning:  # It may be bound to results without a pin.
            pins |= {key: last.pins[key] for key in self._pins.answered_keys}
        self._policy, self._plan = replace(self._policy, mode=Mode.OFF), CachePlan()
        attempt = self._attempt(pins)
        if attempt.body == last.body:
            return None
        self._pins.withdraw(attempt.outcome.pins)
        had_markers = last.outcome.sizes.marked
        return replace(attempt, without=RejectedFeature.MARKERS if had_markers else None)

    def _after_binding_error(self, error: bytes) -> Attempt | None:
        """The next guess at how the model first read the conversation that is not known to fail."""
        last = self._sent[-1]
        if self._search is None:
            stored = self._pins.read_again(self._sent[0].pins)
            self._search = BindingSearch(self._request, self._policy, self._runtime, stored)
            self._runtime = replace(self._runtime, scorer=None)  # No guess may add a batch.
        stale, guesses = self._search.after(error, last.pins)
        self._stale.append((stale, last))
        for attempt in map(self._attempt, guesses):
            if all(attempt.edits_before(n) != bad.edits_before(n) for n, bad in self._stale):
                return replace(attempt, without=last.without)
        return None

    def _attempt(self, pins: Pins) -> Attempt:
        request = self._request
        is_kept = self._pinning.keeper or self._search
        outcome = run_pipeline(
            request, self._policy, self._runtime, pins if is_kept else None, self._plan
        )
        assert outcome.trace
        changes = outcome.trace.arrival + outcome.trace.frontier
        body = self._limit.apply(outcome.body) if self._limit else outcome.body
        changed = body is not request.body
        return Attempt(body, _without_text(outcome), changed, pins | outcome.pins, changes)


def _without_text(outcome: Outcome) -> Outcome:
    return replace(outcome, body=b"", rendering=b"", trace=None)
