"""Pointers: text that the model can still see is named, not repeated.

A run of lines keeps its first line, the anchor. What is omitted is whatever follows that line in
the named source: an earlier result that has it just once, or its first appearance in this same log.
"""

import re
from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import repeat
from operator import itemgetter

from ffec.arrival import markers
from ffec.arrival.padding import NUMBER
from ffec.tokens import estimate_tokens

_SHORTEST_ANCHOR = 12
_SHORTEST_RUN = 5
_SHORTEST_RUN_CHARS = 120
_LEAST_GAIN = 20
"""Tokens. A pointer makes the model look elsewhere, which a trifling gain does not justify."""
_SEARCHES_WORTH_AN_INDEX = 4
"""A warm request has a new result or two, and a cold one has all of them."""
_HERE = -1
_NUMBERED = re.compile(rf"\n{NUMBER.pattern}", re.ASCII)


@dataclass(frozen=True, slots=True)
class Source:
    """One text as the model sees it."""

    ordinal: int
    """Its place among the conversation's results."""
    label: str
    whole: str | None
    """The text, unless it has a gap."""
    lines: list[str | None]
    """Without line numbers. None stands for a marker, or ends one of several nested texts."""
    anchors: dict[str, int]

    def name(self, ordinal: int) -> str:
        if self.ordinal == _HERE:
            return "this result, where it first appears"
        back = ordinal - self.ordinal
        return f"the {self.label} {back} result{'s' * (back > 1)} back"


def source(
    ordinal: int, label: str, whole: str | None, texts: Iterable[str], numbered: bool
) -> Source:
    lines: list[str | None] = []
    for text in texts:
        bodies = _bodies(text, numbered)
        lines += _unmarked(bodies) if markers.OPENING in text else bodies
        lines.append(None)
    counts = Counter(lines)
    long = ((line, at) for at, line in enumerate(lines) if line and len(line) >= _SHORTEST_ANCHOR)
    anchors = {line: at for line, at in long if counts[line] == 1}
    return Source(ordinal, label, whole, lines, anchors)


class Visible:
    """Everything so far that a pointer may name."""

    def __init__(self) -> None:
        self._wholes: dict[str | None, Source] = {}
        self._unindexed: list[Source] = []
        self._earliest: dict[str, Source] = {}
        self._latest: dict[str, Source] = {}
        self._searches = 0

    def add(self, source: Source) -> None:
        self._wholes[source.whole] = source
        self._unindexed.append(source)

    def point_to_whole(self, text: str, ordinal: int) -> str:
        found = self._wholes.get(text)
        lines = text.count("\n") + (not text.endswith("\n"))
        return markers.same_result(lines, found.name(ordinal)) if found else text

    def point_to_lines(self, text: str, ordinal: int, within: bool, numbered: bool) -> str:
        """`within` also lets a run point to earlier lines of the same text."""
        if text.count("\n") < _SHORTEST_RUN:
            return text
        bodies = _bodies(text, numbered)
        latest, earliest = self._holders(set(bodies))
        known = latest.keys() & bodies
        repeated = Counter(bodies) if within else {}
        known.update(body for body, count in repeated.items() if count > 1 and _can_anchor(body))
        if not known:
            return text
        lines = text.split("\n")
        # Lines enter this as they are passed, so a run can only name ones that are shown above it.
        here = Source(_HERE, "", None, [None] * len(lines), {})
        kept: list[str] = []
        passed = position = hopeless = 0
        for index in [index for index, body in enumerate(bodies) if body in known]:
            if index < position:
                continue
            body = bodies[index]
            here.lines[passed:index] = _unmarked(bodies[passed:index])
            passed = index
            sources = [table[body] for table in (latest, earliest) if body in table]
            if within and here.anchors.setdefault(body, index) < index:
                sources.append(here)
            if not sources or index < hopeless:
                continue
            runs = [
                (_run_end(found, bodies, lines if numbered else None, index), found)
                for found in sources
            ]
            end, found = max(runs, key=itemgetter(0))
            hopeless = end - _SHORTEST_RUN
            if marker := _marker(lines[index + 1 : end], found, ordinal, first=not kept):
                kept += *lines[position : index + 1], marker
                here.lines[index] = body
                passed = position = end
        return "\n".join(kept + lines[position:])

    def _holders(self, wanted: set[str]) -> tuple[dict[str, Source], dict[str, Source]]:
        """The latest and the earliest source of each line that can anchor a run."""
        self._searches += 1
        indexing = self._searches > _SEARCHES_WORTH_AN_INDEX
        latest, earliest = (self._latest, self._earliest) if indexing else ({}, {})
        for source in self._unindexed:
            if lines := source.anchors if indexing else source.anchors.keys() & wanted:
                latest.update(zip(lines, repeat(source)))
                deque(map(earliest.setdefault, lines, repeat(source)), maxlen=0)
        if indexing:
            self._unindexed.clear()
        return latest, earliest


def _bodies(text: str, numbered: bool) -> list[str]:
    """The lines, without the numbers that a tool put on them."""
    bare = _NUMBERED.sub("\n", "\n" + text)[1:] if numbered else text
    return bare.removesuffix("\n").split("\n")


def _unmarked(bodies: list[str]) -> list[str | None]:
    return [None if body.startswith(markers.OPENING) else body for body in bodies]


def _can_anchor(body: str) -> bool:
    return len(body) >= _SHORTEST_ANCHOR and not body.startswith(markers.OPENING)


def _run_end(found: Source, bodies: list[str], numbered: list[str] | None, start: int) -> int:
    """Line numbers must count up through a run, or the omitted ones could not be told."""
    shift = found.anchors[bodies[start]] - start
    first = numbered and NUMBER.match(numbered[start])
    end = start + 1
    while end < len(bodies) and bodies[end] == found.lines[end + shift]:
        number = numbered and NUMBER.match(numbered[end])
        if (int(number[1]) if number else None) != (int(first[1]) + end - start if first else None):
            break
        end += 1
    return end


def _marker(omitted: list[str], found: Source, ordinal: int, first: bool) -> str:
    if len(omitted) < _SHORTEST_RUN or sum(map(len, omitted)) < _SHORTEST_RUN_CHARS:
        return ""
    marker = markers.same_lines(len(omitted), found.name(ordinal), first)
    gain = estimate_tokens("\n".join(omitted)) - estimate_tokens(marker)
    return marker if gain >= _LEAST_GAIN else ""
