"""An agent whose model binds its reasoning, while the proxy comes, goes and changes its policy."""

import json
import time
from itertools import pairwise

import httpx
import pytest

from app.server.pool import Pool
from app.stores.pin_backends import SqlitePins
from ffec import Api
from tests.app.server.traffic import ADMIN, ADMIN_TOKEN
from tests.support import samples
from tests.support.dialogue import BOUND, agent_run, history_of, read, request, shell
from tests.support.limits import REAL_PIN_PATIENCE
from tests.support.proxy import eventually
from tests.support.redis_server import RedisServer
from tests.support.signing import BINDING, Agent, SigningProvider

BOTH_APIS = pytest.mark.parametrize("api", [Api.MESSAGES, Api.RESPONSES])


@pytest.fixture
def provider(upstream):
    upstream.answer = SigningProvider()
    return upstream.answer


def steps(rounds):
    """Every level renders each round of three differently."""
    for n in range(rounds):
        yield shell(f"pytest -v part{n}", samples.pytest_log(400 + n))
        yield "query", {"page": n}, samples.pretty(samples.records(20 + n))
        yield read(
            f"part{n}.py", samples.numbered(samples.source(60).replace("handler", f"step{n % 10}"))
        )


def last_results(upstream):
    items = history_of(upstream.requests[-1].body)
    blocks = [block for item in items for block in (item, *item.get("content", []))]
    results = [block for block in blocks if block.get("type", "").endswith(("_result", "_output"))]
    return [block.get("output") or block["content"] for block in results]


def originals(agent):
    return [m["content"] for m in agent.history[: agent.length - 2] if m["role"] == "tool"]


def untouched(upstream, agent):
    return [a == b for a, b in zip(last_results(upstream), originals(agent), strict=True)]


@BOTH_APIS
def test_one_conversation_lives_through_every_change(
    api, provider, upstream, start_proxy, spawn_proxy, tmp_path
):
    agent, statuses, sent = Agent(*steps(13), api=api), [], []

    def go_on(*proxies):
        for proxy in proxies:
            statuses.append(agent.turn(proxy).status_code)
            sent.append(history_of(upstream.requests[-1].body))

    def flip(mode):
        assert proxy.put("/admin/mode", headers=ADMIN, json={"mode": mode}).is_success

    with RedisServer(tmp_path) as redis:
        shared = {"redis_url": redis.url, "admin_token": ADMIN_TOKEN}
        proxy = start_proxy(mode="shadow", **shared)
        go_on(*[proxy] * 4)
        flip("live")
        go_on(*[proxy] * 3)
        for level in "max", "lossless":
            go_on(*[start_proxy(level=level, **shared)] * 3)
        flip("shadow")
        go_on(*[proxy] * 2)
        flip("off")
        go_on(proxy)
        flip("live")

        doomed = spawn_proxy(REDIS_URL=redis.url)
        go_on(*[doomed] * 3)
        doomed.process.kill()
        first, second = (start_proxy(level=lv, **shared) for lv in ("max", "lossless"))
        go_on(first, second, first, first, second, second)

        # The fork sends the same new result to the other replica, whose level differs.
        fork = agent.fork()
        go_on(first)
        statuses += fork.turns(3, second)
        agent.key = "rotated"
        go_on(second, first, proxy)
        statuses += fork.turns(1, first)

    assert set(statuses) == {200}
    assert (provider.rejections, provider.dropped) == (0, 0)
    assert all(after[: len(before)] == before for before, after in pairwise(sent)), "a rewrite"
    assert len({len(result) for result in last_results(upstream)[2::3]}) > 2, "one form for all"
    assert len(json.dumps(sent[-1])) < len(json.dumps(agent.history[: agent.length])) * 0.8


@BOTH_APIS
def test_pins_in_the_state_folder_outlive_a_killed_process(api, provider, upstream, spawn_proxy):
    agent = Agent(*steps(3), api=api)
    first = spawn_proxy("--mode", "live", OPTIMIZER_LEVEL="max")
    assert agent.turns(4, first) == [200] * 4
    first.process.kill()
    at_max = last_results(upstream)
    second = spawn_proxy("--mode", "live", "--workers", "2", OPTIMIZER_LEVEL="lossless")
    assert agent.turns(4, second) == [200] * 4
    assert (provider.rejections, provider.dropped) == (0, 0)
    assert last_results(upstream)[:3] == at_max != originals(agent)[:3]
    eventually(lambda: second.metric("ffec_policy_requests_total", level="max") == 4)
    eventually(lambda: second.metric("ffec_policy_requests_total", level="lossless") == 4)


def test_a_conversation_that_began_without_the_proxy_is_shortened_from_then_on(
    provider, upstream, start_proxy, write_pins
):
    agent = Agent(*steps(3))
    with httpx.Client(base_url=upstream.url, trust_env=False) as direct:
        assert agent.turns(3, direct) == [200] * 3
    proxy = start_proxy()
    assert agent.turns(1, proxy) == [200]
    rejections = provider.rejections
    write_pins()
    assert agent.turns(2, proxy) + agent.turns(2, start_proxy(level="max")) == [200] * 4
    assert provider.rejections == rejections <= 3
    shown, whole = last_results(upstream), originals(agent)
    assert shown[:2] == whole[:2]
    assert len(shown[3]) < len(whole[3])
    proxy.settle(3)
    assert proxy.metric("ffec_retries_total", reason="binding", outcome="accepted") == 1


@BOTH_APIS
@pytest.mark.parametrize("way_out", ["off", "shadow", "header"])
def test_leaving_live_and_coming_back_costs_nothing(api, way_out, provider, upstream, start_proxy):
    agent, live = Agent(*steps(3), api=api), start_proxy()
    assert agent.turns(4, live) == [200] * 4
    agent.headers = {"x-ffec-mode": "off"} if way_out == "header" else {}
    assert agent.turns(3, live if agent.headers else start_proxy(mode=way_out)) == [200] * 3
    agent.headers = {}
    assert agent.turns(2, start_proxy(level="max")) == [200] * 2
    assert (provider.rejections, provider.dropped) == (0, 0)
    assert untouched(upstream, agent) == [False] * 3 + [True] * 3 + [False] * 2


def test_off_without_pins_is_a_plain_pipe(provider, upstream, start_proxy):
    agent = Agent(*steps(2))
    agent.turns(3, start_proxy())
    reply = agent.turn(start_proxy(mode="off", pins=False))
    assert (reply.status_code, provider.rejections) == (400, 1)
    assert BINDING in reply.text


def test_off_adds_no_marker_and_makes_no_forecast(provider, upstream, start_proxy):
    history = agent_run(*steps(1))
    start_proxy().post("/v1/messages", json=request(history[:4], Api.MESSAGES, BOUND))
    assert b"cache_control" in upstream.requests[-1].body
    off = start_proxy(mode="off", cache_lifetime="1h")
    # The rollout guide's query would miss a series that began above zero.
    assert 'compressed_total{mode="off",route="anthropic"} 0' in off.get("/metrics").text
    off.post("/v1/messages", json=request(history, Api.MESSAGES, BOUND))
    assert b"cache_control" not in upstream.requests[-1].body
    off.settle(1)
    assert off.metric("ffec_policy_requests_total", level="standard") == 1
    assert off.metric("ffec_messages_compressed_total", mode="off") == 1
    assert off.metric("ffec_would_save_dollars_total") == off.metric("ffec_tokens_total") == 0


@pytest.mark.parametrize("mode", ["live", "shadow", "off"])
@pytest.mark.parametrize("thinks_at_the_flip", [True, False])
def test_lost_pins_are_found_again_from_the_blocks_that_the_errors_name(
    mode, thinks_at_the_flip, provider, upstream, start_proxy, tmp_path
):
    agent, lost = Agent(*steps(5)), {"state_dir": tmp_path / "lost"}
    shadow, live = start_proxy(mode="shadow", **lost), start_proxy(**lost)
    agent.turns(3, shadow)
    agent.thinks = thinks_at_the_flip
    agent.turn(shadow)
    agent.thinks = True
    agent.turns(3, live)
    agent.turns(3, start_proxy(level="lossless", **lost))
    as_first_read = last_results(upstream)

    proxy = start_proxy(mode=mode)
    assert agent.turns(1, proxy) == [200]
    assert last_results(upstream)[:-1] == as_first_read
    rejections = provider.rejections
    assert agent.turns(2, proxy) + agent.turns(1, start_proxy(level="max")) == [200] * 3
    assert provider.rejections == rejections <= (4 if thinks_at_the_flip else 7)
    proxy.settle(3)
    assert proxy.metric("ffec_retries_total") == 1
    assert proxy.metric("ffec_retries_total", reason="binding", outcome="accepted") == 1


def test_an_error_that_names_no_block_still_finds_a_flip(provider, start_proxy, tmp_path):
    agent, lost = Agent(*steps(3)), {"state_dir": tmp_path / "lost"}
    provider.names_the_block = False
    agent.turns(3, start_proxy(mode="shadow", **lost))
    agent.turns(3, start_proxy(**lost))
    assert agent.turns(2, start_proxy()) == [200] * 2


def test_it_began_without_the_proxy_and_moves_between_replicas_that_share_nothing(
    provider, upstream, start_proxy, tmp_path
):
    agent = Agent(*steps(4))
    with httpx.Client(base_url=upstream.url, trust_env=False) as direct:
        agent.turns(3, direct)
    replicas = [start_proxy(state_dir=tmp_path / name) for name in "ab"]
    assert [agent.turn(replica).status_code for replica in replicas * 4] == [200] * 8
    assert provider.rejections <= 4


def test_a_stored_pin_that_is_wrong_is_overruled_and_other_replicas_follow(provider, start_proxy):
    agent, first, second = Agent(*steps(3)), start_proxy(), start_proxy()
    agent.turns(3, first)
    # As Claude Code does after a 400: it drops its reasoning, and goes on with its own text.
    for message in agent.history:
        message.pop("signed", None)
    agent.turns(1, start_proxy(mode="off", pins=False))
    assert agent.turns(2, second) + agent.turns(2, first) == [200] * 4


@BOTH_APIS
@pytest.mark.parametrize("faults", [1, 2])
def test_an_unrelated_400_changes_no_accepted_text(api, faults, provider, upstream, start_proxy):
    agent, proxy = Agent(*steps(3), api=api), start_proxy()
    agent.turns(4, proxy)
    accepted, provider.faults = last_results(upstream), faults
    assert agent.turns(3, proxy) == [200 if faults == 1 else 400, 200, 200]
    assert agent.turns(1, start_proxy(level="lossless")) == [200]
    assert last_results(upstream)[:3] == accepted
    assert (provider.rejections, provider.dropped) == (0, 0)


@BOTH_APIS
def test_a_name_that_hides_the_model_costs_no_reasoning(api, provider, start_proxy):
    agent = Agent(*steps(4), api=api)
    agent.model = "prod-assistant"
    for number, answer in enumerate(agent.history[2::2]):
        answer["content"] = f"{samples.paragraph(number)}  \n\n\n\nIt   is really   quite done."
    assert agent.turns(10, start_proxy(gate=False)) == [200] * 10
    assert (provider.rejections, provider.dropped) == (0, 0)


def test_a_model_that_binds_although_the_settings_deny_it_loses_no_turn(provider, start_proxy):
    agent = Agent(*steps(4))
    for number, answer in enumerate(agent.history[2::2]):
        answer["content"] = f"{samples.paragraph(number)}  \n\n\n\nIt   is really   quite done."
    proxy = start_proxy(level="classic", gate=False, prices={"claude*": {"binds_reasoning": False}})
    assert agent.turns(10, proxy) == [200] * 10
    assert provider.rejections


def test_shadow_sends_a_new_conversation_untouched(provider, upstream, start_proxy):
    agent = Agent(*steps(2))
    agent.turns(4, start_proxy(mode="shadow"))
    assert last_results(upstream) == originals(agent)


@BOTH_APIS
@pytest.mark.parametrize("mode", ["shadow", "off"])
def test_pins_apply_when_the_queue_is_full(api, mode, provider, start_proxy, monkeypatch):
    agent = Agent(*steps(2), api=api)
    agent.turns(3, start_proxy())
    monkeypatch.setattr(Pool, "_is_full_for", lambda *_: True)
    assert agent.turns(2, start_proxy(mode=mode)) == [200] * 2
    assert (provider.rejections, provider.dropped) == (0, 0)


@BOTH_APIS
@pytest.mark.parametrize("has_reasoned", [True, False])
def test_a_request_that_has_or_may_get_reasoning_waits_for_a_slow_store(
    api, has_reasoned, provider, start_proxy, monkeypatch, real_pin_patience
):
    agent, load = Agent(*steps(3), api=api), SqlitePins.load
    agent.thinks = has_reasoned
    agent.turns(3, start_proxy(mode="shadow"))
    agent.turns(3, start_proxy(level="max"))
    cold, agent.thinks = start_proxy(level="lossless"), True
    monkeypatch.setattr(
        SqlitePins, "load", lambda *given: time.sleep(3 * REAL_PIN_PATIENCE) or load(*given)
    )
    assert agent.turns(2, cold) == [200] * 2
    assert (provider.rejections, provider.dropped) == (0, 0)


@BOTH_APIS
def test_the_only_replica_leaves_results_that_it_never_saw_untouched(
    api, provider, upstream, start_proxy
):
    agent = Agent(*steps(2), api=api)
    with httpx.Client(base_url=upstream.url, trust_env=False) as direct:
        agent.turns(4, direct)
    assert agent.turns(2, start_proxy(only_replica=True)) == [200] * 2
    assert untouched(upstream, agent) == [True] * 3 + [False] * 2
    assert (provider.rejections, provider.dropped) == (0, 0)


@BOTH_APIS
def test_a_fault_of_ours_in_a_later_stage_leaves_the_pins_in_force(
    api, provider, start_proxy, monkeypatch
):
    agent, proxy = Agent(*steps(3), api=api), start_proxy()
    agent.turns(3, proxy)
    with monkeypatch.context() as broken:
        broken.setattr("ffec.pipeline.placement_for", lambda *_: 1 / 0)
        assert agent.turns(2, proxy) == [200] * 2
    assert agent.turns(2, proxy) == [200] * 2
    assert (provider.rejections, provider.dropped) == (0, 0)
    proxy.settle(7)
    assert proxy.metric("ffec_fail_opens_total", reason="internal") == 2


def test_a_guess_that_the_provider_never_accepted_is_not_stored(provider, upstream, start_proxy):
    agent, proxy = Agent(*steps(7)), start_proxy()
    with httpx.Client(base_url=upstream.url, trust_env=False) as direct:
        agent.turns(16, direct)
    provider.faults, provider.fault_status = 1, 529
    assert agent.turns(3, proxy) == [529, 200, 200]
    assert provider.rejections == 1


def test_many_wrong_pins_in_a_row_cost_few_retries(provider, upstream, start_proxy):
    agent, proxy = Agent(*steps(7)), start_proxy()
    agent.fork().turns(16, proxy)
    with httpx.Client(base_url=upstream.url, trust_env=False) as direct:
        agent.turns(16, direct)
    assert agent.turns(2, proxy) == [200, 200]
    assert provider.rejections <= 3


@BOTH_APIS
@pytest.mark.parametrize("first", [{}, {"x-ffec-mode": "off"}])
def test_a_turn_that_is_sent_with_the_header_and_without_can_go_on_from_either_answer(
    api, first, provider, start_proxy
):
    agent, proxy = Agent(*steps(3), api=api), start_proxy()
    agent.turns(2, proxy)
    twin = agent.fork()
    agent.headers, twin.headers = first, {} if first else {"x-ffec-mode": "off"}
    statuses = agent.turns(1, proxy) + twin.turns(1, proxy)
    agent.headers = twin.headers = {}
    assert statuses + agent.turns(2, proxy) + twin.turns(2, proxy) == [200] * 6
    assert (provider.rejections, provider.dropped) == (0, 0)


@BOTH_APIS
def test_a_slow_400_does_not_withdraw_a_pin_that_a_fork_has_had_accepted(
    api, provider, upstream, start_proxy
):
    agent, ours, theirs = Agent(*steps(3), api=api), start_proxy(), start_proxy()
    agent.turns(2, ours)
    fork = agent.fork()

    def overtaken(received, connection):
        upstream.answer = provider
        fork.turn(theirs)
        provider.faults = 1
        provider(received, connection)

    upstream.answer = overtaken
    agent.turn(ours)
    assert fork.turns(2, ours) + agent.turns(2, theirs) == [200] * 4
    assert (provider.rejections, provider.dropped) == (0, 0)


@BOTH_APIS
def test_adding_redis_keeps_the_pins_of_the_state_folder(api, provider, start_proxy, tmp_path):
    agent = Agent(*steps(3), api=api)
    agent.turns(4, start_proxy(mode="shadow"))
    with RedisServer(tmp_path) as redis:
        assert agent.turns(2, start_proxy(redis_url=redis.url)) == [200] * 2
    assert (provider.rejections, provider.dropped) == (0, 0)
