"""JSON values with their byte spans, so that an edit can be spliced in and the rest left alone.

The body is viewed as Latin-1, where a character is a byte, and the standard library's scanner finds
each value's end. No number is ever converted, and a string is decoded only when it is asked for.
"""

import json
import re
from collections.abc import Callable, Container, Iterable

import msgspec

MAX_NESTING = 2_000

Splice = tuple[int, int, bytes]

_SCAN = json.JSONDecoder(parse_int=len, parse_float=len).scan_once  # type: ignore[attr-defined]
_SPACE = re.compile(r"[ \t\r\n]*+")
_SEPARATOR = re.compile(r"[ \t\r\n]*+([,\]}])[ \t\r\n]*+")
_KEY = r'[ \t\r\n]*+ (" ((?: [^"\\\x00-\x1f]++ | \\. )*+) ") [ \t\r\n]*+ : [ \t\r\n]*+'
_FIRST_KEY = re.compile(rf"\{{ {_KEY}", re.VERBOSE)
_NEXT_KEY = re.compile(rf"[ \t\r\n]*+ , {_KEY}", re.VERBOSE)
_EMPTY = frozenset({"", "null", "false", "[]", "{}", '""'})
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]')


class Unreadable(ValueError):
    """The body is not a request that we know how to read."""


class TooDeep(Unreadable):
    """The body is nested deeper than `MAX_NESTING`."""


class Node:
    """One value. Asking an array for members, or anything else of the wrong kind, gives nothing."""

    __slots__ = ("_ascii", "_items", "end", "start", "view")

    def __init__(self, view: str, start: int, end: int) -> None:
        self.view, self.start, self.end = view, start, end
        self._items: list[Node] | None = None
        self._ascii: str | None = None
        """A string's value, where the Latin-1 view happens to give the true one."""

    @property
    def raw(self) -> bytes:
        return self.view[self.start : self.end].encode("latin-1")

    @property
    def is_string(self) -> bool:
        return self.view.startswith('"', self.start, self.end)

    @property
    def is_array(self) -> bool:
        return self.view.startswith("[", self.start, self.end)

    def __bool__(self) -> bool:
        """False for a value that is absent, null or empty."""
        is_long = self.end - self.start > len("false")
        return is_long or self.view[self.start : self.end] not in _EMPTY

    def text(self) -> str | None:
        """None too for a string that is not Unicode, such as half an emoji."""
        if self._ascii is not None:
            return self._ascii
        try:
            return msgspec.json.decode(self.raw, type=str) if self.is_string else None
        except (msgspec.DecodeError, UnicodeDecodeError):
            return None

    def items(self) -> "list[Node]":
        if self._items is None and self.is_array:
            return _array(self.view, self.start).items()
        return self._items or []

    def members(self, arrays: Container[str] = ()) -> "Members":
        if not self.view.startswith("{", self.start, self.end):
            return Members()
        return _object(self.view, self.start, arrays)[0]


ABSENT = Node("", 0, 0)


class Members(dict[str, Node]):
    def __missing__(self, key: str) -> Node:
        return ABSENT

    def word(self, key: str) -> str:
        node = self.get(key)
        return "" if node is None else node.text() or ""


class Items:
    """Walks an array."""

    def __init__(self, view: str, start: int) -> None:
        self._view = view
        self.end = _skip(view, start + 1)
        self._first = True
        self._done = view.startswith("]", self.end)
        self.end += self._done

    def skip_to(self, end: int) -> None:
        """Passes over the items up to the one that ends there."""
        self._first, self.end = False, end

    def __iter__(self) -> "Items":
        return self

    def __next__(self) -> Node:
        position = self.end
        if not (self._first or self._done):
            separator = _separator(self._view, position, ",]")
            self._done, self.end, position = separator[1] == "]", separator.end(1), separator.end()
        if self._done:
            raise StopIteration
        item = _value(self._view, position)
        self._first, self.end = False, item.end
        return item


def parse(
    body: bytes,
    arrays: Container[str] = (),
    until: str | None = None,
    take: Callable[[Items], None] | None = None,
) -> Members:
    """The top object's members, up to the key `until`. Members in `arrays` are split into items.

    `take` may consume their items first.
    """
    view = body.decode("latin-1")
    start = _skip(view, 0)
    if not view.startswith("{", start):
        raise Unreadable("the body is not a JSON object")
    try:
        members, end = _object(view, start, arrays, until, take)
    except json.JSONDecodeError as error:
        raise Unreadable(f"the body is not valid JSON at byte {error.pos}") from None
    if until is None and _skip(view, end) < len(view):
        raise Unreadable(f"the body goes on after its JSON, at byte {end}")
    return members


def splice(body: bytes, splices: Iterable[Splice]) -> bytes:
    source = memoryview(body)
    pieces: list[bytes | memoryview] = []
    position = 0
    for start, end, replacement in sorted(splices):
        if not position <= start <= end <= len(body):
            raise ValueError("splices overlap")
        pieces += source[position:start], replacement
        position = end
    return b"".join([*pieces, source[position:]]) if pieces else body


def _object(
    view: str,
    start: int,
    arrays: Container[str],
    until: str | None = None,
    take: Callable[[Items], None] | None = None,
) -> tuple[Members, int]:
    members, end = Members(), start + 1
    member = _FIRST_KEY.match(view, start)
    while member:
        key, position = member[2], member.end()
        if "\\" in key:
            key = _SCAN(view, member.start(1))[0]
        if key in arrays and view.startswith("[", position):
            value = _array(view, position, take)
        else:
            value = _value(view, position)
        members[key], end = value, value.end
        if key == until:
            return members, _separator(view, end, ",}").end(1)
        member = _NEXT_KEY.match(view, end)
    return members, _separator(view, end, "}").end(1)


def _array(view: str, start: int, take: Callable[[Items], None] | None = None) -> Node:
    items = Items(view, start)
    array = Node(view, start, start)
    if take:
        take(items)
    array._items = list(items)
    array.end = items.end
    return array


def _value(view: str, start: int) -> Node:
    try:
        value, end = _SCAN(view, start)
    except RecursionError:
        return Node(view, start, _deep_end(view, start))
    except StopIteration as stop:
        raise Unreadable(f"the body is not valid JSON at byte {stop.value}") from None
    node = Node(view, start, end)
    if type(value) is str and value.isascii():
        node._ascii = value
    return node


def _deep_end(view: str, start: int) -> int:
    """Counts brackets, so that one deep tool argument does not cost a request its rendering."""
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(view, start):
        first = view[token.start()]
        depth += (first in "[{") - (first in "]}")
        if depth > MAX_NESTING:
            raise TooDeep(f"the body is nested more than {MAX_NESTING} deep")
        if not depth:
            return token.end()
    raise Unreadable("the body ends inside a value")


def _separator(view: str, position: int, allowed: str) -> re.Match[str]:
    separator = _SEPARATOR.match(view, position)
    if not separator or separator[1] not in allowed:
        raise Unreadable(f"the body is not valid JSON at byte {position}")
    return separator


def _skip(view: str, position: int) -> int:
    space = _SPACE.match(view, position)
    return space.end() if space else position
