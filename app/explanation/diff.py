"""Differences between two texts.

The kept and removed pieces join into the first text, and the kept and added ones into the second.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import groupby
from operator import itemgetter
from typing import Literal

Fate = Literal["kept", "removed", "added"]

_LINE_START = re.compile(r"(?<=\n)|(?<=\\n)(?!\r?\n)")
"""Also inside a JSON string, where agents often get their logs."""
_LAYOUT = re.compile(r"(?:\x1b|\\u001b)\[[\d;]*+[A-Za-z]|\s")
_UNSPACED = r"\u0e00-\u109f\u1780-\u17ff\u2e80-\u9fff\uff00-\uffef"
_WORD = re.compile(rf"[^\s{_UNSPACED}]++|.", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Piece:
    fate: Fate
    text: str


def lines_of(text: str) -> list[str]:
    return [line for line in _LINE_START.split(text) if line]


def by_words(before: str, after: str) -> list[Piece] | None:
    """None unless `after` is `before` with words taken out."""
    wanted = _WORD.findall(after)[::-1]
    words: list[tuple[Fate, str]] = []
    for word in _WORD.findall(before):
        words.append(("kept", wanted.pop()) if wanted[-1:] == [word] else ("removed", word))
    runs = groupby(words, itemgetter(0))
    return None if wanted else [Piece(fate, "".join(w for _, w in run)) for fate, run in runs]


def by_lines(before: str, after: str) -> list[Piece]:
    return [piece for piece in _aligned(lines_of(before), lines_of(after)) if piece.text]


def _aligned(old: list[str], new: list[str]) -> Iterator[Piece]:
    """Lines that differ only in colour or padding are paired, so a cut among them stands out."""
    old_keys, new_keys = ([_LAYOUT.sub("", line) for line in lines] for lines in (old, new))
    matcher = SequenceMatcher(None, old_keys, new_keys)
    for tag, start, end, new_start, new_end in matcher.get_opcodes():
        was, now = old[start:end], new[new_start:new_end]
        pairs = zip(was, now, strict=True) if tag == "equal" else [("".join(was), "".join(now))]
        for same, run in groupby(pairs, lambda pair: pair[0] == pair[1]):
            removed, added = map("".join, zip(*run, strict=True))
            yield Piece("kept" if same else "removed", removed)
            yield Piece("added", "" if same else added)
