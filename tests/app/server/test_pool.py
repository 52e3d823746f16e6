import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.server.admission import Overloaded
from app.server.pool import LARGE_BYTES, Pool
from ffec.pipeline import parse_request
from tests.app.server import samples, wire
from tests.support.proxy import eventually


@pytest.fixture
def gate():
    """Jobs wait at it until `gate.open` is set. `gate.came` lists them."""

    def job(name):
        gate.came.append(name)
        return gate.open.wait(wire.PATIENCE)

    def gate(name=""):
        return lambda: job(name)

    gate.came, gate.open = [], threading.Event()
    yield gate
    gate.open.set()


async def test_credentials_take_turns(gate):
    pool = Pool("test", 1, 100)
    jobs = [pool.submit(9, gate(owner), owner.encode()) for owner in "aaaabbc"]
    gate.open.set()
    await asyncio.gather(*jobs)
    assert "".join(gate.came) == "aabcaba"


async def test_one_credential_never_takes_the_last_thread(gate):
    pool = Pool("test", 4, 100)
    busy = [pool.submit(9, gate(), b"busy") for _ in range(9)]
    assert await pool.submit(9, lambda: "mine", b"other") == "mine"
    assert not any(job.done() for job in busy)


async def test_a_credential_has_one_large_body_at_work_and_its_small_ones_pass(gate):
    pool = Pool("test", 4, 100)
    first = pool.submit(LARGE_BYTES, gate(), b"heavy")
    second = pool.submit(LARGE_BYTES, list, b"heavy")
    await pool.submit(LARGE_BYTES - 1, list, b"heavy")
    await pool.submit(LARGE_BYTES, list, b"other")
    assert not second.done()
    gate.open.set()
    assert await asyncio.gather(first, second) == [True, []]


@pytest.mark.parametrize("threads", [2, 4])
async def test_a_large_body_does_not_wait_for_another_credentials(gate, threads):
    pool = Pool("test", threads, 100)
    logs = [pool.submit(10 << 20, gate(), b"logs") for _ in range(9)]
    assert await pool.submit(5 << 20, list, b"image") == []
    assert not any(job.done() for job in logs)


async def test_large_bodies_of_many_credentials_leave_a_thread_for_small_ones(gate):
    pool = Pool("test", 4, 100)
    large = [pool.submit(LARGE_BYTES, gate(), bytes([owner])) for owner in range(9)]
    assert await pool.submit(9, list, b"small") == []
    assert not any(job.done() for job in large)


async def test_a_full_queue_refuses_only_those_who_are_in_it(gate):
    pool = Pool("test", 1, 2)
    jobs = [pool.submit(9, gate(), b"busy") for _ in range(2)]
    with pytest.raises(Overloaded):
        pool.submit(9, list, b"busy")
    jobs.append(pool.submit(9, list, b"other"))
    gate.open.set()
    await asyncio.gather(*jobs)
    await pool.submit(9, list, b"busy")


async def test_a_queue_with_a_limit_on_bytes_holds_everyone_to_it(gate):
    pool = Pool("test", 1, 9, most_bytes=100)
    jobs = [pool.submit(60, gate(), b"one"), pool.submit(40, list, b"two")]
    with pytest.raises(Overloaded):
        pool.submit(1, list, b"three")
    gate.open.set()
    await asyncio.gather(*jobs)
    await pool.submit(500, list)


async def test_a_job_that_fails_frees_its_thread():
    pool = Pool("test", 1, 1)
    with pytest.raises(ZeroDivisionError):
        await pool.submit(9, lambda: 1 / 0)
    assert await pool.submit(9, list) == []


def test_a_request_does_not_wait_while_another_is_parsed(start_proxy, monkeypatch, gate):
    was_let_through = []

    def parse_slowly(body, *rest):
        if len(body) > 100_000:
            was_let_through.append(gate("large")())
        return parse_request(body, *rest)

    monkeypatch.setattr("app.server.attempts.parse_request", parse_slowly)
    proxy = start_proxy()
    with ThreadPoolExecutor(1) as thread:
        large = thread.submit(proxy.post, samples.CHAT, content=samples.padded(200_000))
        eventually(lambda: gate.came)
        assert proxy.post(samples.CHAT, content=samples.body()).status_code == 200
        gate.open.set()
        assert large.result().status_code == 200
    assert was_let_through == [True]
