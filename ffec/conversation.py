"""A request as both stages see it, whatever its dialect.

Only a `Buffer` can be edited. Tool schemas, tool arguments, reasoning, media and unknown blocks
have none: they are here as token counts alone, so nothing downstream can change them.
"""

from dataclasses import dataclass
from enum import StrEnum


class Api(StrEnum):
    CHAT = "chat"
    MESSAGES = "messages"
    RESPONSES = "responses"


class Role(StrEnum):
    SYSTEM = "system"
    USER = "user"
    ASSISTANT = "assistant"
    TOOL = "tool"
    OTHER = "other"


@dataclass(frozen=True, slots=True)
class Buffer:
    """One JSON string. `start` and `end` count bytes from the start of its message."""

    text: str
    tokens: int
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Call:
    id: str
    name: str
    arguments: str


@dataclass(frozen=True, slots=True)
class Result:
    call_id: str
    buffers: tuple[Buffer, ...]


@dataclass(frozen=True, slots=True)
class MarkerSite:
    """Where a cache marker may go: in a block, or on a bare string that must become one."""

    start: int
    end: int
    bare: bool


@dataclass(frozen=True, slots=True)
class Message:
    role: Role
    digest: bytes
    """Of the message's bytes. It keys memos, and no rendering depends on it."""
    tokens: int
    texts: tuple[Buffer, ...] = ()
    calls: tuple[Call, ...] = ()
    results: tuple[Result, ...] = ()
    positions: int = 1
    """How many steps of a breakpoint cache's lookback it takes up."""
    marked: bool = False
    site: MarkerSite | None = None
    compacts: bool = False
    """It holds a summary, and the model no longer sees what came before."""
    refers: bool = False
    """It stands for an item that only the server holds."""


@dataclass(frozen=True, slots=True)
class Conversation:
    model: str
    messages: list[Message]
    offsets: list[int]
    """Where each message starts in the body."""
    preamble_tokens: int
    """Tool schemas and instructions that stand before the messages."""
    has_tools: bool
    marked: bool
    """The client placed a cache marker somewhere."""
    marks_newest: bool
    """One of them is at the top level, and so stands on whatever comes last."""
    partial: bool
    """The server holds the earlier part of the history."""
    server_edits: bool
    """The server may clear tool results or truncate the history."""

    @property
    def all_visible(self) -> bool:
        """The model reads every message here, so one may refer to another."""
        return not (self.partial or self.server_edits)

    def requests(self) -> list[int]:
        """The length of every request so far, this one included: one ended before each answer."""
        ends = []
        answering = True
        for index, message in enumerate(self.messages):
            if message.role is Role.ASSISTANT and not answering:
                ends.append(index)
            if message.role is not Role.OTHER:
                answering = message.role is Role.ASSISTANT
        # A prefill is the start of an answer, which the next request will hold in full.
        return ends if answering and ends else [*ends, len(self.messages)]
