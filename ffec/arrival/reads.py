"""Which results show a file. Agents edit by exact match, so when unsure, it is a read."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import orjson

from ffec.arrival import shell
from ffec.conversation import Call
from ffec.memo import digest


class Kind(IntEnum):
    """In order of how little may be done to it."""

    OUTPUT = 0
    SEARCH = 1
    """Lines of files. Whole lines may be cut, and no character changes."""
    READ = 2


@dataclass(frozen=True, slots=True)
class Intent:
    """What a call says about its result."""

    kind: Kind
    key: bytes = b""
    """Equal for two calls that ask for the same thing."""
    label: str = "tool"
    path: str = ""
    adds_numbers: bool = True
    """Line numbers in the result are the tool's, not the file's."""
    from_web: bool = False
    instructs: bool = False
    """The result is a person's or an agent's words, and no part of it is a log."""


_NAME_WORD = re.compile(r"[A-Z]?[a-z]++|[A-Z]++(?![a-z])")
_READ_WORDS = frozenset(
    {"read", "view", "cat", "open", "file", "files", "edit", "editor", "patch", "diff", "blob"}
    | {"source", "snippet", "notebook", "readme", "symbol", "definition", "replace"}
)
_SEARCH_WORDS = frozenset({"grep", "rg", "ripgrep"})
_LIST_WORDS = frozenset({"ls", "list", "glob", "tree"})
_WEB_WORDS = frozenset({"web", "fetch", "browse", "browser", "scrape", "crawl"})
_INSTRUCTING_WORDS = frozenset({"skill", "question", "ask", "agent", "subagent", "plan", "human"})
_COMMAND_KEYS = frozenset({"", "command", "commands", "cmd", "script", "code", "input", "chars"})
_TOOL_KEYS = frozenset({"tool", "toolname", "action", "operation", "method"})
_PATH_KEY = re.compile(r"(?:path|file|filename)s?$")
_INCIDENTAL_KEYS = frozenset(
    {"description", "explanation", "justification", "timeout", "timeoutms", "yieldtimems"}
)
_FILE_NAME = re.compile(
    r"\S{1,500}\.(?:md|mdx|rst|txt|json[cl5]?|ya?ml|toml|ini|cfg|conf|xml|csv|tsv|lock|sql|ipynb"
    r"|py|[cm]?[jt]sx?|go|rs|rb|java|kt|swift|php|cs|[ch](?:pp)?|sh|css|tex|tf|proto|diff|patch)"
)
_SCRIPTED = re.compile(r"""\bcmd["']?: ?["'`]([^"`]{1,100}+)""")
_LABEL_CHARS = 32


def intent_of(call: Call) -> Intent:
    try:
        arguments = list(_leaves("", orjson.loads(call.arguments)))
    except (orjson.JSONDecodeError, RecursionError):
        arguments = [("", call.arguments)]
    names = [call.name, *(value for key, value in arguments if key in _TOOL_KEYS)]
    command = " ".join(value for key, value in arguments if key in _COMMAND_KEYS)
    command = command.replace("\\n", "\n")  # In a script, the command is itself a string.
    words = {word.lower() for name in names for word in _NAME_WORD.findall(name[:200])}
    path = next((value for key, value in arguments if _PATH_KEY.search(key)), "")
    names_file = not path and any(
        _FILE_NAME.fullmatch(value) for key, value in arguments if key not in _COMMAND_KEYS
    )

    prints_file = bool(command) and shell.prints_file(command)
    if words & _SEARCH_WORDS or ("search" in words and path and not words & _READ_WORDS):
        kind = Kind.SEARCH
    elif prints_file or ((words & _READ_WORDS or path or names_file) and not words & _LIST_WORDS):
        kind = Kind.READ
    else:
        kind = Kind.SEARCH if shell.searches_files(command) else Kind.OUTPUT

    asked = sorted((key, value) for key, value in arguments if key not in _INCIDENTAL_KEYS)
    scripted = _SCRIPTED.search(command)
    said = scripted[1] if scripted else command
    subject = path.rpartition("/")[2] or said or " ".join(value for _, value in asked[:3])
    brief = " ".join(subject[:_LABEL_CHARS].split()) + "…" * (len(subject) > _LABEL_CHARS)
    return Intent(
        kind,
        digest(call.name, *(part for pair in asked for part in pair)),
        f"{' '.join(call.name[:64].split())}({brief})",
        path,
        adds_numbers=not prints_file or bool(words & _READ_WORDS) or shell.numbers_lines(command),
        from_web=bool(words & _WEB_WORDS),
        instructs=bool(words & _INSTRUCTING_WORDS) or call.name.lower() == "task",
    )


def _leaves(key: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, member in value.items():
            yield from _leaves(name.lower().replace("_", ""), member)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(key, item)
    else:
        yield key, str(value)
