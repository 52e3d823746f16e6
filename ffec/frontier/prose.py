"""One text behind the frontier: its words, then its whitespace."""

from ffec.edits import Edit, EditScript
from ffec.frontier.whitespace import tidy
from ffec.scoring.protocol import Scorer
from ffec.text.prose import compress
from ffec.text.segments import segment


def shorten_prose(text: str, ratio: int, scorer: Scorer) -> tuple[str, tuple[str, ...]]:
    """The new text, and the rules that made it."""
    segments = segment(text)
    scripts = {"prose": compress(text, ratio, scorer, segments), "whitespace": tidy(text, segments)}
    merged: list[Edit] = []
    for edit in sorted(edit for script in scripts.values() for edit in script.edits):
        if merged and edit.start < merged[-1].end:
            merged[-1] = Edit(merged[-1].start, max(merged[-1].end, edit.end))
        else:
            merged.append(edit)
    rules = tuple(rule for rule, script in scripts.items() if script.edits)
    return EditScript(tuple(merged)).apply(text), rules
