"""What a stage hands back: new text for some of a conversation's buffers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import orjson

from ffec.conversation import Buffer, Conversation
from ffec.memo import digest
from ffec.tokens import estimate_tokens


@dataclass(frozen=True, slots=True)
class Rewrite:
    encoded: bytes
    """The new text as a JSON string, ready to splice."""
    tokens: int
    rules: tuple[str, ...]
    digest: bytes

    @property
    def text(self) -> str:
        text: str = orjson.loads(self.encoded)
        return text


class Change(NamedTuple):
    message: int
    buffer: Buffer
    rewrite: Rewrite

    @property
    def removed(self) -> int:
        return self.buffer.tokens - self.rewrite.tokens


def rewrite(
    buffer: Buffer, text: str, rules: tuple[str, ...], count: Callable[[str], int] = estimate_tokens
) -> Rewrite | None:
    """None unless the text saves tokens. Providers reject a blank block, so it is never one."""
    if text == buffer.text or not text or text.isspace():
        return None
    tokens = count(text)
    if tokens >= buffer.tokens:
        return None
    encoded = orjson.dumps(text)
    return Rewrite(encoded, tokens, rules, digest(encoded))


def splices_of(conversation: Conversation, changes: list[Change]) -> list[tuple[int, int, bytes]]:
    """Each change's span in the body, and the bytes that replace it."""
    offsets = conversation.offsets
    return [
        (offsets[index] + buffer.start, offsets[index] + buffer.end, new.encoded)
        for index, buffer, new in changes
    ]
