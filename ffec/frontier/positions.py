"""Where the frontier stands, and which messages behind it are protected."""

from ffec.conversation import Conversation, Role
from ffec.policy import Frontier, Level, Policy


def frontier(length: int, policy: Frontier) -> int:
    """Messages before this index are old enough. It moves forward only, a batch at a time."""
    old = max(length - policy.keep_recent, 0)
    return old - old % max(policy.batch, 1)


def protection(conversation: Conversation, index: int, policy: Policy) -> str | None:
    """Why a message's own words may not be edited, if they may not."""
    messages = conversation.messages
    message = messages[index]
    if message.role in (Role.SYSTEM, Role.OTHER):
        return "system text and unknown roles are never edited"
    if index == len(messages) - 1:
        return "the newest message is never edited"
    if message.marked and policy.level is Level.CLASSIC:
        return "it carries the client's cache marker"
    return None


def sets_a_task(conversation: Conversation, index: int) -> bool:
    """Whether it is a request that an agent went to work on.

    That stays the latest thing a person said while the frontier passes it, and the agent needs
    all of it.
    """
    messages = conversation.messages
    if messages[index].role is not Role.USER:
        return False
    following = (messages[later] for later in range(index + 1, min(index + 4, len(messages))))
    return next((bool(m.calls) for m in following if m.role is Role.ASSISTANT), False)
