"""What a stage hands back: new text for some of a conversation's buffers.

A new text is mostly the original's own words, and every request brings the original along. So a
change can also be held as a patch against the original, in about an eighth of the room.
"""

import sys
from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import NamedTuple, Self

import msgspec

from ffec.conversation import Buffer, Conversation
from ffec.memo import digest, json_to_keep
from ffec.tokens import estimate_tokens

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_OBJECT_BYTES = 400
"""The memory that a change takes, apart from its new text."""
_WORTH_PACKING_BYTES = 2_000
_SHORTEST_DICTIONARY = 8
_LONG_TEXT_BYTES = 64 << 10
"""Beyond this, zstd's quick search no longer finds its way through the original."""


class Omission(IntEnum):
    """What a new text leaves out that the model may ask for. Pins store these numbers."""

    NOTHING = 0
    LINE_NUMBERS = 1
    LINES = 2


class Rewrite(NamedTuple):
    encoded: bytes
    """The new text as a JSON string, ready to splice."""
    tokens: int
    rules: tuple[str, ...]
    """The names of the rules that made it."""
    digest: bytes
    omits: Omission = Omission.NOTHING

    @classmethod
    def of(
        cls, text: str, tokens: int, rules: tuple[str, ...], omits: Omission = Omission.NOTHING
    ) -> Self:
        encoded = json_to_keep(text)
        return cls(encoded, tokens, rules, digest(encoded), omits)

    @property
    def text(self) -> str:
        return msgspec.json.decode(self.encoded, type=str)


class Change(NamedTuple):
    """It is remembered between turns, so it holds only the original's place and size."""

    message: int
    start: int
    end: int
    """The span of the original in its message."""
    removed: int
    """Tokens."""
    rewrite: Rewrite

    @classmethod
    def of(cls, message: int, buffer: Buffer, rewrite: Rewrite) -> Self:
        return cls(message, buffer.start, buffer.end, buffer.tokens - rewrite.tokens, rewrite)

    def original(self, conversation: Conversation) -> Buffer:
        buffers = conversation.with_text(self.message).buffers
        return next(buffer for buffer in buffers if buffer.start == self.start)


def rewrite(
    buffer: Buffer, text: str, rules: tuple[str, ...], count: Callable[[str], int] = estimate_tokens
) -> Rewrite | None:
    """None unless the text saves tokens. Providers reject a blank block, so it is never one."""
    if text == buffer.text or not text or text.isspace():
        return None
    tokens = count(text)
    return Rewrite.of(text, tokens, rules) if tokens < buffer.tokens else None


def splices_of(conversation: Conversation, changes: list[Change]) -> list[tuple[int, int, bytes]]:
    """Each change's span in the body, and the bytes that replace it."""
    offsets = conversation.offsets
    return [
        (offsets[index] + start, offsets[index] + end, new.encoded)
        for index, start, end, _, new in changes
    ]


def size_in_memory(changes: Iterable[Change]) -> int:
    return sum(len(change.rewrite.encoded) + _OBJECT_BYTES for change in changes)


def make_patch(original: bytes, new: bytes) -> bytes:
    options: dict[int, int] = {zstd.CompressionParameter.compression_level: 3}
    if len(original) > _LONG_TEXT_BYTES:
        options[zstd.CompressionParameter.enable_long_distance_matching] = True
    return zstd.compress(new, options=options, zstd_dict=_dictionary(original))


def apply_patch(original: bytes, patch: bytes) -> bytes:
    return zstd.decompress(patch, _dictionary(original))


def _dictionary(original: bytes) -> "tuple[zstd.ZstdDict, int]":
    return zstd.ZstdDict(original.ljust(_SHORTEST_DICTIONARY), is_raw=True).as_prefix


class PackedChange(NamedTuple):
    change: Change
    patch: bytes = b""
    """If there is one, it stands in for the change's new text, which is then empty."""

    @classmethod
    def of(cls, change: Change, conversation: Conversation) -> Self:
        if len(change.rewrite.encoded) < _WORTH_PACKING_BYTES:
            return cls(change)
        patch = make_patch(_original_bytes(change, conversation), change.rewrite.encoded)
        return cls(_with_text(change, b""), patch)

    @property
    def size_in_memory(self) -> int:
        return size_in_memory([self.change]) + len(self.patch)


def unpack(packed: list[PackedChange], conversation: Conversation) -> list[Change]:
    """The conversation must hold the same originals, byte for byte."""
    return [
        _with_text(change, apply_patch(_original_bytes(change, conversation), patch))
        if patch
        else change
        for change, patch in packed
    ]


def _original_bytes(change: Change, conversation: Conversation) -> bytes:
    offset = conversation.offsets[change.message]
    return conversation.body[offset + change.start : offset + change.end]


def _with_text(change: Change, encoded: bytes) -> Change:
    return change._replace(rewrite=change.rewrite._replace(encoded=encoded))
