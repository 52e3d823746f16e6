"""Pointers: text that the model can still see in an earlier result is named, not repeated.

A run of lines keeps its first and last line. The first is the anchor: the run's source is whatever
follows that line's first appearance in the named result.
"""

from collections import deque
from dataclasses import dataclass
from itertools import repeat

from ffec.arrival import markers
from ffec.arrival.padding import NUMBER

_SHORTEST_ANCHOR = 12
_SHORTEST_RUN = 6
_WORTH_A_MARKER = 400


@dataclass(frozen=True, slots=True)
class Source:
    """One text as the model sees it."""

    ordinal: int
    """Its result's place among the conversation's results."""
    label: str
    whole: str | None
    """The text, unless it has a gap."""
    lines: list[str | None]
    """Without line numbers. None stands for a marker, or parts two nested texts."""
    anchors: dict[str, int]

    def name(self, ordinal: int) -> str:
        back = ordinal - self.ordinal
        return f"{self.label}, {back} tool result{'s' * (back > 1)} back" if back else self.label


def source(ordinal: int, label: str, whole: str | None, texts: list[str]) -> Source:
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

    def point_to_lines(self, text: str, ordinal: int) -> str:
        if len(text) < _WORTH_A_MARKER or text.count("\n") <= _SHORTEST_RUN:
            return text
        self._index()
        numbers, bodies = _split(text)
        if self._latest.keys().isdisjoint(bodies):
            return text
        lines = text.split("\n")
        kept: list[str] = []
        position = index = 0
        while index < len(lines):
            if bodies[index] not in self._latest:
                index += 1
                continue
            candidates = self._latest[bodies[index]], self._earliest[bodies[index]]
            runs = [(_run_end(found, bodies, numbers, index), found) for found in candidates]
            end, found = max(runs, key=lambda run: run[0])
            omitted = bodies[index + 1 : end - 1]
            if len(omitted) >= _SHORTEST_RUN and _ink(omitted) >= _WORTH_A_MARKER:
                marker = markers.same_lines(len(omitted), found.name(ordinal), first=not kept)
                kept += *lines[position : index + 1], marker
                position = end - 1
            index = end
        return "\n".join(kept + lines[position:])

    def _index(self) -> None:
        for source in self._waiting:
            self._wholes[source.whole] = source
            self._latest.update(zip(source.anchors, repeat(source)))
            deque(map(self._earliest.setdefault, source.anchors, repeat(source)), maxlen=0)
        self._waiting.clear()


def _split(text: str) -> tuple[list[int], list[str]]:
    """Each line's number, or 0 without one, and the rest of it."""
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


def _ink(lines: list[str]) -> int:
    return sum(len(line.strip()) + 4 for line in lines)
