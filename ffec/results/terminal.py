"""Removes the layout of a terminal from a command's output: colours, frames, rules and repeats.

None of this loses meaning. A colour stays where it alone says something, and all layout stays where
two values under comparison differ only in it.
"""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise
from operator import eq
from typing import NamedTuple

from ffec.results.notices import OPENING, is_worth_a_notice
from ffec.tokens import estimate_tokens

_CODE = re.compile(
    r"""
    \x1b (?:
        \[ [0-9;:]{0,60}+ m (?: \x1b\[K )?  # a colour or style; grep and gcc add an erasure to it
      | \[ \? \d{1,4}+ [hl]                 # the cursor is shown or hidden
      | \(B                                 # the usual character set, which `tput sgr0` selects
    )
    """,
    re.VERBOSE,
)
_TELLING_STYLE = re.compile(
    r"""
    \x1b\[ (?: \d{0,3}+ ; ){0,8}?
    (?: [349][1-6] | [34]8 | 10[1-6]  # a hue, of the text or behind it; not black, white or grey
      | 0?[79]                        # inverted, or struck through
    ) [;:m]
    """,
    re.VERBOSE,
)
_GREP_STYLE = re.compile(r"\x1b\[ (?: 01;31 | 3[256] )? m \x1b\[K  # its defaults", re.VERBOSE)
_STYLED = re.compile(r"((?: \x1b\[ [0-9;:]{0,60}+ m )++) ([^\x1b]*+)  # codes, text", re.VERBOSE)
_SAYS_ITS_STATUS = re.compile(
    r"""
    \b (?: pass(?:ed)? | fail(?:ed|ure)? | ok | errors? | warn(?:ings?)? | info | debug | fatal
         | success(?:ful)? | skipped | done ) \b
    | [✓✔✕✗✖✘⚠]
    """,
    re.VERBOSE | re.IGNORECASE,
)
_RED = re.compile(
    r"""
    \x1b\[ (?: [01]; )? [349]1 (?: ; [\d;]{0,20}+ )? m (?: \x1b\[ [\d;]{0,20}+ m ){0,3}+
    (?! \ *+ \[ [\ \d]{3} %\] )  # after one failure, pytest's percentages are all red
    [^\x1b\w]*+ \w
    """,
    re.VERBOSE,
)
_SAYS_TROUBLE = re.compile(r"err | fail | fatal | warn | crit | exception", re.VERBOSE | re.I)
_ONLY_COLOUR_TELLS = re.compile(
    r"""
      \x1b\[ (?: [01]; )? [39][123] m \ ? [●○■◆•⬤] \ ? \x1b  # a status light
    | \x1b\[ [34]1 m [^\x1b\n]{1,200}+ (?<=\w)               # removed words, and then at once
      (?: \x1b\[ \d{0,2}+ m ){0,3} \x1b\[ [34]2 m \w         # the added ones
    """,
    re.VERBOSE,
)
_BLOCK = re.compile(r"(?s:.{1,50000}+).*+")
"""Whole lines. A substitution holds all its pieces at once, at some 60 bytes each."""


def without_colours(text: str) -> str:
    if "\x1b" not in text:
        return text
    return "".join([_CODE.sub("", block[0]) for block in _BLOCK.finditer(text)])


def without_colours_of_log(text: str) -> str:
    """A log's words mostly repeat its colours. Red words stay red if the line does not say why."""
    if "\x1b" not in text:
        return text
    kept = []
    for line in text.split("\n"):
        plain = without_colours(line)
        is_silent_alarm = _RED.search(line) and not _SAYS_TROUBLE.search(plain)
        kept.append(line if is_silent_alarm or _ONLY_COLOUR_TELLS.search(line) else plain)
    return "\n".join(kept)


def without_idle_colours(text: str) -> str:
    """Removes all colours from unknown output, or none: a name in red may be the only sign."""
    if "\x1b" not in text:
        return text
    for codes, words in map(re.Match.groups, _STYLED.finditer(_GREP_STYLE.sub("", text))):
        if words.strip() and _TELLING_STYLE.search(codes) and not _SAYS_ITS_STATUS.search(words):
            return text
    return without_colours(text)


_FEWEST_FRAMES = 3
_FEWEST_PLAIN_FRAMES = 10
"""`VAT 5%`, `VAT 12%` and `VAT 20%` may be rows, and a few frames cost little."""
_LONGEST_FRAME = 400
_ERASURE = re.compile(
    r"""
      (?: \r | \x1b\[[01]?G ) \x1b\[[02]?K  # to the first column, then erase
    | \x1b\[2K (?: \r | \x1b\[[01]?G )      # erase the line, then to its first column
    """,
    re.VERBOSE,
)
_MEASURE = re.compile(
    r"""
    (?<![\d./]) (?P<done> \d{1,12}+ (?: \.\d{1,6}+ )? )
    (?P<whole> \ ?% | / \d{1,12}+ (?: \.\d{1,6}+ )? (?![\d/]) )  # 40%, or 12/30 but not 12/30/2031
    """,
    re.VERBOSE | re.ASCII,
)
_ANIMATION = re.compile(
    r"""
      [⠀-⣿▀-▟━╸╺]++               # a spinner or a bar
    | \[ [-=\#>.\ ]{5,200}+ \]     # a bar in ASCII
    """,
    re.VERBOSE,
)
_SPINNER = re.compile(r"[⠀-⣿]")
_PACE = re.compile(
    r"(?: B | it ) /s \b | s/it | \b (?i: eta ) \b | \( \d++/\d++ \)  # a rate, or a count",
    re.VERBOSE,
)
_FIGURES = re.compile(
    r"""
      \W++ | (?<![A-Za-z]) \d++                     # numbers, but not the 0 of eth0
    | [kKMG]?i?B (?: /s )? \b | it/s | s/it        # the units that change with them
    """,
    re.VERBOSE,
)


class _Progress(NamedTuple):
    message: tuple[str, ...]
    """What all the frames of one display share."""
    done: float
    is_sure: bool
    """The frame is animated, gives a rate, or is complete."""


def without_overdrawn_frames(text: str) -> str:
    """Removes the progress frames that a terminal would have drawn over.

    A carriage return proves nothing, since some data ends its rows with one. A frame goes only if
    the program erased it, or if later frames are the same message further on. Whole frames stay:
    none is laid over another, so no text arises that the program did not print.
    """
    if "\r" not in text and "\x1b" not in text:
        return text
    return "\n".join(map(_last_frames, text.split("\n")))


def _last_frames(line: str) -> str:
    body = line.rstrip("\r")
    if "\r" not in body and "\x1b" not in body:
        return line
    # The last thing that was drawn stays, even if the program then cleared the line.
    drawn = [frame for frame in _ERASURE.split(body) if frame.strip()]
    frames = drawn[-1].split("\r") if drawn else [body]
    measured = [(frame, _progress(frame)) for frame in frames if frame.strip()]
    kept: list[str] = []
    for _, group in groupby(measured, lambda pair: pair[1] and pair[1].message):
        run = list(group)
        steps = [progress for _, progress in run if progress]
        is_display = _is_display(steps, returns_first=body.startswith("\r"))
        kept += (frame for frame, _ in (run[-1:] if is_display else run))
    shown = kept if len(kept) < len(measured) else frames
    return "\r".join(shown) + line[len(body) :]


def _is_display(steps: list[_Progress], returns_first: bool) -> bool:
    """Rows end in a carriage return, while a display often starts with one."""
    is_sure = returns_first or any(step.is_sure for step in steps)
    done = [step.done for step in steps]
    moves_one_way = done in (sorted(done), sorted(done, reverse=True))
    return moves_one_way and len(steps) >= (_FEWEST_FRAMES if is_sure else _FEWEST_PLAIN_FRAMES)


def _progress(frame: str) -> _Progress | None:
    if len(frame) > _LONGEST_FRAME:
        return None
    still, animations = _ANIMATION.subn("", frame)
    measure = _MEASURE.search(still)
    if measure is None:
        return _Progress((still.strip(),), 0, True) if _SPINNER.search(frame) else None
    done, whole = float(measure["done"]), float(measure["whole"].strip(" /%") or 100)
    if done > whole:
        return None
    label, rest = still[: measure.start()].strip(), still[measure.end() :].strip()
    # Other numbers may vary only in what is surely a display. Elsewhere they are a row's values.
    is_lively = bool(animations or _PACE.search(rest))
    message = label, measure["whole"], _FIGURES.sub("", rest) if is_lively else rest
    return _Progress(message, done, is_lively or done == whole)


_COMPARES = re.compile(
    r"""
    \b (?: expect(?:ed)? | actual | want(?:ed)? | got | received | left | right | before | after
         | old | new | mismatch | differs? | assert\w{0,20}+ | fail(?:ed)? ) \b | != | ==
    """,
    re.VERBOSE | re.IGNORECASE,
)
_LABEL = re.compile(
    r"""
    (?= [,abeglrtw] )  # spares most characters the rest
    (?: ,\ )? (?: \b but\ )?
    \b (?: expected | actual | want | got | was | received | left | right | assert | to\ equal
         | to\ be | AssertionError ) \b \ {0,8}+ :?
    | [ ] [!=]==? [ ]
    """,
    re.VERBOSE | re.IGNORECASE,
)
_SAME_LINE_REPLACED = re.compile(
    r"^ (?: E | \ ){0,20}+ - (.*+) \n (?: E | \ ){0,20}+ \+ \1 $  # in a diff",
    re.VERBOSE | re.MULTILINE,
)


def may_compare(text: str) -> bool:
    return bool(_COMPARES.search(text))


def equal_sides(text: str) -> int:
    """How many comparisons in the text seem to have the same value on both sides."""
    # Nothing says where the second value ends, so more may follow it after a space.
    equal = sum(
        not other[len(one) : len(one) + 1].strip()
        for one, other in pairwise(_sides(text))
        if one and other.startswith(one)
    )
    return equal + len(_SAME_LINE_REPLACED.findall(text))


def _sides(text: str) -> Iterator[str]:
    start = 0
    for label in _LABEL.finditer(text):
        yield text[start : label.start()].strip()
        start = label.end()
    yield text[start:].strip()


# A rule after indentation or other text may be a line of source quoted in a traceback.
_RULED_LINE = re.compile(r"^[-=_*~+|─━═┌└├╭╰].{39,}+", re.MULTILINE)
_RULE = re.compile(r"([-=_*~─━═] ?)\1{19,}+")


def shorten_rules(text: str) -> str:
    """Writes a long rule as its unit and a count: `[=×120]`."""
    return _RULED_LINE.sub(lambda line: _RULE.sub(_counted, line[0]), text)


def _counted(rule: re.Match[str]) -> str:
    counted = f"[{rule[1]}×{len(rule[0]) // len(rule[1])}]"
    return counted if estimate_tokens(counted) < estimate_tokens(rule[0]) else rule[0]


_SHORTEST_FOLD = 120
_FOLD_NOTICE = OPENING + "the line above repeats {} more times; only this view is folded]"


def fold(text: str) -> str:
    """Shows a line that repeats in a row once, with a count."""
    lines = text.split("\n")
    if not any(map(eq, lines, lines[1:])):
        return text
    kept: list[str] = []
    for line, group in groupby(lines):
        _, *copies = group
        notice = _FOLD_NOTICE.format(len(copies))
        is_long = (len(line) + 1) * len(copies) > _SHORTEST_FOLD
        kept += [line, notice] if is_long and is_worth_a_notice(copies, notice) else [line, *copies]
    return "\n".join(kept)
