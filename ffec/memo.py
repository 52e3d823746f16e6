"""A bounded memo. Losing an entry costs time, never correctness."""

import hashlib
import threading
from collections import OrderedDict, deque
from collections.abc import Hashable
from typing import Any

import msgspec
import orjson

_ENTRY_BYTES = 600


def digest(*parts: str | bytes) -> bytes:
    """A SHA-256 over several parts that no other division of the same bytes shares."""
    running = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        running.update(b"%d:" % len(data))
        running.update(data)
    return running.digest()


def canonical_json(value: object) -> bytes:
    """The same on every Python, which `repr` is not. An id is a digest of this."""
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)


def json_to_keep(value: object) -> bytes:
    """A copy, since the encoder's own bytes hold on to its larger buffer."""
    return bytes(memoryview(msgspec.json.encode(value)))


class Memo:
    """Drops the least recently used entries beyond `budget` bytes. Safe across threads."""

    def __init__(self, budget: int = 64 << 20) -> None:
        self._budget = budget
        self._used = 0
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._period_ends: deque[object] = deque()
        """Keys of empty entries. Whatever stands before one has not been used since it was put."""
        self._lock = threading.Lock()

    @property
    def share_used(self) -> float:
        return self._used / self._budget if self._budget else 1.0

    def get(self, key: Hashable) -> Any:
        with self._lock:
            entry = self._entries.get(key)
            if entry is None:
                return None
            self._entries.move_to_end(key)
            return entry[0]

    def discard(self, key: Hashable) -> None:
        with self._lock:
            self._used -= self._entries.pop(key, (None, 0))[1]

    def end_period(self, most_idle_periods: int, spared_share: float) -> None:
        """Drops what has gone unused for so many periods, down to that share of the budget."""
        with self._lock:
            self._period_ends.append(object())
            self._entries[self._period_ends[-1]] = None, 0
            if len(self._period_ends) <= most_idle_periods:
                return
            end = self._period_ends.popleft()
            while end in self._entries and self.share_used > spared_share:
                self._used -= self._entries.popitem(last=False)[1][1]
            self._entries.pop(end, None)

    def put(self, key: Hashable, value: object, size: int = 0) -> None:
        size += _ENTRY_BYTES
        if size > self._budget // 4:
            self.discard(key)  # One giant must not empty the memo for everyone else.
            return
        with self._lock:
            self._used += size - self._entries.pop(key, (None, 0))[1]
            self._entries[key] = value, size
            while self._used > self._budget:
                self._used -= self._entries.popitem(last=False)[1][1]
