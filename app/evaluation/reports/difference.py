"""A text and its shortened form, as runs that were kept, removed and added."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import groupby
from typing import Literal

Fate = Literal["kept", "removed", "added"]
Run = tuple[Fate, str]

_TOKEN = re.compile(r"[A-Za-z0-9\xc0-\u052f]+|.", re.DOTALL)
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
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    steps = [("replace", 0, len(old), 0, len(new))]
    if len(old) * len(new) <= _MOST_LINE_PAIRS:
        steps = list(SequenceMatcher(None, old, new).get_opcodes())
    for step, old_start, old_end, new_start, new_end in steps:
        removed, added = "".join(old[old_start:old_end]), "".join(new[new_start:new_end])
        if step == "equal":
            yield "kept", removed
        else:
            yield from _deletions(removed, added) or [("removed", removed), ("added", added)]
