"""Every metric. A label's values come from our code, the configuration or the price list."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import product
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, multiprocess
from prometheus_client.exposition import generate_latest
from prometheus_client.metrics import disable_created_metrics
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from ffec import Mode
from ffec.caching import Lifetime, MissCause
from ffec.prose.gate import Verdict

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
_SECONDS = 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 10
_MESSAGES = 0, 4, 8, 16, 32, 64, 128, 256, 512


class Metrics:
    def __init__(self, routes: Iterable[str] = ()) -> None:
        # The `_created` series would double the count, and exist only with one worker.
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = CollectorRegistry()
        self._known_series: list[tuple[Counter, tuple[object, ...]]] = []
        counter, gauge, histogram = self._counter, self._gauge, self._histogram

        self.requests = counter("requests", "Proxied requests", "mode api status")
        self.open_streams = gauge("open_streams", "Requests in progress", "", "livesum")
        self.added = histogram("added_latency_seconds", "Time from receiving to forwarding")

        self.tokens = counter("tokens", "Tokens billed", "mode model kind source")
        self.spent = counter("spent_dollars", "Dollars billed", "mode model kind source")
        self.subscription = counter(
            "subscription_dollars", "Spend that a subscription covered", kind=("input", "output")
        )
        self.saved = counter("saved_dollars", "Gains against going direct", "model cause")
        self.lost = counter("lost_dollars", "Losses against going direct", "model cause")
        self.would_save = counter("would_save_dollars", "Gains forecast in shadow", "model cause")
        self.would_lose = counter("would_lose_dollars", "Losses forecast in shadow", "model cause")
        self.team_requests = counter("team_requests", "Billed requests by team", "team")
        self.team_spent = counter("team_spent_dollars", "Dollars billed by team", "team")
        self.ledger_up = gauge("ledger_up", "0 if the ledger cannot be written", "", "livemin")
        self.ledger_dropped = Counter(
            "ffec_ledger_rows_dropped", "Rows that the ledger lost", registry=self._registry
        )

        self.misses = counter("cache_misses", "Requests that missed the cache", cause=MissCause)
        self.missed = counter("cache_miss_dollars", "What cache misses cost", cause=MissCause)
        self.lifetimes = counter(
            "cache_lifetimes",
            "Requests by chosen cache TTL",
            mode=("live", "shadow"),
            lifetime=[lifetime.label for lifetime in Lifetime],
        )

        modes = "live", "shadow"
        self.compactions = counter("compactions", "Compactions by the context limit", mode=modes)
        self.compaction_cost = counter("compaction_dollars", "What compactions cost", mode=modes)
        self.limit_signals = counter(
            "context_limit_signals", "Signals to compact", event=("refused", "ignored")
        )

        self.reports = counter("reports", "Requests analysed", "mode level applied priced")
        self.estimated = counter("estimated_tokens", "Request sizes by our estimate", "mode kind")
        self.removed = counter("removed_tokens", "Tokens removed, by our estimate", "mode stage")
        self.forecast = counter(
            "estimated_dollars", "Savings estimated before sending", "mode sign"
        )
        self.compressed = counter("messages_compressed", "Messages shortened", mode=Mode)
        self.breakpoints = counter("breakpoints_added", "Cache breakpoints added", "mode")
        self.frontier = histogram("frontier_messages", "Frontier positions", "kind", _MESSAGES)
        self.scorer_seconds = histogram("scorer_seconds", "Time spent scoring words")
        self.verdicts = counter("gate_verdicts", "The gate's verdicts", verdict=Verdict)
        self.deadline_misses = counter("deadline_misses", "Requests with late scoring")
        self.skipped = counter("messages_skipped_deadline", "Messages left whole by late scores")

        reasons = "unreadable", "too_deep", "encoding", "transform", "scorer", "internal"
        self.fail_opens = counter("fail_opens", "Failures that left text unchanged", reason=reasons)
        self.retries = counter(
            "retries",
            "Requests that were sent again after a rejection",
            reason=("binding", "rejected"),
            outcome=("accepted", "failed"),
        )
        self.reasoning_dropped = counter("reasoning_dropped", "Reasoning that the provider dropped")
        self.upstream_errors = counter(
            "upstream_errors", "Upstream failures", kind=("unreachable", "timeout", "broken_stream")
        )
        self.refusals = counter(
            "refusals",
            "Requests refused",
            reason=("too_large", "overloaded", "open_files", "slow_upload"),
        )
        self.shadow_dropped = counter("shadow_reports_dropped", "Forecasts skipped under load")

        self.policy = gauge("policy_info", "1 for each route's policy", "route level version")
        self.pinned = counter(
            "policy_requests", "Requests with a tool result shortened at a level", "level cap"
        )
        self._known_series.append((self.pinned, ("untouched", 0)))
        self.damaged_pins = Counter(
            "ffec_damaged_pins", "Pins that could not be opened", registry=self._registry
        )
        self.pins_up = gauge("pin_store_up", "0 if pins cannot be read or written", "", "livemin")
        self.degraded = gauge("scorer_degraded", "1 if a route's scorer is missing", "route scorer")
        self.store_up = gauge("override_store_up", "0 if overrides cannot be read", "", "livemin")
        self.reload_ok = gauge("reload_ok", "0 if the last reload was refused", "", "livemin")
        self.needs_restart = gauge(
            "settings_needing_restart", "Changed settings that need a restart", ""
        )

        for route in routes:
            self.add_route(route)

    def add_route(self, route: str) -> None:
        """Series with known values start at 0, or `increase` would miss their first event."""
        for counter, values in self._known_series:
            counter.labels(route, *values)

    def render(self) -> bytes:
        return generate_latest(_WithoutPastPolicies(self._of_all_workers()))

    def _of_all_workers(self) -> CollectorRegistry:
        folder = os.environ.get(SHARED_FOLDER)
        if not folder:
            return self._registry
        for pid in {int(file.stem.rpartition("_")[2]) for file in Path(folder).glob("gauge_*")}:
            try:
                os.kill(pid, 0)
            except ProcessLookupError:
                with suppress(FileNotFoundError):  # Another scrape got there first.
                    multiprocess.mark_process_dead(pid)  # type: ignore[no-untyped-call]
        registry = CollectorRegistry()
        multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
        return registry

    def _counter(self, name: str, about: str, labels: str = "", **values: Iterable[str]) -> Counter:
        names = ["route", *labels.split(), *values]
        counter = Counter(f"ffec_{name}", about, names, registry=self._registry)
        if not labels:
            self._known_series += [(counter, series) for series in product(*values.values())]
        return counter

    def _gauge(self, name: str, about: str, labels: str, merge: str = "livemax") -> Gauge:
        return Gauge(
            f"ffec_{name}",
            about,
            labels.split(),
            registry=self._registry,
            multiprocess_mode=merge,  # type: ignore[arg-type]
        )

    def _histogram(
        self, name: str, about: str, labels: str = "", buckets: tuple[float, ...] = _SECONDS
    ) -> Histogram:
        names = ["route", *labels.split()]
        return Histogram(f"ffec_{name}", about, names, registry=self._registry, buckets=buckets)


class _WithoutPastPolicies(Collector):
    """Queries count the series of `ffec_policy_info`. Workers can zero one, but not remove it."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self._registry = registry

    def collect(self) -> Iterator[Metric]:
        for metric in self._registry.collect():
            if metric.name == "ffec_policy_info":
                metric.samples = [sample for sample in metric.samples if sample.value]
            yield metric
