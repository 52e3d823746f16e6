"""Parses only what is new in a request, so that a turn costs little more than its new messages.

Only `request.read` uses this file, and the result is the same with or without it.

- `MessageReader` remembers single messages, tools and system text by the digest of their bytes.
- `History` remembers a conversation's *settled* part: all but its last turn, which the next request
  will repeat byte for byte. The history is hashed once from its start, with a digest at every
  stride of 16 kB. A settled part is kept under the digest at its last whole stride, so a later
  request looks up its own strides from the end, checks the bytes that remain, and skips that part.
"""

import hashlib
from array import array
from bisect import bisect_right
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from ffec.conversation import Message, NoProgress, Progress, Role, request_ends
from ffec.dialects.builder import MarkerSyntax, MessageBuilder, Reader
from ffec.dialects.dialect import Dialect
from ffec.dialects.spans import Items, Node
from ffec.memo import Memo

_OBJECT_BYTES = 600
_PART_BYTES = 300
STRIDE = 16 << 10
"""A history that is shorter than this is read a message at a time."""
_MOST_STAGES = 5
"""Two stages, each for what is sent and for a forecast, and the opened pins of old messages."""
ROOMY_SHARE = 0.125
"""Until this share of the memo is in use, nothing is done to save memory."""
_MESSAGE_BYTES = 300
_SITE_BYTES = 200
_DIGEST_BYTES = 80
_ASKING = Role.USER, Role.TOOL
_MARKED_TURNS = 2
"""Some clients keep a marker on the turn before last too, and will take it off again."""
_OPENING_MESSAGES = 32
"""Later messages are part of no prefix that requests share, so their early sites are not kept."""


class MessageReader:
    def __init__(self, body: bytes, memo: Memo, scope: bytes, syntax: MarkerSyntax | None) -> None:
        self.body, self.scope = memoryview(body), scope
        self._memo, self._syntax = memo, syntax

    def message(self, node: Node, reader: Reader, source: memoryview | None = None) -> Message:
        """`source` is what `node` was parsed from, if that is not the body."""
        raw = (source or self.body)[node.start : node.end]
        running = hashlib.sha256(b"%b %b " % (self.scope, reader.__name__.encode()))
        running.update(raw)
        digest = running.digest()
        found: Message | None = self._memo.get(digest)
        if found is None:
            builder = MessageBuilder(node.start, self._syntax)
            reader(node, builder)
            found = builder.finish(digest, raw)
            self._memo.put(digest, found, _size_in_memory(found))
        return found


def _size_in_memory(message: Message) -> int:
    """One character beyond Latin-1 doubles a string's size, and many strings have one."""
    return _OBJECT_BYTES + _PART_BYTES * len(message.parts) + 3 * message.characters // 2


@dataclass(frozen=True, slots=True)
class SettledHistory:
    size: int
    """In bytes, from the start of the first message to the end of the last."""
    digest: bytes
    messages: list[Message]
    """The messages, without their text."""
    offsets: "array[int]"
    """Counted from the start of the first message."""
    request_ends: "array[int]"
    """The last entry equals the number of messages."""
    result_digests: list[bytes]
    stages: dict[Hashable, tuple[Any, int]]
    """Each state with its size, the most recently saved last."""

    @property
    def size_in_memory(self) -> int:
        has_sites = bool(self.messages[-1].site)
        each = _MESSAGE_BYTES + (_SITE_BYTES if has_sites else 0)
        own = each * len(self.messages) + _DIGEST_BYTES * len(self.result_digests)
        return own + sum(size for _, size in list(self.stages.values()))


class Strides:
    """The digests of one history's bytes."""

    def __init__(self, history: memoryview, scope: bytes) -> None:
        """`history` may run on to the end of the body."""
        self._history = history
        running = hashlib.sha256(b"%b settled " % scope)
        self._running = [running.copy()]
        for end in range(STRIDE, len(history) + 1, STRIDE):
            running.update(history[end - STRIDE : end])
            self._running.append(running.copy())

    def key(self, size: int) -> bytes:
        return self._running[size // STRIDE].digest()

    def digest(self, size: int) -> bytes:
        running = self._running[size // STRIDE].copy()
        running.update(self._history[size - size % STRIDE : size])
        return running.digest()

    def find(self, conversations: Memo) -> SettledHistory | None:
        for running in reversed(self._running[1:]):
            found: SettledHistory | None = conversations.get(running.digest())
            if found and found.digest == self.digest(found.size):
                return found
        return None


class KeptProgress:
    """The `Progress` of a conversation whose settled part is in the memo."""

    def __init__(
        self, history: SettledHistory, key: bytes, conversations: Memo, before: int
    ) -> None:
        """`before` is how many messages stand outside the history, ahead of it."""
        self._history, self._key, self._conversations = history, key, conversations
        self._before = before
        self.settled = before + len(history.messages)
        self.is_short_of_room = conversations.share_used > ROOMY_SHARE
        conversations.put(key, history, history.size_in_memory)

    def recall(self, stage: Hashable) -> Any:
        return self._history.stages.get((stage, self._before), (None, 0))[0]

    def save(self, stage: Hashable, state: object, size: int) -> None:
        stages, key = self._history.stages, (stage, self._before)
        stages.pop(key, None)
        stages[key] = state, size
        for stale in list(stages)[:-_MOST_STAGES]:
            stages.pop(stale, None)
        self._conversations.put(self._key, self._history, self._history.size_in_memory)


_NOTHING = SettledHistory(0, b"", [], array("q"), array("q"), [], {})


class History:
    def __init__(self, reader: MessageReader, dialect: Dialect, conversations: Memo | None) -> None:
        """Without `conversations` nothing is remembered, and every message has its text."""
        self._reader, self._dialect, self._conversations = reader, dialect, conversations
        self._start = 0
        self._strides: Strides | None = None
        self._settled = _NOTHING
        self._read_again: dict[int, Message] = {}
        self.messages: list[Message] = []
        self.offsets: list[int] = []

    def read_array(self, items: Items) -> None:
        """If the history's key comes twice in the body, the last array counts."""
        self._start, self._settled = items.end, _NOTHING
        if self._conversations is not None:
            self._strides = Strides(self._reader.body[self._start :], self._reader.scope)
            self._settled = self._strides.find(self._conversations) or _NOTHING
        settled = self._settled
        if settled.size:
            items.skip_to(self._start + settled.size)
        messages, offsets = self._read(items, self._reader.body)
        if settled.size and not (messages and messages[0].role is Role.ASSISTANT):
            # No answer follows the settled part, so its last turn may differ: read it all.
            closing_bracket = items.end - 1
            messages, offsets = self._read_span(self._start, closing_bracket)
            settled = self._settled = _NOTHING
        self.messages = settled.messages + messages
        self.offsets = [*map(self._start.__add__, settled.offsets), *offsets]

    def request_ends(self, before: list[Message]) -> list[int]:
        """For the whole conversation: the messages in `before`, and then the history."""
        settled = self._settled
        if not settled.size:
            return request_ends(message.role for message in before + self.messages)
        length = len(settled.messages)
        later = request_ends(message.role for message in self.messages[length:])
        ends = [*settled.request_ends, *(length + end for end in later)]
        # System text alone is a request too, if an answer follows it.
        first = next(i for i, message in enumerate(self.messages) if message.role is not Role.OTHER)
        opens_with_answer = before and self.messages[first].role is Role.ASSISTANT
        return [len(before) + end for end in ([first, *ends] if opens_with_answer else ends)]

    def result_digests(self) -> list[bytes]:
        fresh = self.messages[len(self._settled.messages) :]
        return self._settled.result_digests + [r.digest for m in fresh for r in m.results]

    def with_text(self, index: int) -> Message:
        """A settled message, parsed again with the rest of its turn."""
        if index not in self._read_again:
            ends = self._settled.request_ends
            turn = bisect_right(ends, index)
            first, last = ends[turn - 1] if turn else 0, ends[turn]
            messages, _ = self._read_span(self.offsets[first], self.offsets[last])
            self._read_again.update(enumerate(messages, first))
        return self._read_again[index]

    def settle(self, before: int) -> Progress:
        """Remembers all but the last turn, in place of what was remembered before."""
        old, strides, conversations = self._settled, self._strides, self._conversations
        if strides is None or conversations is None:
            return NoProgress()
        known, length = len(old.messages), self._length_to_settle()
        size = self._end_of(length - 1) - self._start if length > known else 0
        if size < STRIDE:
            if not known:
                return NoProgress()
            return KeptProgress(old, strides.key(old.size), conversations, before)
        fresh = self.messages[known:length]
        ends = request_ends(message.role for message in fresh)
        settled = SettledHistory(
            size,
            strides.digest(size),
            old.messages + [_to_remember(*pair) for pair in enumerate(fresh, known)],
            old.offsets + array("q", (at - self._start for at in self.offsets[known:length])),
            old.request_ends + array("q", (known + end for end in ends)),
            old.result_digests + [result.digest for m in fresh for result in m.results],
            old.stages.copy(),
        )
        if known:
            conversations.discard(strides.key(old.size))
        return KeptProgress(settled, strides.key(size), conversations, before)

    def _length_to_settle(self) -> int:
        """Up to the start of the last answer, or of an earlier one if a marker may yet move."""
        messages, known = self.messages, len(self._settled.messages)
        starts = [
            index
            for index in range(known + 1, len(messages))
            if messages[index].role is Role.ASSISTANT and messages[index - 1].role in _ASKING
        ]
        for _ in range(_MARKED_TURNS):
            turn = messages[starts[-2] if len(starts) > 1 else known : starts[-1]] if starts else []
            if any(message.marked and message.role is not Role.SYSTEM for message in turn):
                starts.pop()
        return starts[-1] if starts else known

    def _end_of(self, index: int) -> int:
        """The offset at which a message ends. Another must follow it."""
        end = self.offsets[index + 1]
        while self._reader.body[end - 1] != ord("}"):
            end -= 1
        return end

    def _read_span(self, start: int, end: int) -> tuple[list[Message], list[int]]:
        """The items between two offsets in the body. `end` may be the start of the next item."""
        as_array = b"[%b]" % bytes(self._reader.body[start:end]).rstrip(b", \t\r\n")
        messages, offsets = self._read(Items(as_array.decode("latin-1"), 0), memoryview(as_array))
        return messages, [start - 1 + offset for offset in offsets]

    def _read(self, items: Items, source: memoryview) -> tuple[list[Message], list[int]]:
        messages, offsets = [], []
        for node in items:
            messages.append(self._reader.message(node, self._dialect.read_message, source))
            offsets.append(node.start)
        join = self._dialect.join_answers
        return join(messages, offsets) if join else (messages, offsets)


def _to_remember(index: int, message: Message) -> Message:
    if index >= _OPENING_MESSAGES and message.early_sites:
        message = replace(message, early_sites=())
    return message.without_text()
