"""Decides what kind of text a result holds, from its call first and then from its content.

The kind selects the transforms that may run. A text that is not recognised is left alone.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from ffec.results.calls import Purpose, ToolUse
from ffec.results.commands import Printed
from ffec.results.line_numbers import Numbering, numbering_of
from ffec.results.listings import BARE_HIT, is_listing, path_of_hit
from ffec.results.logs import LogKind, recognise_log
from ffec.results.terminal import without_colours


class TextKind(StrEnum):
    READ = "file read"
    DIFF = "diff"
    DOCUMENT = "document"
    LOG = "log"
    HITS = "search hits"
    LISTING = "listing"
    RECORDS = "records"
    OUTPUT = "command output"
    OTHER = "other"


@dataclass(frozen=True, slots=True)
class Classified:
    kind: TextKind
    reason: str
    log: LogKind | None = None
    numbering: Numbering | None = None
    """How a file's lines are numbered, if the tool added the numbers."""

    def __str__(self) -> str:
        return f"{self.log.value if self.log else self.kind}: {self.reason}"


class Part(NamedTuple):
    """A stretch of plain text inside a result."""

    text: str
    classified: Classified


_MAY_BE_A_LOG = re.compile(
    r"""
    .* (?: \. (?: log | out | output | err | stdout | stderr ) [.\d]*+ (?: gz )?
         | (?: log | output ) \.txt ) $
    | /var/log/ | /tmp/ .* \.txt $
    """,
    re.VERBOSE | re.IGNORECASE,
)
_MAY_NUMBER_ITSELF = re.compile(
    r"""
    (?: \. (?: [ctp]sv | tab | te?xt | dat | data | log | out | ya?ml )
      | (?: ^ | / ) [^./]*+  # no suffix
    ) $
    """,
    re.VERBOSE | re.IGNORECASE,
)
_IS_A_TABLE = re.compile(r"\. (?: [ctp]sv | tab | dat | data ) $", re.VERBOSE | re.IGNORECASE)
_INDENTED = re.compile(
    r"\d++ \t \  \s*+ (?! [+-]? [\d.] ) \S  # text, and not an aligned figure", re.VERBOSE
)
_IS_OUTPUT = re.compile(
    r"/tmp/ | \.(?: log | out ) \b  # saved output, which nobody edits", re.VERBOSE
)
_ASKS_FOR_LAYOUT = re.compile(
    r"[ ] -- (?: pretty | indent | colou?r (?! [= ] never ) )", re.VERBOSE
)
_LONGEST_PATH = 500
_LINES_AROUND_A_READ = 8
_SAMPLE_LINES = 60


def classify(text: str, purpose: Purpose) -> Classified:
    match purpose.use:
        case ToolUse.TALK:
            return Classified(TextKind.DOCUMENT, "the tool returns someone's words")
        case ToolUse.WEB:
            return Classified(TextKind.DOCUMENT, "the tool returns web pages")
        case ToolUse.VIEW | ToolUse.EDIT:
            return _of_viewer(text, purpose)
        case ToolUse.SEARCH | ToolUse.LIST:
            return _of_search(text, "the tool")
        case ToolUse.SHELL:
            return _of_command(text, purpose)
    return _by_content(text, purpose)


def _of_viewer(text: str, purpose: Purpose) -> Classified:
    path = purpose.files[0][-_LONGEST_PATH:] if purpose.files else ""
    if purpose.use is ToolUse.VIEW and _lists_directory(text, path):
        return Classified(TextKind.LISTING, "the tool was given a directory")
    numbering = numbering_of(text) if purpose.separators else None
    if numbering and not (
        numbering.separator in purpose.separators and _is_the_viewers(numbering, path, text)
    ):
        numbering = None
    return Classified(TextKind.READ, "the tool shows files", numbering=numbering)


def _is_the_viewers(numbering: Numbering, path: str, text: str) -> bool:
    """Another client's tool of the same name may add no numbers to a file that has its own."""
    if numbering.separator in ("→", "L:"):
        return True
    if len(numbering.numbers) - numbering.lines > _LINES_AROUND_A_READ:
        return False
    if numbering.like_cat and numbering.separator == "\t":
        return True
    if numbering.separator == "\t" and not text[:1].isdigit():
        return False  # A table's header has no number.
    if numbering.separator == "\t" and numbering.numbers_empty_lines and _is_laid_out(text):
        return not _IS_A_TABLE.search(path)
    # Source has keys such as `12: ` too, but not alone on a line.
    is_no_source = numbering.separator == "\t" or numbering.numbers_empty_lines
    return is_no_source and not _MAY_NUMBER_ITSELF.search(path)


def _is_laid_out(text: str) -> bool:
    """A saved diff or a YAML file indents its lines, and a column of values does not."""
    sample = text.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
    indented = [line for line in sample if _INDENTED.match(line)]
    return 4 * len(indented) >= len(sample)


def _of_search(text: str, who: str) -> Classified:
    sample = [line for line in text.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES] if line]
    plain = map(without_colours, sample)
    if any(path_of_hit(line) or BARE_HIT.match(line) for line in plain):
        return Classified(TextKind.HITS, f"{who} searches, and lines have numbers")
    if is_listing(text):
        return Classified(TextKind.LISTING, f"{who} finds files, and most lines are names")
    return Classified(TextKind.READ, f"{who} shows lines of files")


def _of_command(text: str, purpose: Purpose) -> Classified:
    line = purpose.line
    shows_source = not all(_MAY_BE_A_LOG.match(file[-_LONGEST_PATH:]) for file in line.files)
    if line.numbers_lines:
        numbering = numbering_of(text)
        is_the_commands = numbering and numbering.like_cat and numbering.separator == "\t"
        numbering = numbering if is_the_commands else None
        return Classified(TextKind.READ, "the command numbers a file's lines", numbering=numbering)
    if shows_source:
        return Classified(TextKind.READ, "the command prints a file")
    if Printed.DIFF in line.prints:
        return Classified(TextKind.DIFF, "the command compares or shows versions")
    if Printed.DOCUMENT in line.prints:
        return Classified(TextKind.DOCUMENT, "the command prints a document")
    if line.prints and line.prints <= {Printed.HITS, Printed.LISTING, Printed.STATUS}:
        if Printed.HITS in line.prints:
            if not line.numbers_hits and not _IS_OUTPUT.search(purpose.command):
                return Classified(TextKind.READ, "the command shows lines of files as they are")
            found = _of_search(text, "the command")
            # Lines that were found in a file may look like names.
            if found.kind is not TextKind.LISTING:
                return found
        elif line.prints == {Printed.LISTING} and is_listing(text):
            return Classified(TextKind.LISTING, "the command lists files")
        return Classified(TextKind.OTHER, "the command only looks at things")
    return _by_content(text, purpose)


def _by_content(text: str, purpose: Purpose) -> Classified:
    plain = without_colours(text)
    if log := recognise_log(plain, purpose):
        return Classified(TextKind.LOG, "recognised from the command or its output", log)
    if purpose.use is ToolUse.UNSEEN:
        numbering = numbering_of(text)
        if numbering and numbering.separator == "→":
            return Classified(TextKind.READ, "a viewer numbered its lines", numbering=numbering)
    if purpose.may_show_file:
        return Classified(TextKind.OTHER, "it is no known log, and may be a file")
    if _ASKS_FOR_LAYOUT.search(purpose.command):
        # Asking again would not bring layout back, so the flag would seem to be broken.
        return Classified(TextKind.OTHER, "the command asks for a layout")
    if looks_like_file(plain):
        return Classified(TextKind.READ, "it looks like source, a diff or a document")
    if purpose.use is ToolUse.SHELL:
        return Classified(TextKind.OUTPUT, "it is in no known format")
    return Classified(TextKind.OTHER, "it is in no known format")


_LONGEST_LINE = 1_000_000
_NUMBERED = re.compile(r" {0,5}+\d{1,7}+(?:[\t→]|: |\| ?)", re.ASCII)
_CONTROL = bytes([*range(0x07), *range(0x0E, 0x1B), *range(0x1C, 0x20)])
_DIFF = re.compile(r"\n@@ -\d++(?:,\d++)? \+\d")
_DECLARATION = re.compile(r"\s*+(?:#!|<\?xml|<\?php|<!(?i:doctype)|---\n\w++:)")
_HEADING = re.compile(r"\n#{1,4} [^\n]++\n\r?\n")
_HIT = re.compile(
    r"[^\s:]{0,300}?[./][^\s:]{1,100}+(?::\d++:|-\d++-)|\d++[:-](?!\d)| ++Line \d++: "
)
_SOURCE = re.compile(
    r"""
      \s*+(?:
        (?:def|class|import|from|return|if|elif|else|for|while|try|except|with|raise|assert|const
          |let|var|func|fn|function|public|private|static|package|use|using|export|end|fi|done)\b
      | [#@})\]] | // | /?\*[\s*/] | </?[A-Za-z] | \"\"\"
      | [\w.\[\]'"$-]{1,80}+(?:\ ++[-+:]?=\ |\()
      )
    | \s++(?:-\ )?"?[a-z_][\w.-]{0,60}+"?:(?:\s|$)
    | \s++(?!at\ ).*[)\],:]\s*+$
    | .*[{;(]\s*+$
    """,
    re.VERBOSE,
)
_TEST_SUMMARY = re.compile(r"\d (?:passed|failed|errors?)\b[^\n]{0,100}? in \d[\d.]*+s")
_LOGGED = re.compile(
    r"\b(?:PASS(?:ED)?|FAIL(?:ED)?|DEBUG|INFO|WARN|ERROR)\b|\d\d:\d\d:\d\d|^#\d++ |[✓✔✕✗]"
    r"|\([\d.]{1,12}+ ?(?:m?s|[kKMG]i?B|bytes)\)"
)


def is_odd(text: str) -> bool:
    """Whether the text is binary, or has a line that no tool meant a model to read."""
    opening = text[:2_000].encode()
    noise = len(opening) - len(opening.translate(None, _CONTROL)) + text.count("\ufffd", 0, 2_000)
    if noise > 20 or "\0" in text:
        return True
    line = 0
    while len(text) - line > _LONGEST_LINE:
        line = text.rfind("\n", line, line + _LONGEST_LINE + 1) + 1
        if not line:
            return True
    return False


def _lists_directory(text: str, path: str) -> bool:
    """File viewers list a directory when given one. No file is a list of paths below itself."""
    below = text.count(f"\n{path.rstrip('/')}/") if len(path) > 1 else 0
    return below > 3 and below * 10 >= text.count("\n") * 8


def looks_like_file(text: str) -> bool:
    """Whether the text looks like source, a diff, a document or search hits, whatever its call."""
    if _DIFF.search(text):
        return True
    if _TEST_SUMMARY.search(text[-300:]):
        return False
    if _is_document(text):
        return True
    lines = text.split("\n")
    sample = [line[:400] for line in lines[:: len(lines) // _SAMPLE_LINES + 1] if line.strip()]
    if len(sample) < 3:
        return False
    if _count_unlogged(filter(_HIT.match, sample)) * 2 > len(sample):
        return True
    shown = (line for line in sample if _NUMBERED.match(line) or _SOURCE.match(line))
    return _count_unlogged(shown) * 5 > len(sample) * 2


def _count_unlogged(lines: Iterable[str]) -> int:
    return sum(not _LOGGED.search(line) for line in lines)


def _is_document(text: str) -> bool:
    return bool(_DECLARATION.match(text)) or len(_HEADING.findall("\n" + text[:20_000])) > 1
