"""Pointers: text that the model can still see is named, not repeated.

A run of lines keeps its first line, the anchor. What is omitted is whatever follows that line's
first appearance in the named source: an earlier result, or this same log.
"""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import repeat

from ffec.arrival import markers
from ffec.arrival.padding import NUMBER
from ffec.tokens import estimate_tokens

_SHORTEST_ANCHOR = 12
_SHORTEST_RUN = 5
_SHORTEST_RUN_CHARS = 120
_LEAST_GAIN = 20
"""Tokens. A pointer makes the model look elsewhere, which a trifling gain does not justify."""
_HERE = -1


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
            return "this result"
        back = ordinal - self.ordinal
        return f"the {self.label} {back} result{'s' * (back > 1)} back"


def source(ordinal: int, label: str, whole: str | None, texts: Iterable[str]) -> Source:
    lines: list[str | None] = []
    for text in texts:
        bodies = _split(text)[1]
        if markers.OPENING in text:
            lines += (None if body.startswith(markers.OPENING) else body for body in bodies)
        else:
            lines += bodies
        lines.append(None)
    backwards = zip(reversed(lines), reversed(range(len(lines))), strict=True)
    anchors = {line: at for line, at in backwards if line and len(line) >= _SHORTEST_ANCHOR}
    return Source(ordinal, label, whole, lines, anchors)


class Visible:
    """Everything so far that a pointer may name. It is indexed only once a new result asks."""

    def __init__(self) -> None:
        self._waiting: list[Source] = []
        self._wholes: dict[str | None, Source] = {}
        self._earliest: dict[str, Source] = {}
        self._latest: dict[str, Source] = {}

    def add(self, source: Source) -> None:
        self._waiting.append(source)

    def point_to_whole(self, text: str, ordinal: int) -> str:
        self._index()
        found = self._wholes.get(text)
        return markers.same_result(text.count("\n") + 1, found.name(ordinal)) if found else text

    def point_to_lines(self, text: str, ordinal: int, within: bool) -> str:
        """`within` also lets a run point to earlier lines of the same text."""
        if text.count("\n") < _SHORTEST_RUN:
            return text
        self._index()
        numbers, bodies = _split(text)
        if not within and self._latest.keys().isdisjoint(bodies):
            return text
        lines = text.split("\n")
        here = Source(_HERE, "", None, [None], {})
        kept: list[str] = []
        index = hopeless = 0
        first = True
        while index < len(lines):
            body = bodies[index]
            kept.append(lines[index])
            marker = ""
            known = body in self._latest or body in here.anchors
            if known and index >= hopeless:
                sources = [table[body] for table in (self._latest, self._earliest) if body in table]
                sources += [here] * (body in here.anchors)
                runs = [(_run_end(found, bodies, numbers, index), found) for found in sources]
                end, found = max(runs, key=lambda run: run[0])
                marker = _marker(lines[index + 1 : end], found.name(ordinal), first)
                hopeless = end - _SHORTEST_RUN
            if within:
                if len(body) >= _SHORTEST_ANCHOR and not body.startswith(markers.OPENING):
                    here.anchors.setdefault(body, len(here.lines) - 1)
                shown = None if body.startswith(markers.OPENING) else body
                here.lines[-1:] = [shown, None, None] if marker else [shown, None]
            if marker:
                kept.append(marker)
                first = False
            index = end if marker else index + 1
        return "\n".join(kept)

    def _index(self) -> None:
        for source in self._waiting:
            self._wholes[source.whole] = source
            self._latest.update(zip(source.anchors, repeat(source)))
            deque(map(self._earliest.setdefault, source.anchors, repeat(source)), maxlen=0)
        self._waiting.clear()


def _split(text: str) -> tuple[list[int], list[str]]:
    """One more than each line's number, or 0 without one, and the rest of the line."""
    lines = text.split("\n")
    matches = list(map(NUMBER.match, lines))
    if not any(matches):
        return [0] * len(lines), lines
    return (
        [int(match[1]) + 1 if match else 0 for match in matches],
        [line[m.end() :] if m else line for line, m in zip(lines, matches, strict=True)],
    )


def _run_end(found: Source, bodies: list[str], numbers: list[int], start: int) -> int:
    """Numbers must count up through a run, or the omitted ones could not be told."""
    shift = found.anchors[bodies[start]] - start
    step = bool(numbers[start])
    end = start + 1
    while (
        end < len(bodies)
        and bodies[end] == found.lines[end + shift]
        and numbers[end] == numbers[end - 1] + step
    ):
        end += 1
    return end


def _marker(omitted: list[str], source: str, first: bool) -> str:
    if len(omitted) < _SHORTEST_RUN or sum(map(len, omitted)) < _SHORTEST_RUN_CHARS:
        return ""
    marker = markers.same_lines(len(omitted), source, first)
    gain = estimate_tokens("\n".join(omitted)) - estimate_tokens(marker)
    return marker if gain >= _LEAST_GAIN else ""
