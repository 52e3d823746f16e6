"""A text and its shortened form, as runs that were kept, removed and added."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import groupby
from typing import Literal

Fate = Literal["kept", "removed", "added"]
Run = tuple[Fate, str]

_COLOUR = r"\x1b\[[0-9;?]*+[A-Za-z]"
_TOKEN = re.compile(rf"{_COLOUR}|[A-Za-z0-9\xc0-\u052f]+|.", re.DOTALL)
_UNSEEN = re.compile(rf"^.*\r(?=.)|{_COLOUR}|\s")
"""Two lines are the same line if they differ only in overwritten frames, colour and spacing."""
_LINE = re.compile(r".*\n|.+")
_MOST_LINE_PAIRS = 4_000_000
"""Matching lines takes time in proportion to this, at worst."""


def difference(before: str, after: str) -> list[Run]:
    runs = _deletions(before, after) or _by_lines(before, after)
    grouped = groupby((run for run in runs if run[1]), key=lambda run: run[0])
    return [(fate, "".join(text for _, text in group)) for fate, group in grouped]


def _deletions(before: str, after: str) -> list[Run]:
    """Most edits only delete, which one pass finds. Empty if this one does more."""
    wanted = _TOKEN.findall(after)[::-1]
    runs: list[Run] = []
    for token in _TOKEN.findall(before):
        kept = bool(wanted) and wanted[-1] == token
        runs.append(("kept", wanted.pop()) if kept else ("removed", token))
    return [] if wanted else runs


def _by_lines(before: str, after: str) -> Iterator[Run]:
    old, new = lines_of(before), lines_of(after)
    steps = [("replace", 0, len(old), 0, len(new))]
    if len(old) * len(new) <= _MOST_LINE_PAIRS:
        first, second = ([_UNSEEN.sub("", line) for line in lines] for lines in (old, new))
        steps = list(SequenceMatcher(None, first, second).get_opcodes())
    for step, old_start, old_end, new_start, new_end in steps:
        sides = old[old_start:old_end], new[new_start:new_end]
        pairs = zip(*sides, strict=True) if step == "equal" else [map("".join, sides)]
        for removed, added in pairs:
            yield from _deletions(removed, added) or [("removed", removed), ("added", added)]


def lines_of(text: str) -> list[str]:
    """With their ends. A carriage return ends none: it is shown."""
    return _LINE.findall(text)
