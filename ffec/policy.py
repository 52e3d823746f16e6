"""What the caller supplies: a `Policy`, which an operator chooses for a route, and a `Runtime`.

Ratios are integers out of `SCALE`.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from enum import StrEnum

from ffec.memo import Memo, canonical_json, digest
from ffec.scoring.backlog import Backlog
from ffec.scoring.protocol import SCALE, Scorer
from ffec.terms import ModelTerms, family_terms


class Mode(StrEnum):
    OFF = "off"
    SHADOW = "shadow"
    LIVE = "live"


class Level(StrEnum):
    CLASSIC = "classic"
    LOSSLESS = "lossless"
    STANDARD = "standard"
    MAX = "max"


class Breakpoints(StrEnum):
    AUTO = "auto"
    FRONTIER = "frontier"
    OFF = "off"


class CacheLifetime(StrEnum):
    AUTO = "auto"
    """The one-hour TTL, where the observed pauses repay it."""
    CLIENT = "client"
    HOUR = "1h"


@dataclass(frozen=True, slots=True)
class Ratios:
    """The share of words to keep."""

    user: int = 7_000
    assistant: int = 6_000
    tool: int = 4_000


@dataclass(frozen=True, slots=True)
class Frontier:
    keep_recent: int = 4
    batch: int = 4


@dataclass(frozen=True, slots=True)
class Planner:
    """Tightens the ratio of early and of large messages. The default changes nothing."""

    age_step: int = 0
    """Taken off for each position by which a message comes before `age_window`."""
    age_window: int = 20
    size_step: int = 0
    """Taken off for each whole 1,000 bytes."""
    min_ratio: int = SCALE // 4


_NOT_IN_THE_VERSION = "mode", "deadline_ms", "cache_lifetime", "context_limit"


@dataclass(frozen=True, slots=True)
class Policy:
    mode: Mode = Mode.SHADOW
    level: Level = Level.STANDARD
    ratios: Ratios = Ratios()
    frontier: Frontier = Frontier()
    planner: Planner = Planner()
    breakpoints: Breakpoints = Breakpoints.AUTO
    gate: bool = True
    horizon: int = 8
    min_len: int = 200
    tool_result_max_tokens: int | None = None
    """The cap at `max` and `classic`. Without one, 4,000."""
    excluded_tools: tuple[str, ...] = ()
    """Names or shell-style patterns of tools whose results are never touched."""
    deadline_ms: int = 150
    cache_lifetime: CacheLifetime = CacheLifetime.AUTO
    chat_markers: bool = False
    """The upstream takes Claude's cache markers in Chat Completions."""
    context_limit: int | None = None
    """Tokens past which the proxy makes a known agent compact. `optimize` does not."""

    @property
    def result_cap(self) -> int:
        return self.tool_result_max_tokens or 4_000

    def version(self, scorer_digest: str, model: ModelTerms | None = None) -> str:
        """The policy's id: a digest of the rules, settings and weights that decide bytes."""
        names = (each.name for each in fields(self) if each.name not in _NOT_IN_THE_VERSION)
        settings = {name: getattr(self, name) for name in names}
        settings["excluded_tools"] = tuple(self.excluded_tools)  # A caller may give a set.
        terms = model and (model.cache, model.read, model.write, model.minimum, model.binds)
        return digest(canonical_json([settings, scorer_digest, terms])).hex()[:16]


@dataclass(frozen=True, slots=True)
class Runtime:
    """Everything that the pipeline uses and does not own. Keep it between requests."""

    scorer: Scorer | None
    """Without one, the frontier stage is off."""
    memo: Memo = field(default_factory=Memo)
    terms: Callable[[str], ModelTerms] = family_terms
    clock: Callable[[], float] = time.perf_counter
    backlog: Backlog | None = None
    """Without one, all scoring is done in the caller's thread, and late work is dropped."""
    thorough: bool = False
    """Score even where the verdict is known without it, and resume nothing: a trace is whole."""
    conversations: Memo = field(default_factory=Memo)
    """What is known of each conversation's earlier turns. `memo` holds single, recent texts."""
