"""Finds the lines of a log that report trouble, and the context that explains them."""

import re
from collections.abc import Iterator

from ffec.text.words import Span

# Finding a stem is many times faster than running the expression over the whole log.
_STEMS = (
    *("rror", "RROR", "ERR", "fail", "Fail", "FAIL", "xception", "Traceback", "panic", "atal"),
    *("FATAL", "CRITICAL", "denied", "refused", "fault", "not ok", "not found", "imed out"),
    *("\nE  ", "\n___", "\n[_×", "✗", "✕", "●", "Killed", "arning", "WARN"),
)
_ERROR = re.compile(
    r"\b(?i:errors?|err|fail(?:s|ed|ures?)?|exception|traceback|panic(?:ked)?|fatal|critical"
    r"|denied|refused|segmentation fault|segfault|not ok|not found|timed out|killed)\b"
    r"|[a-z](?:Error|Exception)\b|^E  |^(?:_{3,}+|\[_×\d++\]) \S|[✗✕●]"
)
_WARNING = re.compile(r"[Ww]arning\b|\bWARN")
_FINE = re.compile(r"\b(?:PASSED|PASS|SKIPPED)\b|^\s*+(?:ok\b|[✓✔])|\.\.\. ok$|errors?[=:] ?0\b")
_SECTION = re.compile(r"(?:_{3,}+|\[_×\d++\]) \S")
_SECTION_END = re.compile(r"={3}|_{3}|\[[=_]×")
_CONTINUES = re.compile(r"[ \t>]|E  |Caused by|goroutine |$")
_VARYING = re.compile(r"\d++")
_LONGEST_LINE = 400
_LONGEST_CONTEXT = 80
_LINES_AROUND = 2


def troubles(text: str) -> Iterator[Span]:
    """Most telling first: each kind of error, then its context, then repeats and warnings."""
    kinds: dict[str, Span] = {}
    repeats, warnings = [], []
    for span in sorted(_candidates(text)):
        line = text[span[0] : span[1]]
        if _FINE.search(line):
            continue
        if _ERROR.search(line):
            if kinds.setdefault(_VARYING.sub("", line), span) is not span:
                repeats.append(span)
        elif _WARNING.search(line):
            warnings.append(span)
    yield from kinds.values()
    yield from (_context(text, span) for span in kinds.values())
    yield from repeats
    yield from warnings


def _candidates(text: str) -> set[Span]:
    spans = set()
    for stem in _STEMS:
        found = text.find(stem)
        while found >= 0:
            span = _line_at(text, found + 1)
            spans.add(span)
            found = text.find(stem, max(span[1] - 1, found + 1))
    return spans


def _line_at(text: str, position: int) -> Span:
    """With its line break. Of a very long line, only the part around `position`."""
    floor, ceiling = max(position - _LONGEST_LINE, 0), min(position + _LONGEST_LINE, len(text))
    start = text.rfind("\n", floor, position) + 1 or floor
    return start, text.find("\n", position, ceiling) + 1 or ceiling


def _context(text: str, span: Span) -> Span:
    """A few lines to either side, and the whole of a traceback or of a failed test's section."""
    start, end = span
    section = _SECTION.match(text, start)
    for _ in range(_LINES_AROUND):
        start = _line_at(text, max(start - 1, 0))[0]
    for _ in range(_LONGEST_CONTEXT):
        following = _line_at(text, end)[1]
        line = text[end:following]
        ends = _SECTION_END.match(line) or _FINE.search(line)
        if not line or ends or not (section or _CONTINUES.match(line)):
            break
        end = following
    for _ in range(_LINES_AROUND):
        end = _line_at(text, end)[1]
    return start, end
