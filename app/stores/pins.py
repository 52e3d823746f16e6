"""A worker's access to the pin store: SQLite in the state folder, or Redis with `REDIS_URL`.

Here a pin is opaque bytes under a digest, and the first one written for a key stands. The
`PinKeeper` remembers the pins that this process has used, calls the store only on threads of its
own, and never raises. What it cannot write it keeps until it can.

    session = keeper.session()
    session.read([key])              # {}
    session.claim({key: b"ours"})    # {}, or {key: b"theirs"} if another worker came first
"""

import os
import threading
import time
from collections.abc import Callable, Collection
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from typing import NamedTuple, TypeVar

from ..log import log
from ..settings.load import Settings
from . import StoreError
from .pin_backends import (
    FILE_NAME,
    LONG_WAIT_SECONDS,
    PinBackend,
    PinLimits,
    PinMap,
    RedisPins,
    SqlitePins,
)

T = TypeVar("T")

SHORT_WAIT_SECONDS = 0.05
"""For a request that can lose nothing but its cache."""
_TEND_EVERY_SECONDS = 1.0
_PRUNE_EVERY_SECONDS = 60.0
_CLOSING_SECONDS = 5.0
_READERS = 4
_MOST_UNSAVED = 200_000
_SAVED_AT_ONCE = 2_000
_GENERATION_SECONDS = 3_600
_GENERATION_BYTES = 32 << 20
_ENTRY_BYTES = 200
_PROBE = [bytes(32)]


def open_store(settings: Settings) -> PinBackend:
    limits = PinLimits(settings.pin_days, settings.max_pins)
    file = SqlitePins(settings.state_dir, limits)
    if not settings.redis_url:
        return file
    has_file = os.access(settings.state_dir / FILE_NAME, os.R_OK)
    return RedisPins(settings.redis_url.get_secret_value(), limits, file if has_file else None)


class _Unsaved(NamedTuple):
    pin: bytes
    overwrites: bool
    earlier: dict[bytes, bytes]
    """Where to report a pin that the store held first."""


class PinSession:
    """One request's use of the pins. Its waits for the store share one time limit."""

    def __init__(self, keeper: "PinKeeper", seconds: float) -> None:
        self._keeper, self._seconds = keeper, seconds

    @property
    def is_up(self) -> bool:
        return self._keeper.problem is None

    def look_up(self, keys: Collection[bytes], stored: Collection[bytes]) -> dict[bytes, bytes]:
        """The store is read only if memory lacks one of `stored`, which are the keys to expect."""
        known = self._keeper.recall(keys)
        if all(map(known.__contains__, stored)):
            return known
        return known | self.read([key for key in keys if key not in known])

    def read(self, keys: Collection[bytes]) -> dict[bytes, bytes]:
        """From the store even if memory has them: another worker may have overwritten a pin."""
        return self._timed(lambda left: self._keeper.fetch(keys, left)) if keys else {}

    def claim(self, pins: PinMap) -> dict[bytes, bytes]:
        """Writes pins where none is stored. Returns the pins that were there first."""
        return self._timed(lambda left: self._keeper.save(pins, False, left)) if pins else {}

    def replace(self, pins: PinMap) -> None:
        """Overwrites pins, and waits until they are stored."""
        if pins:
            self._timed(lambda left: self._keeper.save(pins, True, left))

    def keep(self, pins: PinMap, overwrite: bool) -> None:
        """Does not wait, so the event loop may call it.

        Other workers must soon see a pin that overwrites. Any other goes with the next write.
        """
        if overwrite:
            self._keeper.save(pins, overwrite=True)
        else:
            self._keeper.save_later(pins)

    def _timed(self, call: Callable[[float], dict[bytes, bytes]]) -> dict[bytes, bytes]:
        started = time.monotonic()
        try:
            return call(max(self._seconds, 0.0))
        finally:
            self._seconds -= time.monotonic() - started


class PinKeeper:
    def __init__(
        self,
        store: PinBackend,
        on_health: Callable[[bool], object] = lambda healthy: None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._store, self._on_health, self._clock = store, on_health, clock
        self._recent = _RecentPins(clock())
        # A writer that waits for a lock must not hold up reads.
        self._readers = ThreadPoolExecutor(_READERS, "ffec-pins-read")
        self._writer = ThreadPoolExecutor(1, "ffec-pins-write")
        self._unsaved: dict[bytes, _Unsaved] = {}
        self._used: dict[bytes, bytes] = {}
        """Pins whose use the store has yet to note. `tend` saves them, so no request has to."""
        self._lock = threading.Lock()
        self._problems: dict[str, str] = {}
        """Why the store cannot `read`, `write` or `prune`."""
        self._closing = threading.Event()

    @property
    def problem(self) -> str | None:
        return next(iter(self._problems.copy().values()), None)

    def start(self) -> None:
        """Opens the store, so that no request has to wait for that."""
        opening = self._readers.submit(self._load, _PROBE), self._writer.submit(self._load, _PROBE)
        for future in opening:
            with suppress(TimeoutError):
                future.result(_TEND_EVERY_SECONDS)
        self._on_health(not self._problems)
        threading.Thread(target=self._tend_until_closed, name="ffec-pins", daemon=True).start()

    def close(self) -> None:
        self._closing.set()
        self._queue_used()
        self._writer.submit(self._save_unsaved)
        with suppress(TimeoutError):
            self._writer.submit(self._attempt, "write", self._store.flush).result(_CLOSING_SECONDS)
        for threads in self._readers, self._writer:
            threads.shutdown(wait=False, cancel_futures=True)

    def session(self, patient: bool = False) -> PinSession:
        """A `patient` session waits long, unless the store is known to be down."""
        waits_long = patient and "read" not in self._problems
        return PinSession(self, LONG_WAIT_SECONDS if waits_long else SHORT_WAIT_SECONDS)

    def recall(self, keys: Collection[bytes]) -> dict[bytes, bytes]:
        """From memory alone."""
        found, revived = self._recent.get(keys)
        with self._lock:
            self._used |= revived
        return found

    def fetch(self, keys: Collection[bytes], seconds: float) -> dict[bytes, bytes]:
        """From the store. If the read has begun, a late answer is remembered for the next turn."""
        reading = self._readers.submit(self._fetch, keys)
        found = self._wait(reading, seconds, "read")
        reading.cancel()
        return found or {}

    def save(self, pins: PinMap, overwrite: bool, seconds: float = 0.0) -> dict[bytes, bytes]:
        """Returns the pins that were there first, as far as that is known in time."""
        if overwrite:
            self._recent.put(pins)
        earlier = {} if overwrite else self._recent.add(pins)
        self._queue({**pins, **earlier}, overwrite, earlier)
        if pins and "write" not in self._problems:  # Else `tend` finds out when the store is back.
            saving = self._writer.submit(self._save_unsaved)
            if seconds:
                self._wait(saving, seconds, "write")
        return earlier.copy()

    def save_later(self, pins: PinMap) -> None:
        """Queues pins for the next write, usually within a second. A stored pin stands."""
        self._queue({**pins, **self._recent.add(pins)}, overwrite=False)

    def tend(self, prune: bool) -> None:
        """Writes what is waiting, and notices whether the store is there."""
        self._recent.age(self._clock())
        self._readers.submit(self._load, _PROBE).result()
        self._queue_used()
        self._writer.submit(self._save_unsaved).result()
        if prune:
            self._attempt("prune", lambda: self._store.prune(self._clock()))

    def _tend_until_closed(self) -> None:
        pruned = -_PRUNE_EVERY_SECONDS
        while not self._closing.wait(_TEND_EVERY_SECONDS):
            prune = "prune" in self._problems or time.monotonic() - pruned >= _PRUNE_EVERY_SECONDS
            pruned = time.monotonic() if prune else pruned
            with suppress(RuntimeError, CancelledError):  # The keeper was closed meanwhile.
                self.tend(prune)

    def _queue_used(self) -> None:
        with self._lock:
            used, self._used = self._used, {}
        self._queue(used, overwrite=False)

    def _queue(
        self, pins: PinMap, overwrite: bool, earlier: dict[bytes, bytes] | None = None
    ) -> None:
        if not pins:
            return
        # Every turn overwrites its cache state. Reserve half of the queue for tool-result pins.
        most = _MOST_UNSAVED // 2 if overwrite else _MOST_UNSAVED
        with self._lock:
            for key, pin in pins.items():
                may_queue = overwrite if key in self._unsaved else len(self._unsaved) < most
                if may_queue:
                    self._unsaved[key] = _Unsaved(
                        pin, overwrite, {} if earlier is None else earlier
                    )

    def _fetch(self, keys: Collection[bytes]) -> dict[bytes, bytes]:
        stored = self._load(keys) or {}
        with self._lock:
            waiting = {key: self._unsaved[key] for key in keys if key in self._unsaved}
            stored |= {k: pin for k, (pin, wins, _) in waiting.items() if wins or k not in stored}
            self._recent.put(stored)
            self._used |= stored
        return stored

    def _load(self, keys: Collection[bytes]) -> dict[bytes, bytes] | None:
        return self._attempt("read", lambda: self._store.load(keys))

    def _save_unsaved(self) -> None:
        """Writing counts as working again only once it has caught up."""
        # After a fault, a second round saves what was queued during the first.
        rounds = 2 if "write" in self._problems else 1
        while rounds:
            with self._lock:
                batch = dict(islice(self._unsaved.items(), _SAVED_AT_ONCE))
            try:
                self._save(batch, overwrite=False)
                self._save(batch, overwrite=True)
            except StoreError as error:
                self._set_problem("write", str(error))
                return
            rounds -= len(batch) < _SAVED_AT_ONCE
        self._set_problem("write", None)

    def _save(self, batch: dict[bytes, _Unsaved], overwrite: bool) -> None:
        pins = {key: pin for key, (pin, wins, _) in batch.items() if wins is overwrite}
        if not pins:
            return
        standing = self._store.save(pins, overwrite, self._clock())
        with self._lock:
            settled = [key for key in pins if self._unsaved.get(key) is batch[key]]
            for key in settled:
                del self._unsaved[key]
                if key in standing:
                    batch[key].earlier[key] = standing[key]
            self._recent.put({key: standing[key] for key in settled if key in standing})

    def _wait(self, future: Future[T], seconds: float, job: str) -> T | None:
        try:
            return future.result(seconds)
        except TimeoutError:
            # A short wait may have gone on waiting for a CPU, and says nothing about the store.
            if seconds > LONG_WAIT_SECONDS / 2 and job not in self._problems:
                self._set_problem(job, f"the store did not answer in {LONG_WAIT_SECONDS:g} s")
            return None

    def _attempt(self, job: str, call: Callable[[], T]) -> T | None:
        try:
            result = call()
        except StoreError as error:
            self._set_problem(job, str(error))
            return None
        self._set_problem(job, None)
        return result

    def _set_problem(self, job: str, problem: str | None) -> None:
        if problem == self._problems.get(job):
            return
        with self._lock:
            before = self.problem
            if problem:
                self._problems[job] = problem
            else:
                self._problems.pop(job, None)
            if self.problem != before:
                log("pin_store", {"problem": self.problem}, warning=bool(self.problem))
                self._on_health(not self._problems)


class _RecentPins:
    """Two generations. A pin is forgotten once a whole one has passed without its being used."""

    def __init__(self, now: float) -> None:
        self._newer: dict[bytes, bytes] = {}
        self._older: dict[bytes, bytes] = {}
        self._began, self._bytes = now, 0
        self._lock = threading.RLock()

    def get(self, keys: Collection[bytes]) -> tuple[dict[bytes, bytes], dict[bytes, bytes]]:
        """The pins found, and among them those whose use the store has not lately been told of."""
        with self._lock:
            newer = self._newer
            found = {key: newer[key] for key in keys if key in newer}
            if len(found) == len(keys):
                return found, {}
            older = self._older.keys() & keys
            revived = self.put({key: self._older.pop(key) for key in older if key not in found})
        return found | revived, revived

    def put(self, pins: PinMap) -> dict[bytes, bytes]:
        with self._lock:
            added = (pin for key, pin in pins.items() if key not in self._newer)
            self._bytes += sum(_ENTRY_BYTES + len(pin) for pin in added)
            self._newer.update(pins)
        return dict(pins)

    def add(self, pins: PinMap) -> dict[bytes, bytes]:
        """Puts pins where there is none. Returns those that were there first."""
        with self._lock:
            held = ((key, self._newer.get(key) or self._older.get(key)) for key in pins)
            earlier = {key: pin for key, pin in held if pin}
            self.put({**pins, **earlier})
        return earlier

    def age(self, now: float) -> None:
        with self._lock:
            if now - self._began >= _GENERATION_SECONDS or self._bytes >= _GENERATION_BYTES:
                self._older, self._newer, self._began, self._bytes = self._newer, {}, now, 0
