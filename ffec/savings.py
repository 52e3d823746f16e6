"""What a request saved, against the bill for its original under the client's own caching.

Only one of the two requests is ever sent. Its reported usage calibrates our token estimate and
shows how warm the cache was, and the other bill is worked out from that. Amounts are in plain
input tokens, and may be negative.
"""

from dataclasses import dataclass
from typing import NamedTuple

from ffec.scoring.protocol import SCALE
from ffec.tariffs import Cache, Tariff

_CALIBRATION = 0.5, 2.0
"""Beyond these the usage counts something that we cannot see, such as the pages of a PDF."""
_FULL_HIT = 0.8
"""A read of this share of the previous request is a hit: our counts are estimates."""


@dataclass(frozen=True, slots=True)
class Usage:
    plain: int = 0
    read: int = 0
    written: int = 0
    output: int = 0
    written_long: int = 0
    """The part of `written` that is kept for an hour, at twice the input price."""

    @property
    def input(self) -> int:
        return self.plain + self.read + self.written

    def cost(self, tariff: Tariff) -> float:
        """Of the input."""
        cached = self.read * tariff.read + (self.written - self.written_long) * tariff.write
        return self.plain + cached / SCALE + 2 * self.written_long


class Split(NamedTuple):
    """Tokens that the previous request also held, and tokens that are new in this one."""

    old: int = 0
    new: int = 0

    @property
    def total(self) -> int:
        return self.old + self.new


_NOTHING = Split()


@dataclass(frozen=True, slots=True)
class Footprint:
    """Estimated sizes of a request, and of what we did to it."""

    original: Split = _NOTHING
    arrival: Split = _NOTHING
    frontier: Split = _NOTHING
    forfeited: int = 0
    """Tokens that would have been read from the cache, had the frontier not advanced."""
    client_caches: bool = False
    partial: bool = False
    """The server adds history that we cannot count."""
    marked: int = 0
    """Tokens up to our last marker."""
    marked_before: int = 0
    """Of those, the ones that our markers in earlier requests left in the cache."""

    @property
    def rendered(self) -> Split:
        removed = zip(self.original, self.arrival, self.frontier, strict=True)
        return Split(*(whole - first - second for whole, first, second in removed))


class Savings(NamedTuple):
    arrival: float = 0.0
    frontier: float = 0.0
    breakpoints: float = 0.0

    @property
    def total(self) -> float:
        return self.arrival + self.frontier + self.breakpoints


def expected_usage(footprint: Footprint, tariff: Tariff, rendered: bool, warm: bool) -> Usage:
    """For a reply that reports none, and for a forecast."""
    size = footprint.rendered if rendered else footprint.original
    if rendered and footprint.marked:
        cached, read = footprint.marked, footprint.marked_before
    else:
        cached = size.total if footprint.client_caches else 0
        read = size.old - _rewritten(footprint) * rendered
    cached *= cached >= tariff.minimum
    read = min(read, cached) if warm and read >= tariff.minimum else 0
    written = 0 if tariff.cache is Cache.PREFIX else cached - read
    return Usage(size.total - read - written, read, written)


def saved(
    footprint: Footprint, tariff: Tariff, usage: Usage, rendered: bool, warm: bool
) -> Savings:
    """`usage` is for our rendering if `rendered`, else for the original.

    `warm` says whether the previous request was recent enough to be cached still.
    """
    sent = footprint.rendered if rendered else footprint.original
    if not (usage.input and sent.total):
        return Savings()
    scale = usage.input / sent.total
    if footprint.partial or not _CALIBRATION[0] <= scale <= _CALIBRATION[1]:
        scale = 1.0
    if footprint.marked and not footprint.client_caches:
        marked = usage if rendered else expected_usage(footprint, tariff, True, warm)
        gain = (marked.input - marked.cost(tariff)) * (1 if rendered else scale)
        return Savings(scale * footprint.arrival.total, scale * footprint.frontier.total, gain)

    read_price = tariff.read / SCALE
    missed = usage.plain + usage.written
    miss_price = (usage.cost(tariff) - usage.read * read_price) / missed if missed else 1.0
    readable = scale * (sent.old - _rewritten(footprint) * rendered)
    if readable >= tariff.minimum:
        hit = min(usage.read / (_FULL_HIT * readable), 1.0)
    else:
        hit = float(usage.read > 0 or bool(warm and rendered and footprint.forfeited))
    old_price = hit * read_price + (1 - hit) * miss_price
    rewriting = _rewritten(footprint) * (miss_price - old_price)
    return Savings(
        scale * (footprint.arrival.old * old_price + footprint.arrival.new * miss_price),
        scale
        * (footprint.frontier.old * old_price + footprint.frontier.new * miss_price - rewriting),
    )


def _rewritten(footprint: Footprint) -> int:
    return min(footprint.forfeited, footprint.rendered.old)
