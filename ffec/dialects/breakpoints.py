"""Anthropic cache markers, for a client that places none. The model never reads them."""

from collections.abc import Iterator

from ffec.conversation import Conversation, Role
from ffec.dialects.spans import Splice
from ffec.policy import Breakpoints

_MARKER = b',"cache_control":{"type":"ephemeral"}'


def place(
    conversation: Conversation, placement: Breakpoints, length: int, frontier: int
) -> list[int]:
    """Which messages we mark in the request that held the first `length` of them."""
    if conversation.marked or placement is Breakpoints.OFF or not length:
        return []
    messages = conversation.messages
    answered = any(messages[index].role is Role.ASSISTANT for index in range(length))
    ends = [frontier]
    if placement is Breakpoints.AUTO and (conversation.has_tools or answered):
        ends += [int(messages[0].role is Role.SYSTEM), length]
    marked = {next((i for i in reversed(range(end)) if messages[i].site), None) for end in ends}
    return sorted(index for index in marked if index is not None)


def splices(conversation: Conversation, marked: list[int]) -> Iterator[Splice]:
    for index in marked:
        site, offset = conversation.messages[index].site, conversation.offsets[index]
        assert site
        start, end = offset + site.start, offset + site.end
        if site.bare:
            yield start, start, b'[{"type":"text","text":'
            yield end, end, _MARKER + b"}]"
        else:
            yield end - 1, end - 1, _MARKER
