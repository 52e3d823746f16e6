"""The words that stand in a gap: what is missing, how much, and where or how to get it."""

import re

OPENING = "[ffec: "
FOLD = re.compile(r"\[ffec: the (?:line|(\d) lines) above repeats? (\d{1,9}) more [^\]\n]{0,60}+\]")
_ASK_AGAIN = "Ask again for all, if the call is safe to repeat."


def cut(lines: int, characters: int, first: bool) -> str:
    size = f"{lines} lines" if lines > 1 else f"{characters} characters"
    if first:
        return f"{OPENING}{size} cut from this view only. {_ASK_AGAIN}]"
    return f"{OPENING}{size} cut, as above]"


def fold(period: int, times: int) -> str:
    block = "line above repeats" if period == 1 else f"{period} lines above repeat"
    return f"{OPENING}the {block} {times} more times; only this view is folded]"


def same_result(lines: int, source: str) -> str:
    size = "1 line" if lines == 1 else f"{lines} lines"
    return f"{OPENING}{size} omitted from this view only: same text as {source}. {_ASK_AGAIN}]"


def same_lines(lines: int, source: str, first: bool) -> str:
    pointer = f"{OPENING}next {lines} lines as after the line above in {source}"
    return f"{pointer}; only this view omits them. {_ASK_AGAIN}]" if first else f"{pointer}]"


def prefix(lines: int, shared: str) -> str:
    return f"{OPENING}this view omits the start of the next {lines} lines: {shared}]"
