import random
import resource
import shutil
import signal
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest.mock import Mock

import pytest
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from app.stores import StoreError
from app.stores.pin_backends import FILE_NAME, PinLimits, RedisPins, SqlitePins
from app.stores.pins import PinKeeper
from ffec.pins import UNTOUCHED
from tests.support import samples
from tests.support.dialogue import agent_run, request, requests_of, run, shell
from tests.support.limits import PATIENT_SECONDS
from tests.support.proxy import eventually
from tests.support.redis_server import RedisServer

DAY = 86_400
LIMITS = PinLimits(days=30, most=3)
A, B, C, D = (letter.encode() * 32 for letter in "abcd")


@pytest.fixture(params=["sqlite", "redis"])
def store(request, tmp_path):
    if request.param == "sqlite":
        yield SqlitePins(tmp_path, LIMITS)
    else:
        with RedisServer(tmp_path) as server:
            yield RedisPins(server.url, LIMITS)


def test_the_first_pin_stands_unless_it_is_overwritten(store):
    assert store.save({A: b"first"}, False, 0) == {}
    assert store.save({A: b"second", B: b"other"}, False, 0.5) == {A: b"first"}
    assert store.save({A: b"first", D: b"new"}, False, 0.6) == {A: b"first"}
    assert store.load([A, B, C]) == {A: b"first", B: b"other"}
    assert store.save({A: b"second"}, True, 0) == {}
    assert store.load([A]) == {A: b"second"}


def test_past_the_cap_the_least_recently_used_go(store):
    for now, key in enumerate([A, B, C, D, A]):
        store.save({key: b"pin"}, False, now)
    store.prune(9)
    assert store.load([A, B, C, D]).keys() == {A, C, D}


def test_workers_that_start_together_can_all_open_a_new_file(tmp_path, monkeypatch):
    monkeypatch.setattr("app.stores.pin_backends._LOCK_WAIT_SECONDS", PATIENT_SECONDS)
    together = threading.Barrier(4)

    def open_and_save(folder, key):
        together.wait()
        SqlitePins(folder, LIMITS).save({key: b"pin"}, False, 0)

    with ThreadPoolExecutor(4) as workers:
        for attempt in range(30):
            folder = tmp_path / str(attempt)
            list(workers.map(open_and_save, [folder] * 4, [A, B, C, D]))
            assert SqlitePins(folder, LIMITS).load([A, B, C, D]).keys() == {A, B, C, D}


def test_a_pin_in_the_file_expires_unless_it_is_used(tmp_path):
    store = SqlitePins(tmp_path, LIMITS)
    store.save({A: b"pin", B: b"pin"}, False, 0)
    store.save({B: b"pin"}, False, 20 * DAY)
    store.prune(30 * DAY)
    assert store.load([A, B]).keys() == {A, B}
    store.prune(31 * DAY)
    assert store.load([A, B]).keys() == {B}


def test_a_pin_in_redis_expires_unless_it_is_used(tmp_path):
    name = f"ffec:pins:v2:{A.hex()}"
    with RedisServer(tmp_path) as server:
        store = RedisPins(server.url, LIMITS)
        store.save({A: b"pin"}, False, 0)
        assert all(
            29 * DAY < server.client.ttl(key) <= 30 * DAY for key in server.client.scan_iter()
        )
        server.client.expire(name, 60)
        store.save({A: b"pin"}, False, 0)
        assert server.client.ttl(name) > 29 * DAY


def test_a_file_from_a_later_release_is_refused_by_name(tmp_path):
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as database:
        database.execute("PRAGMA user_version = 3")
    with pytest.raises(StoreError, match="from a later release"):
        SqlitePins(tmp_path, LIMITS).save({A: b"pin"}, False, 0)


def test_a_full_disk_loses_no_stored_pin(tmp_path):
    store, limits = SqlitePins(tmp_path, LIMITS), resource.getrlimit(resource.RLIMIT_FSIZE)
    store.save({A: b"pin"}, False, 0)
    many = {b"%032d" % number: bytes(100) for number in range(5_000)}
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(StoreError):
            store.save(many, False, 0)
        assert store.load([A]) == {A: b"pin"}
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


class WatchedStore(SqlitePins):
    def __init__(self, folder):
        super().__init__(folder, LIMITS)
        self.loaded, self.saved = [], []
        self.running = threading.Event()
        self.running.set()

    def load(self, keys):
        self.running.wait()
        self.loaded += keys
        return super().load(keys)

    def save(self, pins, overwrite, now):
        self.running.wait()
        self.saved += pins
        return super().save(pins, overwrite, now)


@pytest.fixture
def watched(tmp_path):
    store = WatchedStore(tmp_path)
    yield store
    store.running.set()


def test_a_warm_turn_reads_nothing_and_writes_only_its_new_pin(watched, start_proxy, monkeypatch):
    monkeypatch.setattr("app.stores.pins.SqlitePins", lambda *_: watched)
    proxy = start_proxy()
    history = agent_run(*(shell(f"make {n}", samples.build_log(9 + n)) for n in range(6)))
    for turn in requests_of(history):
        proxy.post("/v1/chat/completions", json=request(turn))
    last = run(request(history)).pins.keys()
    eventually(lambda: last <= set(watched.saved))
    assert [watched.saved.count(key) for key in last] == [1] * 6
    assert not last & set(watched.loaded)


def test_counting_tokens_pins_nothing(watched, start_proxy, monkeypatch):
    monkeypatch.setattr("app.stores.pins.SqlitePins", lambda *_: watched)
    proxy, output = start_proxy(), samples.pretty(samples.records())
    item = {"type": "function_call_output", "call_id": "1", "output": output}
    proxy.post("/v1/responses/input_tokens", json={"input": [item]})
    proxy.post("/v1/responses/compact", json={"input": [item | {"call_id": "2"}]})
    proxy.settle(2)
    eventually(lambda: watched.saved)
    assert len(watched.saved) == 1


def test_a_store_that_hangs_is_not_waited_for_and_gets_its_pins_later(watched, real_pin_patience):
    keeper = PinKeeper(watched)
    watched.running.clear()
    visit = keeper.session()
    assert visit.look_up([A], [A]) == visit.claim({B: b"pin"}) == {}
    assert keeper.problem is None, "so short a wait may have been for a CPU"
    assert keeper.session().look_up([B], [B]) == {B: b"pin"}
    watched.running.set()
    keeper.tend(prune=False)
    assert (keeper.problem, watched.load([B])) == (None, {B: b"pin"})


def test_a_guess_made_while_the_store_was_away_gives_way_to_what_it_held(
    watched, real_pin_patience
):
    watched.save({A: b"stored"}, False, 0)
    keeper = PinKeeper(watched)
    watched.running.clear()
    keeper.session().claim({A: b"guess"})
    watched.running.set()
    keeper.tend(prune=False)
    assert keeper.recall([A]) == watched.load([A]) == {A: b"stored"}


def test_use_from_memory_is_noted_in_the_store_and_disuse_is_forgotten(watched):
    now = 0
    keeper = PinKeeper(watched, clock=lambda: now)
    keeper.session().keep({A: b"pin", B: b"pin"}, overwrite=False)
    for now in range(0, 40 * DAY, 10 * DAY):  # noqa: B007 - the clock reads it.
        keeper.tend(prune=True)
        assert keeper.recall([A]) == {A: b"pin"}
    now = 45 * DAY
    keeper.tend(prune=True)
    assert keeper.recall([A, B]).keys() == watched.load([A, B]).keys() == {A}


class DeadStore:
    def load(self, keys):
        raise StoreError("it is down")

    def save(self, pins, overwrite, now):
        raise StoreError("it is down")


def test_of_two_claims_in_one_process_the_first_stands_though_it_is_not_yet_stored(tmp_path):
    keeper, store = PinKeeper(DeadStore()), SqlitePins(tmp_path, LIMITS)
    assert keeper.session().claim({A: b"first"}) == {}
    assert keeper.session().claim({A: b"second", B: b"other"}) == {A: b"first"}
    keeper._store = store
    keeper.tend(prune=False)
    assert keeper.recall([A, B]) == store.load([A, B]) == {A: b"first", B: b"other"}
    keeper.close()


def test_what_waits_for_a_dead_store_is_bounded_and_keeps_room_for_results(tmp_path, monkeypatch):
    monkeypatch.setattr("app.stores.pins._MOST_UNSAVED", 4)
    keeper, store = PinKeeper(DeadStore()), SqlitePins(tmp_path, LIMITS)
    turns = [bytes([number]) * 32 for number in range(9)]
    keeper.save(dict.fromkeys(turns, b"turn"), overwrite=True)
    keeper.save({turns[0]: b"next turn"}, overwrite=True)
    keeper.save(dict.fromkeys([A, B, C], b"result"), overwrite=False)
    keeper._store = store
    keeper.tend(prune=False)
    stored = store.load([*turns, A, B, C])
    assert stored == {turns[0]: b"next turn", turns[1]: b"turn", A: b"result", B: b"result"}
    keeper.close()


def test_after_a_long_wait_in_vain_the_store_counts_as_down(watched, monkeypatch):
    monkeypatch.setattr("app.stores.pins.LONG_WAIT_SECONDS", 0.05)
    keeper = PinKeeper(watched)
    watched.running.clear()
    assert keeper.session(patient=True).read([A]) == {}
    assert "did not answer" in keeper.problem
    watched.running.set()
    keeper.tend(prune=False)
    assert keeper.problem is None


def test_after_a_clean_stop_the_file_alone_holds_every_pin(spawn_proxy, tmp_path):
    history = agent_run(*(shell(f"make {n}", samples.build_log(9 + n)) for n in range(3)))
    proxy = spawn_proxy("--mode", "live", "--workers", "2")
    for turn in requests_of(history):
        proxy.post("/v1/chat/completions", json=request(turn))
    proxy.process.terminate()
    proxy.process.wait()
    (tmp_path / "copy").mkdir()
    shutil.copy(tmp_path / "state" / FILE_NAME, tmp_path / "copy")
    pins = run(request(history)).pins
    assert SqlitePins(tmp_path / "copy", LIMITS).load(pins) == pins


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
def test_the_store_yields_no_word_of_a_result(kind, start_proxy, write_pins, upstream, tmp_path):
    """Not as it lies, not to zstd, and not to the keys that the store itself holds."""
    words = [f"confidential{random.Random(n).getrandbits(40):x}" for n in range(60)]
    rows = samples.pretty([{word: word.upper() for word in words[:4]} | {"w": w} for w in words])
    with RedisServer(tmp_path) as redis:
        proxy = start_proxy(**{"redis_url": redis.url} if kind == "redis" else {})
        proxy.post("/v1/chat/completions", json=request(agent_run(("query", {}, rows))))
        write_pins()
        names = [name for name in redis.client.scan_iter() if not name.endswith(b"used")]
        stored = {bytes.fromhex(name[-64:].decode()): redis.client.get(name) for name in names}
    if kind == "sqlite":
        with closing(sqlite3.connect(tmp_path / "state" / FILE_NAME)) as database:
            stored = dict(database.execute("SELECT key, pin FROM pins"))
    assert len(upstream.requests[0].json["messages"][-1]["content"]) < len(rows)
    [sealed] = (pin for pin in stored.values() if pin.startswith(UNTOUCHED))
    on_disk = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    for readable in b"confidential", b"CONFIDENTIAL", b"[ffec", b"\x28\xb5\x2f\xfd":
        assert readable not in on_disk + sealed
    for key in stored:
        with pytest.raises(InvalidTag):
            AESSIV(key).decrypt(sealed[1:], None)


def test_a_damaged_pin_is_counted_and_mended(start_proxy, upstream, tmp_path):
    body = request(agent_run(("query", {}, samples.pretty(samples.records()))))
    pins, store = run(body).pins, SqlitePins(tmp_path / "state", LIMITS)
    store.save({key: pin[:-1] for key, pin in pins.items()}, False, time.time())
    proxy = start_proxy()
    for _ in range(2):
        proxy.post("/v1/chat/completions", json=body)
    proxy.settle(2)
    assert (proxy.metric("ffec_damaged_pins_total"), store.load(pins)) == (1, pins)


def test_in_redis_a_format_1_pin_stands_against_a_claim(tmp_path):
    with RedisServer(tmp_path) as server:
        server.client.set(f"ffec:pins:v1:{A.hex()}", b"old")
        store = RedisPins(server.url, LIMITS)
        assert store.save({A: b"new"}, False, 0) == store.load([A]) == {A: b"old"}


def test_a_claim_does_not_wait_for_the_use_of_other_pins_to_be_noted(tmp_path):
    store = SqlitePins(tmp_path, LIMITS)
    store.save({A: b"old"}, False, 0)
    spy = Mock(wraps=store)
    keeper = PinKeeper(spy, clock=lambda: 40 * DAY)
    assert keeper.session(patient=True).read([A]) == {A: b"old"}
    keeper.session(patient=True).claim({B: b"new"})
    assert [call.args[0] for call in spy.save.call_args_list] == [{B: b"new"}]
    keeper.close()
    store.prune(41 * DAY)
    assert store.load([A, B]).keys() == {A, B}
