"""Turns a finished request into metrics, its line in the log, its ledger row and its trace.

Requests are recorded in batches. The same code then runs several times in a row, from the
processor's cache, and most turns do not wait for the previous request to be recorded.
"""

import asyncio
import time
from dataclasses import fields
from typing import Any

from ffec import Mode, Report
from ffec.dialects import EndpointUse
from ffec.prose.gate import Verdict

from ..log import describe, log
from ..settings.load import Settings
from ..stores.ledger import Arm, LedgerWriter, Row, open_ledger
from ..stores.ledger.rows import DIGEST_DIGITS, billed_columns
from .attribution import TeamLabels
from .metrics import Metrics
from .record import Record, RequestBill, bill_of, learn_from
from .traces import Traces, start_traces

_BATCH_SECONDS = 0.1
_LARGEST_BATCH = 16
"""Every stream waits while a batch is recorded."""
_INCIDENTS = (
    "failure",
    "retry",
    "upstream_error",
    "refusal",
    "shadow_dropped",
    "reasoning_dropped",
    "over_limit",
)


class Accounts:
    """Only the event loop may call `finish` and `flush`."""

    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self._settings, self._metrics = settings, metrics
        self._team_labels = TeamLabels(settings.max_teams)
        self._ledger: LedgerWriter | None = None
        self._traces: Traces | None = None
        self._batch: list[Record] = []

    @property
    def ledger_problem(self) -> str | None:
        return self._ledger.problem if self._ledger else None

    def open(self) -> None:
        settings, metrics = self._settings, self._metrics
        metrics.ledger_up.set(1)
        if settings.ledger:
            self._ledger = LedgerWriter(
                open_ledger(settings),
                on_dropped=metrics.ledger_dropped.inc,
                on_health=metrics.ledger_up.set,
            )
        self._traces = start_traces()

    def close(self) -> None:
        """Waits until the queued rows and traces are written. Call `flush` first."""
        for output in self._ledger, self._traces:
            if output:
                output.close()

    def finish(self, record: Record) -> None:
        """Call it once for each request, when the reply has ended. It never waits."""
        record.seconds = time.monotonic() - record.started
        if not self._batch:
            asyncio.get_running_loop().call_later(_BATCH_SECONDS, self.flush)
        self._batch.append(record)
        if record.outcome and record.cache and record.is_billed:
            learn_from(record, record.outcome, record.cache)
        if len(self._batch) >= _LARGEST_BATCH:
            self.flush()

    def flush(self) -> None:
        """Records the requests that have finished since the last call."""
        batch, self._batch = self._batch, []
        for record in batch:
            try:
                self._count_and_log(record)
                self._store(record)
            except Exception as error:  # noqa: BLE001 - the rest of the batch must not be lost.
                log("a request could not be recorded", {"error": describe(error)}, warning=True)

    def _store(self, record: Record) -> None:
        endpoint = record.target.endpoint
        is_plain_pipe = record.mode is Mode.OFF and not record.attribution.wants_off
        if is_plain_pipe or not (endpoint and endpoint.purpose is EndpointUse.ANSWER):
            return
        self._count_for_team(record)
        row = _row(record)
        if self._ledger:
            self._ledger.record(row)
        if self._traces:
            self._traces.emit(record, row)

    def _count_and_log(self, record: Record) -> None:
        route, outcome = record.route.name, record.outcome
        api = "count_tokens" if record.target.counts_tokens else record.target.api or "other"
        line: dict[str, object] = {"route": route, "mode": record.mode, "api": api}
        line |= {"status": record.status, "ms": round(1000 * record.seconds)}
        self._metrics.requests.labels(route, record.mode, api, f"{record.status // 100}xx").inc()
        if record.added_seconds is not None and record.target.api:
            self._metrics.added.labels(route).observe(record.added_seconds)
        for level, cap in record.levels:
            self._metrics.pinned.labels(route, level, cap).inc()
        if record.damaged_pins:
            self._metrics.damaged_pins.inc(record.damaged_pins)
            line["damaged_pins"] = record.damaged_pins
        if outcome:
            line |= {each.name: getattr(outcome.report, each.name) for each in fields(Report)}
            line["applied"] = record.rendered
            record.failure = record.failure or outcome.report.failure
            if outcome.error:
                line["error"] = describe(outcome.error)
            if not record.target.counts_tokens:
                self._count_report(route, record.mode, outcome.report)
            if record.cache and record.is_billed:
                record.bill = bill_of(record, outcome, record.cache)
                line |= self._count_bill(route, record.bill, record.attribution.subscription)
        line |= _sender_fields(record) | self._count_incidents(record)
        log("request", line, warning=bool(record.failure))

    def _count_report(self, route: str, mode: Mode, report: Report) -> None:
        metrics = self._metrics
        flags = str(report.applied).lower(), str(report.priced).lower()
        metrics.reports.labels(route, mode, report.level, *flags).inc()
        metrics.estimated.labels(route, mode, "original").inc(report.input_tokens_est)
        metrics.estimated.labels(route, mode, "rendered").inc(report.output_tokens_est)
        metrics.estimated.labels(route, mode, "rewrite_suffix").inc(report.rewrite_suffix_tokens)
        metrics.removed.labels(route, mode, "arrival").inc(report.arrival_tokens_est)
        metrics.removed.labels(route, mode, "frontier").inc(report.frontier_tokens_est)
        sign = "loss" if report.est_cost_delta_usd < 0 else "gain"
        metrics.forecast.labels(route, mode, sign).inc(abs(report.est_cost_delta_usd))
        metrics.compressed.labels(route, mode).inc(report.messages_compressed)
        metrics.breakpoints.labels(route, mode).inc(report.breakpoints_added)
        metrics.frontier.labels(route, "reached").observe(report.frontier)
        metrics.frontier.labels(route, "applied").observe(report.applied_frontier)
        metrics.verdicts.labels(route, report.gate).inc()
        if report.scorer_ms:
            metrics.scorer_seconds.labels(route).observe(report.scorer_ms / 1000)
        if report.gate is Verdict.LATE and report.messages_skipped_deadline:
            metrics.deadline_misses.labels(route).inc()
            metrics.skipped.labels(route).inc(report.messages_skipped_deadline)

    def _count_bill(self, route: str, bill: RequestBill, subscription: bool) -> dict[str, object]:
        """Returns the fields for the log, as the other `_count` methods do."""
        metrics, mode, model = self._metrics, bill.mode, bill.model
        usage, charge = bill.usage, bill.charge
        source = "estimated" if bill.estimated else "reported"
        tokens = {"plain": usage.plain, "cache_read": usage.read, "cache_written": usage.written}
        for kind, count in {**tokens, "output": usage.output}.items():
            metrics.tokens.labels(route, mode, model, kind, source).inc(count)
        for kind, dollars in {"input": charge.input_usd, "output": charge.output_usd}.items():
            metrics.spent.labels(route, mode, model, kind, source).inc(dollars)
            if subscription:
                metrics.subscription.labels(route, kind).inc(dollars)

        live = mode is Mode.LIVE
        gains, losses = (
            (metrics.saved, metrics.lost) if live else (metrics.would_save, metrics.would_lose)
        )
        for cause, dollars in bill.saved_usd._asdict().items():
            gains.labels(route, model, cause).inc(max(dollars, 0))
            losses.labels(route, model, cause).inc(max(-dollars, 0))
        line: dict[str, object] = {
            "model": model,
            "usage": source,
            "input_tokens": usage.input,
            "cache_read_tokens": usage.read,
            "output_tokens": usage.output,
            "saved_usd" if live else "would_save_usd": round(bill.saved_usd.total, 6),
        }
        if lost := bill.saved_usd.asking_again:
            line["asking_again_usd"] = round(lost, 6)
        if bill.limit.saved_usd:
            line["context_limit_usd"] = round(bill.limit.saved_usd, 6)
        if bill.limit.compacted:
            metrics.compactions.labels(route, mode).inc()
            line["compacted"] = True
        metrics.compaction_cost.labels(route, mode).inc(max(bill.limit.compaction_usd, 0))
        return line | self._count_cache(route, bill)

    def _count_cache(self, route: str, bill: RequestBill) -> dict[str, object]:
        metrics, miss = self._metrics, bill.miss
        line: dict[str, object] = {}
        if bill.pause is not None:
            line["pause_seconds"] = round(bill.pause, 1)
        if bill.lifetime is not None:
            metrics.lifetimes.labels(route, bill.mode, bill.lifetime.label).inc()
            line["cache_lifetime"] = bill.lifetime.label
        if miss:
            metrics.misses.labels(route, miss.cause).inc()
            metrics.missed.labels(route, miss.cause).inc(bill.miss_usd)
            line |= {"miss": miss.cause, "miss_tokens": miss.tokens}
            line["miss_usd"] = round(bill.miss_usd, 6)
            if miss.what:
                line["miss_change"] = miss.what
        return line

    def _count_incidents(self, record: Record) -> dict[str, object]:
        metrics, route = self._metrics, record.route.name
        if record.failure:
            metrics.fail_opens.labels(route, record.failure).inc()
        if record.retry:
            metrics.retries.labels(route, *record.retry).inc()
        if record.upstream_error:
            metrics.upstream_errors.labels(route, record.upstream_error).inc()
        if record.refusal:
            metrics.refusals.labels(route, record.refusal).inc()
        if record.shadow_dropped:
            metrics.shadow_dropped.labels(route).inc()
        if record.reasoning_dropped:
            metrics.reasoning_dropped.labels(route).inc(record.reasoning_dropped)
        if record.over_limit:
            metrics.limit_signals.labels(route, "refused").inc()
        if record.limit and record.limit.ignored:
            metrics.limit_signals.labels(route, "ignored").inc()
        return {name: value for name in _INCIDENTS if (value := getattr(record, name))}

    def _count_for_team(self, record: Record) -> None:
        """Only a billed request may use up a team label, since anyone can send the header."""
        if bill := record.bill:
            team = self._team_labels.of(record.attribution.team, record.attribution.is_listed_team)
            labels = record.route.name, team
            self._metrics.team_requests.labels(*labels).inc()
            self._metrics.team_spent.labels(*labels).inc(bill.charge.usd)


def _sender_fields(record: Record) -> dict[str, object]:
    arm = record.enrolment.arm if record.enrolment else ""
    known = {"request_id": record.request_id, "team": record.attribution.team, "arm": arm}
    return {name: value for name, value in known.items() if value}


def _row(record: Record) -> Row:
    attribution, outcome, bill = record.attribution, record.outcome, record.bill
    enrolment = record.enrolment
    common: dict[str, Any] = {
        "time": record.time,
        "request_id": record.request_id,
        "conversation": enrolment.name.hex()[:DIGEST_DIGITS] if enrolment else "",
        "status": record.status,
        "route": record.route.name,
        "team": attribution.team,
        "user": attribution.user,
        "subscription": attribution.subscription,
        "session": attribution.root_session,
        "client": attribution.client,
        "subagent": attribution.subagent,
        "level": record.route.policy.level.value,
        "arm": enrolment.arm if enrolment else Arm.NONE,
    }
    if not (outcome and bill):
        # Until a provider has accepted the model's name, it may be any text of the client's.
        model = record.route.prices.model(outcome.model) if outcome else None
        label = model.label if model and model.priced and not model.assumed else ""
        return Row(**common, mode=record.mode.value, model=label)
    contents = outcome.contents
    return Row(
        **common,
        mode=bill.mode.value,
        model=outcome.model,
        priced_as=record.route.prices.deployments.get(outcome.model, ""),
        **billed_columns(bill.usage, bill.charge),
        estimated=bill.estimated,
        saved=bill.saved_usd,
        compacted=bill.limit.compacted,
        miss=bill.miss.cause.value if bill.miss else "",
        miss_usd=bill.miss_usd,
        pause=bill.pause,
        prefix_tokens=contents.prefix_tokens,
        tools_offered=contents.tools_offered,
        tools_called=contents.tools_called,
        results=contents.results,
    )
