"""A request as the stages see it, whatever its dialect.

Only a `Buffer` can be edited. Tool schemas, tool arguments, reasoning, media and unknown blocks
have none: they are here as token counts alone, so nothing downstream can change them.

Of earlier turns, a conversation may hold only counts and digests. Whoever needs a message's texts,
calls or results asks `Conversation.with_text` for it.

A long request has thousands of messages, buffers, calls, results and marker sites. Those five are
`Struct`s, which are quicker to make than dataclasses.
"""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from itertools import accumulate, compress
from operator import attrgetter
from typing import Any, NamedTuple, NoReturn, Protocol

from msgspec import Struct
from msgspec.structs import replace


class Api(StrEnum):
    CHAT = "chat"
    MESSAGES = "messages"
    RESPONSES = "responses"
    GEMINI = "gemini"
    CONVERSE = "converse"


class Role(StrEnum):
    SYSTEM = "system"
    USER = "user"
    ASSISTANT = "assistant"
    TOOL = "tool"
    OTHER = "other"


class Buffer(Struct, frozen=True):
    """One JSON string. `start` and `end` count bytes from the start of its message."""

    text: str
    tokens: int
    start: int
    end: int


class Call(Struct, frozen=True):
    id: str
    name: str
    arguments: str
    by_code: bool = False
    """A running program made it, and will parse the result."""


class Result(Struct, frozen=True):
    call_id: str
    buffers: tuple[Buffer, ...]
    digest: bytes
    """Of the call's id and the texts, whatever the dialect, layout, markers or credential."""
    for_code: bool = False
    """The result itself says that a program will read it."""
    tool: str = ""
    """The tool that it names, in an API whose calls need no ids."""


class MarkerSite(Struct, frozen=True):
    """Where a cache marker may go: in a block, or on a bare string that must become one."""

    start: int
    end: int
    bare: bool
    tokens: int = 0
    """The size of its message, up to here."""
    fingerprint: bytes = b""
    """A digest of its message, up to here."""


class Marker(NamedTuple):
    """One of the client's. The span is where its lifetime stands, or would, in its message."""

    start: int
    end: int
    long: bool
    """It asks for more than five minutes."""


class NamedPart(NamedTuple):
    """A tool, a block of system text or a parameter, without its text."""

    name: str
    fingerprint: bytes


class ToolTokens(NamedTuple):
    """The size of a tool's definition, or of one of its results."""

    name: str
    tokens: int


class _Forgotten:
    """It stands for a message's texts, so that reading them by mistake cannot go unnoticed."""

    def _refuse(self, *_: object) -> NoReturn:
        raise LookupError("this message's text is not remembered: ask Conversation.with_text")

    __iter__ = __len__ = __getitem__ = _refuse


FORGOTTEN: Any = _Forgotten()


class Message(Struct, frozen=True):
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
    fingerprint: bytes = b""
    """Of what the model reads, whatever the markers or the credential."""
    early_sites: tuple[MarkerSite, ...] = ()
    """The first few before `site`, where a prefix that other requests share may end."""
    markers: tuple[Marker, ...] = ()
    hides_marker: bool = False
    """It has a marker that is not among `markers`, deep in a block that we do not read."""
    parts: tuple[NamedPart, ...] = ()
    """Of tools and of system text only."""
    tools: tuple[ToolTokens, ...] = ()
    """The definitions in it that a call would name."""
    has_reasoning: bool = False
    """It holds signed or encrypted reasoning, which may be bound to all the text before it."""
    identity: bytes = b""
    """`fingerprint` without the reasoning, which a client may drop from its history."""
    longest_text: int = 0
    """The characters in the longest of `texts`. It is known without parsing them again."""

    @property
    def buffers(self) -> list[Buffer]:
        """Its own texts, and then those of its results."""
        return [*self.texts, *(buffer for result in self.results for buffer in result.buffers)]

    @property
    def characters(self) -> int:
        """Of the text that it holds."""
        arguments = sum(len(call.arguments) for call in self.calls)
        return arguments + sum(len(buffer.text) for buffer in self.buffers)

    def without_text(self) -> "Message":
        return replace(self, digest=b"", texts=FORGOTTEN, calls=FORGOTTEN, results=FORGOTTEN)


class Progress(Protocol):
    """Lets a stage go on from where the conversation's last turn left off.

    All but the last turn of a history is *settled*: the next request will hold the same bytes. A
    stage saves its state at the end of that part, and the state is only handed to a request that
    begins with those bytes. A saved state must never be changed, since several requests may resume
    it. Losing one costs time, never correctness.
    """

    @property
    def settled(self) -> int:
        """How many of the conversation's messages are. The next one begins an answer."""

    @property
    def is_short_of_room(self) -> bool:
        """If so, a smaller state is worth more than one that is quicker to resume."""

    def recall(self, stage: Hashable) -> Any:
        """What was last saved under that key, at this or an earlier turn, or None."""

    def save(self, stage: Hashable, state: object, size: int) -> None:
        """`size` is in bytes."""


class NoProgress:
    """For a conversation that is too short to be worth remembering, or is to be shown in full."""

    settled = 0
    is_short_of_room = False

    def recall(self, stage: Hashable) -> None:
        return None

    def save(self, stage: Hashable, state: object, size: int) -> None:
        pass


@dataclass(frozen=True)
class Conversation:
    model: str
    messages: list[Message]
    offsets: list[int]
    """Where each message starts in the body."""
    request_ends: list[int]
    """The length of every request so far, this one included."""
    result_digests: list[bytes]
    """Of every result, in order."""
    read_again: Callable[[int], Message] = field(compare=False)
    """Parses a message whose text is not remembered."""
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
    continues_thread: bool = False
    """It adds to a thread on the server, which caches nothing new without a marker."""
    runs_code: bool = False
    """A program on the server may be waiting for a result."""
    answers_code: bool = False
    """Its newest results go to a running program, so no marker of ours belongs on them."""
    only_warms_cache: bool = False
    """It asks for no answer."""
    preamble: tuple[tuple[Message, int], ...] = ()
    """What `preamble_tokens` counts, each with its offset."""
    top_marker: Marker | None = None
    parameters: tuple[NamedPart, ...] = ()
    """Those whose change costs the cache."""
    long_ttl: bool = False
    """It asks the provider's automatic cache for the 12-hour TTL."""
    explicit_cache: bool = False
    """It turns off the provider's automatic caching."""
    history_start: int = 0
    """How many messages stand outside the body's array of messages, as system text may."""
    body: bytes = field(default=b"", compare=False, repr=False)
    progress: Progress = field(default_factory=NoProgress, compare=False)

    @property
    def all_visible(self) -> bool:
        """The model reads every message here, so one may refer to another."""
        return not (self.partial or self.server_edits)

    # Every turn makes these passes over all messages, so they run no Python code for each.
    @cached_property
    def sizes(self) -> list[int]:
        """The tokens before each message, the preamble's included, and then in all."""
        tokens = map(attrgetter("tokens"), self.messages)
        return list(accumulate(tokens, initial=self.preamble_tokens))

    @cached_property
    def marked_messages(self) -> list[int]:
        """The indexes of those that carry a marker of the client's."""
        return list(compress(range(len(self.messages)), map(attrgetter("marked"), self.messages)))

    @property
    def refers_to_server(self) -> bool:
        return any(map(attrgetter("refers"), self.messages))

    @cached_property
    def has_reasoning(self) -> bool:
        return any(map(attrgetter("has_reasoning"), self.messages))

    def with_text(self, index: int) -> Message:
        message = self.messages[index]
        return self.read_again(index) if message.texts is FORGOTTEN else message

    def answered(self) -> int:
        """How many of the messages the model has seen before."""
        roles = (message.role for message in reversed(self.messages))
        since = next((count for count, role in enumerate(roles) if role is Role.ASSISTANT), None)
        return 0 if since is None else len(self.messages) - since


def request_ends(roles: Iterable[Role]) -> list[int]:
    """Splits a history into turns: a request ended before each answer, and one may await its own.

    A history that ends in an answer awaits none. That answer is recorded, or it is a prefill, which
    the next request will hold in full.
    """
    ends = []
    answering = True
    length = 0
    for length, role in enumerate(roles, 1):
        if role is Role.ASSISTANT and not answering:
            ends.append(length - 1)
        if role is not Role.OTHER:
            answering = role is Role.ASSISTANT
    return ends if answering else [*ends, length]
