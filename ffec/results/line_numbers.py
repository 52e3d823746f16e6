"""The numbers that a tool puts before a file's lines: without padding, or on fewer lines.

The characters after a number's separator are the file's, and none of them changes.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress, islice, pairwise
from operator import and_

from ffec.results.notices import OPENING

NOTICE = f"{OPENING}only every 10th line numbered]"
_EVERY = 10
_FEWEST_LINES = 3
_SAMPLE_LINES = 40
_NUMBERED = re.compile(
    r"""
    \ {0,6}+ (?P<letter> L? ) (?P<digits> [1-9] \d{0,6}+ )
    (?P<separator> [\t→]      # cat -n, nl, Claude Code, OpenHands
                 | :\  | :$   # opencode, Codex's read_file
                 | \ \|\  | \ \|$  # Cline
                 | \|         # Cursor
    )
    """,
    re.VERBOSE | re.ASCII,
)
_NUMBERED_OR_NOTICE = re.compile(f"{_NUMBERED.pattern} | {re.escape(OPENING)}", _NUMBERED.flags)
_CAT_WIDTH = 6


@dataclass(frozen=True, slots=True)
class Numbering:
    """How a text's lines are numbered."""

    separator: str
    """With the `L` that Codex puts before a number, since no file's own column has that."""
    like_cat: bool
    """Right-aligned in six columns, as no data is."""
    numbers_empty_lines: bool
    lines: int
    """How many lines continue the count of the line before."""
    numbers: list[int | None]
    """The number of each line, if it has one."""


def numbering_of(text: str) -> Numbering | None:
    """None unless lines count up. Whether the numbers are the tool's is for the caller to say."""
    lines = text.split("\n")
    layouts = list(map(_layout, islice(_matches(lines), _SAMPLE_LINES)))
    if len(layouts) <= _FEWEST_LINES:
        return None
    letter, mark, like_cat = max(dict.fromkeys(layouts), key=layouts.count)
    aligned = f"(?<= ^ .{{{_CAT_WIDTH}}} )" if like_cat else ""
    this_layout = rf"(?= [ ]*+ {letter} (\d++) {aligned} [ ]? {re.escape(mark)} )"
    numbered = re.compile(this_layout + _NUMBERED.pattern, _NUMBERED.flags)
    numbers = [int(match[1]) if match else None for match in map(numbered.match, lines)]
    counting = _continuing(numbers).count(True)
    if counting < _FEWEST_LINES:
        return None
    has_empty = any(not match.string[match.end() :].strip(" \r") for match in _matches(lines))
    return Numbering(letter + mark, like_cat, has_empty, counting, numbers)


def _matches(lines: list[str]) -> Iterator[re.Match[str]]:
    return filter(None, map(_NUMBERED.match, lines))


def _layout(match: re.Match[str]) -> tuple[str, str, bool]:
    like_cat = match.end("digits") == _CAT_WIDTH and match.string[0] == " "
    return match["letter"], match["separator"].strip(" "), like_cat


def without_padding(text: str, numbering: Numbering) -> str:
    pairs = zip(text.split("\n"), numbering.numbers, strict=True)
    return "\n".join([line.lstrip(" ") if number else line for line, number in pairs])


def thinned(text: str, numbering: Numbering) -> str:
    """A line loses its number only between its two neighbours, so counting gives it back."""
    lines, numbers = text.split("\n"), numbering.numbers
    continues = _continuing(numbers)
    is_between = map(and_, continues, continues[1:])
    for at, number in compress(enumerate(numbers), is_between):
        if number and number % _EVERY and (match := _NUMBERED.match(lines[at])):
            body = lines[at][match.end() :]
            # Bare, such a line would pass for a numbered one, or for a notice.
            if not _NUMBERED_OR_NOTICE.match(body):
                lines[at] = body
    lines.insert(next(at for at, number in enumerate(numbers) if number), NOTICE)
    return "\n".join(lines)


def _continuing(numbers: list[int | None]) -> list[bool]:
    """Whether each line counts on from the one before, and False for the line after the last."""
    pairs = pairwise([None, *numbers, None])
    return [before is not None and number == before + 1 for before, number in pairs]
