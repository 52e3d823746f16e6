"""An agent whose model binds its reasoning, while the proxy comes, goes and changes mode."""

import httpx
import pytest

from tests.support import samples
from tests.support.dialogue import shell
from tests.support.signing import BINDING, Agent, SigningProvider


@pytest.fixture
def provider(upstream):
    upstream.answer = SigningProvider()
    return upstream.answer


@pytest.fixture
def agent():
    return Agent(*(shell(f"make part{n}", samples.build_log(700 + n)) for n in range(8)))


def test_the_proxy_is_killed_in_mid_conversation(provider, agent, upstream, spawn_proxy):
    first = spawn_proxy("--mode", "live")
    assert agent.turns(3, first) == [200] * 3
    first.process.kill()
    assert agent.turns(3, spawn_proxy("--mode", "live")) == [200] * 3
    assert provider.rejections == 0
    assert upstream.requests[-1].body.count(b"cut from this view") == 5


def test_the_conversation_began_without_the_proxy(provider, agent, upstream, start_proxy):
    with httpx.Client(base_url=upstream.url, trust_env=False) as direct:
        assert agent.turns(3, direct) == [200] * 3
    proxy = start_proxy()
    assert agent.turns(4, proxy) == [200] * 4
    assert provider.rejections == 1
    proxy.settle(4)
    assert proxy.metric("ffec_retries_total", reason="binding", outcome="accepted") == 1
    assert proxy.metric("ffec_saved_dollars_total") == 0


def test_shadow_drains_a_conversation_that_began_in_live(provider, agent, upstream, start_proxy):
    assert agent.turns(3, start_proxy()) == [200] * 3
    shadow = start_proxy(mode="shadow")
    assert agent.turns(4, shadow) == [200] * 4
    assert provider.rejections == 1
    assert b"cut from this view" in upstream.requests[-1].body

    newcomer = Agent(*[shell("make other", samples.build_log())] * 3)
    newcomer.history[1]["content"] = "Another task."
    assert newcomer.turns(3, shadow) == [200] * 3
    assert b"[ffec" not in upstream.requests[-1].body


def test_off_is_a_plain_pipe_even_if_that_ends_the_conversation(provider, agent, start_proxy):
    agent.turns(3, start_proxy())
    reply = agent.turn(start_proxy(mode="off"))
    assert (reply.status_code, reply.json()["error"]["message"]) == (400, BINDING)
    assert provider.rejections == 1
