"""A provider's prompt cache, for one conversation.

It sees no text. A caller says how many leading tokens a request shares with the one before, and at
which points it is cached: at its markers, or at its end where the provider needs none.

- `PREFIX`: whatever is shared is read, and is billed in steps of 128 tokens.
- `AUTOMATIC`, `MARKERS`: each point writes an entry, and looks for one up to 20 positions back.

Nothing under the model's minimum is cached. An entry expires unless it is read in time, and a
one-hour write cannot build on a five-minute entry. For example, on Claude:

    cache = PromptCache(terms)
    cache.send(5_000, shared=0, points=[CachePoint(5_000)], now=0)         # 5,000 written
    cache.send(6_000, shared=5_000, points=[CachePoint(6_000)], now=60)    # 5,000 read
    cache.send(7_000, shared=6_000, points=[CachePoint(7_000)], now=600)   # expired: 7,000 written
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import compress
from operator import attrgetter
from typing import NamedTuple

from ffec.terms import HOUR_SECONDS, Cache, ModelTerms
from ffec.usage import Usage

LOOKBACK = 20
PREFIX_STEP = 128
_TOKENS = attrgetter("tokens")


class CachePoint(NamedTuple):
    tokens: int
    """Counted from the start of the prompt."""
    position: int = 0
    """Counted in the blocks that the provider looks back over."""
    hour: bool = False


class _Entry(NamedTuple):
    tokens: int
    position: int
    lifetime: int


class PromptCache:
    def __init__(self, terms: ModelTerms) -> None:
        self._terms = terms
        self._entries: list[_Entry] = []
        """Shortest first. Each is a prefix of the next."""
        self._used: list[float] = []
        """When each entry was last used. A separate list, since a read renews many at once."""

    def copy(self) -> "PromptCache":
        twin = PromptCache(self._terms)
        twin._entries, twin._used = self._entries.copy(), self._used.copy()
        return twin

    @property
    def held(self) -> int:
        """The tokens in the longest entry."""
        return self._entries[-1].tokens if self._entries else 0

    def readable(self, shared: int, points: Sequence[CachePoint], now: float = 0.0) -> int:
        """The tokens that such a request would find. Asking changes nothing."""
        if self._terms.cache is Cache.PREFIX:
            is_warm = bool(self._entries) and self._is_live(-1, now)
            found = min(shared, self.held) if is_warm else 0
            return found if found >= self._terms.minimum else 0
        found = max((self._look_back(point, shared, now) for point in points), default=0)
        if any(point.hour and point.tokens > found for point in points):
            hits = (self._look_back(point, shared, now, HOUR_SECONDS) for point in points)
            return max(hits)
        return found

    def forget_beyond(self, shared: int) -> None:
        kept = bisect_right(self._entries, shared, key=_TOKENS)
        del self._entries[kept:], self._used[kept:]

    def write(self, points: Sequence[CachePoint], now: float = 0.0) -> None:
        """An entry that is still there keeps its own lifetime."""
        for point in self._cacheable(points):
            lifetime = HOUR_SECONDS if point.hour else self._terms.lifetime_seconds
            index = bisect_left(self._entries, point.tokens, key=_TOKENS)
            if index == len(self._entries) or self._entries[index].tokens != point.tokens:
                self._entries.insert(index, _Entry(point.tokens, point.position, lifetime))
                self._used.insert(index, now)

    def send(self, size: int, shared: int, points: Sequence[CachePoint], now: float = 0.0) -> Usage:
        """Bills a request of `size` tokens, and leaves the cache as that request would."""
        points = self._cacheable(points)
        read = self.readable(shared, points, now) if points else 0
        wants_hour = any(point.hour and point.tokens > read for point in points)
        self.forget_beyond(min(shared, read) if wants_hour else shared)
        self._drop_expired(now)
        renewed = bisect_right(self._entries, read, key=_TOKENS)
        self._used[:renewed] = [now] * renewed
        self.write(points, now)
        if self._terms.cache is Cache.PREFIX:
            read -= read % PREFIX_STEP
            return Usage(size - read, read)
        cached = max([read, *(point.tokens for point in points)])
        for_hour = max([read, *(point.tokens for point in points if point.hour)])
        if self._terms.uses_long_ttl:
            for_hour = cached
        return Usage(size - cached, read, cached - read, written_long=for_hour - read)

    def _is_live(self, index: int, now: float) -> bool:
        return now - self._used[index] <= self._entries[index].lifetime

    def _drop_expired(self, now: float) -> None:
        if now - min(self._used, default=now) > min(self._terms.lifetime_seconds, HOUR_SECONDS):
            live = [self._is_live(index, now) for index in range(len(self._entries))]
            self._entries = list(compress(self._entries, live))
            self._used = list(compress(self._used, live))

    def _cacheable(self, points: Sequence[CachePoint]) -> list[CachePoint]:
        if self._terms.cache is Cache.NONE:
            return []
        return [point for point in points if point.tokens >= max(self._terms.minimum, 1)]

    def _look_back(self, point: CachePoint, shared: int, now: float, lifetime: int = 0) -> int:
        candidates = bisect_right(self._entries, min(shared, point.tokens), key=_TOKENS)
        for index in reversed(range(candidates)):
            entry = self._entries[index]
            if point.position - entry.position >= LOOKBACK:
                break
            if self._is_live(index, now) and entry.lifetime >= lifetime:
                return entry.tokens
        return 0


class Entry(NamedTuple):
    """The start of a request, which an earlier one would have left in the cache."""

    tokens: int = 0
    age: float = 0.0
    """Seconds since it was last used."""


NO_ENTRY = Entry()


class Coverage(NamedTuple):
    """How much of a request its markers and earlier requests cover, in estimated tokens."""

    size: int
    cached: int
    """The tokens up to the last marker."""
    own: Entry = NO_ENTRY
    """Left by the conversation's earlier turns."""
    shared: Entry = NO_ENTRY
    """Left by any request that began the same way."""

    def usage(self, terms: ModelTerms, hour: bool) -> Usage:
        """If this request and the earlier ones all had markers of that TTL."""
        cache = PromptCache(terms)
        for entry in sorted((self.own, self.shared), key=lambda entry: entry.age):
            cache.write([CachePoint(min(entry.tokens, self.cached), hour=hour)], now=-entry.age)
        return cache.send(self.size, self.cached, [CachePoint(self.cached, hour=hour)])
