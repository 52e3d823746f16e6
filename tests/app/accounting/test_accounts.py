"""What the accounts book for a finished request, to the token and the dollar.

The model charges a dollar for an input token, 0.1 for a read, 1.25 for a write and 5 for output.
"""

import asyncio
import logging
import time
from dataclasses import replace
from unittest.mock import Mock

import pytest
from prometheus_client.parser import text_string_to_metric_families

from app.accounting.accounts import Accounts
from app.accounting.attribution import Attribution
from app.accounting.metrics import Metrics
from app.accounting.record import Record
from app.settings.load import Settings
from app.settings.paths import Caller, read_path
from app.settings.routes import Router
from ffec import Level, Mode, Outcome, Report
from ffec.caching import CacheStage, Sender
from ffec.caching.savings import RequestSizes, Split
from ffec.contents import AskedAgain, Contents
from ffec.prose.gate import Verdict
from ffec.usage import Usage

PRICE = {"input": 1e6, "cache_read": 1e5, "cache_write": 1.25e6, "output": 5e6}
PRICES = {"house": PRICE | {"cache": "markers", "cache_minimum": 1_000}}
ROUTER = Router(Settings.model_validate({"prices": PRICES}))
ANTHROPIC = Caller(True)
ROUTE = ROUTER.routes["anthropic"]
SIZES = RequestSizes(Split(9_000, 2_400), Split(1_000, 400), client_caches=True)
OURS = RequestSizes(Split(8_000, 2_000), marked=10_000, marked_before=8_000)
WARM = Usage(read=8_000, written=2_000, output=10)


class Observed:
    def __init__(self, caplog):
        self._caplog, self._metrics = caplog, Metrics()
        self._accounts = Accounts(Settings.model_validate({}), self._metrics)

    def close(self, mode=Mode.LIVE, sizes=SIZES, path="/v1/messages", at=0, **fields):
        """Returns the request's line in the log."""
        report = replace(Report(mode, Level.MAX, "version"), **fields.pop("report", {}))
        terms, error = ROUTE.prices.terms("house"), fields.pop("error", None)
        contents = Contents(asked_again=fields.pop("asked", AskedAgain()))
        outcome = Outcome(b"", b"", report, "house", terms, sizes, error=error, contents=contents)
        fields = {"status": 200, "rendered": mode is Mode.LIVE, "outcome": outcome} | fields
        unfollowed = CacheStage().track(Mock(), Sender("anthropic", 0))
        target = read_path(ROUTER, "POST", path, ANTHROPIC)
        asyncio.run(self._record(Record(target, ROUTE, mode, at, 0, cache=unfollowed, **fields)))
        self.logged = self._caplog.records[-1]
        return self.logged.fields

    async def _record(self, record):
        self._accounts.finish(record)
        self._accounts.flush()

    def __getitem__(self, name):
        """The series above zero, by their labels' values in the order of the labels' names."""
        found = {}
        for family in text_string_to_metric_families(self._metrics.render().decode()):
            for sample in family.samples:
                if sample.name in (f"ffec_{name}", f"ffec_{name}_total") and sample.value:
                    labels = dict(sorted(sample.labels.items()))
                    assert labels.pop("route") == "anthropic"
                    found[" ".join(labels.values())] = round(sample.value, 6)
        return found


@pytest.fixture
def accounts(caplog):
    caplog.set_level(logging.INFO, "ffec")
    return Observed(caplog)


def test_a_live_request_records_its_tokens_its_bill_and_its_saving(accounts):
    line = accounts.close(usage=replace(WARM, plain=1_000, written=1_000))
    tokens = {"plain": 1_000, "cache_read": 8_000, "cache_written": 1_000, "output": 10}
    assert accounts["tokens"] == {f"{kind} live house reported": n for kind, n in tokens.items()}
    spent = {"input live house reported": 1_000 + 800 + 1_250, "output live house reported": 50}
    assert accounts["spent_dollars"] == spent
    assert accounts["saved_dollars"] == {"arrival house": 100 + 450}
    assert accounts["lost_dollars"] == accounts["would_save_dollars"] == {}
    assert accounts["requests"] == {"messages live 2xx": 1}
    expected = {"route": "anthropic", "mode": "live", "api": "messages", "status": 200}
    expected |= {"model": "house", "usage": "reported", "applied": True, "saved_usd": 550}
    expected |= {"input_tokens": 10_000, "cache_read_tokens": 8_000, "output_tokens": 10}
    assert (expected | {"policy_version": "version"}).items() <= line.items()
    assert (accounts.logged.msg, accounts.logged.levelname) == ("request", "INFO")


def test_shadow_records_a_forecast_and_a_pinned_rendering_in_shadow_a_real_saving(accounts):
    line = accounts.close(Mode.SHADOW, usage=Usage(read=9_000, written=2_400))
    assert (line["would_save_usd"], accounts["saved_dollars"]) == (600, {})
    assert accounts.close(Mode.SHADOW, usage=WARM, rendered=True)["saved_usd"] == 600
    assert accounts["would_save_dollars"] == accounts["saved_dollars"] == {"arrival house": 600}


def test_a_live_request_that_went_out_as_it_came_saves_nothing(accounts):
    assert accounts.close(usage=WARM, rendered=False)["saved_usd"] == 0
    assert accounts["saved_dollars"] == accounts["would_save_dollars"] == {}


def test_a_loss_is_recorded_as_a_loss(accounts):
    assert accounts.close(sizes=OURS, usage=Usage(written=10_000))["saved_usd"] == -2_500
    assert (accounts["lost_dollars"], accounts["saved_dollars"]) == (
        {"breakpoints house": 2_500},
        {},
    )


def test_asking_again_loses_the_repeated_input_and_the_call_that_the_model_wrote(accounts):
    line = accounts.close(usage=WARM, asked=AskedAgain(old=105, new=200, output=20))
    read_share = 8_000 / 9_800
    lost = 105 * (read_share * 0.1 + (1 - read_share) * 1.25) + 200 * 1.25 + 20 * 5
    assert line["asking_again_usd"] == pytest.approx(-lost, abs=1e-6)
    assert line["saved_usd"] == pytest.approx(600 - lost, abs=1e-6)
    assert accounts["lost_dollars"] == {"asking_again house": pytest.approx(lost)}


def test_the_line_says_whose_request_it_was(accounts):
    line = accounts.close(usage=WARM, request_id="r1", attribution=Attribution(team="search"))
    assert (line["request_id"], line["team"], line["mode"]) == ("r1", "search", "live")
    assert "team" not in accounts.close(usage=WARM)


@pytest.mark.parametrize(("status", "billed"), [(199, False), (299, True), (300, False)])
def test_only_a_success_is_billed(accounts, status, billed):
    accounts.close(usage=WARM, status=status)
    assert bool(accounts["spent_dollars"]) is billed
    assert accounts["requests"] == {f"messages live {str(status)[0]}xx": 1}


def test_counting_tokens_and_relayed_paths_are_counted_and_not_billed(accounts):
    accounts.close(path="/v1/messages/count_tokens", usage=WARM, added_seconds=0.25)
    line = accounts.close(
        path="/v1/files", outcome=None, added_seconds=9, at=time.monotonic() - 500
    )
    assert accounts["requests"] == {"count_tokens live 2xx": 1, "other live 2xx": 1}
    assert accounts["tokens"] == accounts["reports"] == {}
    assert accounts["added_latency_seconds_sum"] == {"": 0.25}
    assert 500_000 <= line["ms"] < 1_000_000


def test_a_reports_figures_go_to_their_own_series(accounts):
    sizes = {"input_tokens_est": 900, "output_tokens_est": 800, "rewrite_suffix_tokens": 70}
    removed = {"arrival_tokens_est": 60, "frontier_tokens_est": 40, "messages_compressed": 3}
    gate = {"frontier": 12, "applied_frontier": 8, "gate": Verdict.HOLD, "scorer_ms": 250}
    rest = {"applied": True, "breakpoints_added": 2, "est_cost_delta_usd": 0.5}
    accounts.close(report=sizes | removed | gate | rest | {"messages_skipped_deadline": 9})
    late = {"gate": Verdict.LATE, "messages_skipped_deadline": 4}
    accounts.close(report=late | {"priced": True, "est_cost_delta_usd": -2})
    accounts.close(report={"gate": Verdict.LATE}, mode=Mode.SHADOW)
    expected = {
        "reports": {
            "true max live false": 1,
            "false max live true": 1,
            "false max shadow false": 1,
        },
        "estimated_tokens": {"original live": 900, "rendered live": 800, "rewrite_suffix live": 70},
        "removed_tokens": {"live arrival": 60, "live frontier": 40},
        "estimated_dollars": {"live gain": 0.5, "live loss": 2},
        "messages_compressed": {"live": 3},
        "breakpoints_added": {"live": 2},
        "frontier_messages_sum": {"reached": 12, "applied": 8},
        "gate_verdicts": {"hold": 1, "late": 2},
        "scorer_seconds_sum": {"": 0.25},
        "deadline_misses": {"": 1},
        "messages_skipped_deadline": {"": 4},
    }
    assert {name: accounts[name] for name in expected} == expected


def test_each_level_in_a_request_is_counted(accounts):
    accounts.close(levels=frozenset({("untouched", 0), ("max", 500)}))
    counted = accounts["policy_requests"]
    assert counted.pop("500 max") == 1
    assert ["untouched" in labels for labels in counted] == [True]


@pytest.mark.parametrize(
    ("field", "value", "metric", "series"),
    [
        ("failure", "encoding", "fail_opens", {"encoding": 1}),
        ("retry", ("binding", "accepted"), "retries", {"accepted binding": 1}),
        ("upstream_error", "timeout", "upstream_errors", {"timeout": 1}),
        ("refusal", "too_large", "refusals", {"too_large": 1}),
        ("shadow_dropped", True, "shadow_reports_dropped", {"": 1}),
        ("reasoning_dropped", 3, "reasoning_dropped", {"": 3}),
    ],
)
def test_an_incident_is_counted_and_logged(accounts, field, value, metric, series):
    assert not accounts.close().get(field)
    assert accounts.close(**{field: value})[field] == value
    assert accounts[metric] == series


def test_a_failure_of_ours_is_a_warning_that_names_the_error_but_not_its_words(accounts):
    line = accounts.close(report={"failure": "internal"}, error=KeyError("a prompt"))
    assert (line["error"], accounts.logged.levelname) == ("KeyError", "WARNING")
    assert accounts["fail_opens"] == {"internal": 1}


async def test_a_batch_is_recorded_when_it_is_full_or_its_time_is_up(caplog):
    caplog.set_level(logging.INFO, "ffec")
    accounts = Accounts(Settings.model_validate({}), Metrics())
    target = read_path(ROUTER, "POST", "/v1/messages", ANTHROPIC)
    for number in range(20):
        accounts.finish(Record(target, ROUTE, Mode.LIVE, time.monotonic(), 0, f"r{number}"))
    assert len(caplog.records) == 16
    await asyncio.sleep(0.2)  # The loop runs the earlier timer first, however slow the machine.
    assert [line.fields["request_id"] for line in caplog.records] == [f"r{n}" for n in range(20)]


async def test_a_record_that_fails_does_not_cost_the_rest_of_its_batch(caplog):
    caplog.set_level(logging.INFO, "ffec")
    accounts = Accounts(Settings.model_validate({}), Metrics())
    for target in None, read_path(ROUTER, "POST", "/v1/messages", ANTHROPIC):
        accounts.finish(Record(target, ROUTE, Mode.LIVE, 0, 0))
    accounts.flush()
    assert caplog.messages == ["a request could not be recorded", "request"]
