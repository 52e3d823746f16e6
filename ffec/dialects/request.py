"""Reads a body in any dialect. A message that was seen before comes from the memo."""

import hashlib
import re
from collections.abc import Callable

from ffec.conversation import Api, Conversation, Message, Role
from ffec.dialects import chat, messages, responses
from ffec.dialects.draft import MARKER, Draft, raw_tokens
from ffec.dialects.spans import Members, Node, Unreadable, parse
from ffec.memo import Memo

_Reader = Callable[[Node, Draft], None]

_READERS: dict[Api, tuple[str, _Reader]] = {
    Api.CHAT: ("messages", chat.read_message),
    Api.MESSAGES: ("messages", messages.read_message),
    Api.RESPONSES: ("input", responses.read_item),
}
_PREAMBLE = ("tools", "functions", "instructions")
_SERVER_HISTORY = ("previous_response_id", "conversation", "thread")
_DEFERRED = re.compile(rb'"defer_loading"\s*+:\s*+true')
_LONGEST_MODEL = 256


def model_of(body: bytes) -> str:
    try:
        return parse(body, ("messages", "input"), until="model").word("model")[:_LONGEST_MODEL]
    except Unreadable:
        return ""


def read(body: bytes, api: Api, memo: Memo, scope: bytes = b"") -> Conversation:
    """`scope` is mixed into every digest, so that one client's memos never serve another."""
    key, reader = _READERS[api]
    request = parse(body, (key,))
    history = request[key]
    if api is not Api.RESPONSES and not history.items():
        raise Unreadable("the body has no messages")
    source = memoryview(body)

    def message(node: Node, reader: _Reader) -> Message:
        running = hashlib.sha256(b"%b %b %b " % (scope, api.encode(), reader.__name__.encode()))
        running.update(source[node.start : node.end])
        digest = running.digest()
        found: Message | None = memo.get(digest)
        if found is None:
            draft = Draft(node.start)
            reader(node, draft)
            found = draft.finish(digest, body[node.start : node.end])
            memo.put(digest, found, 2 * (node.end - node.start))
        return found

    nodes = [(node, reader) for node in history.items()]
    if api is Api.MESSAGES and request["system"]:
        nodes.insert(0, (request["system"], messages.read_system))
    elif history.is_string:
        nodes = [(history, _read_prompt)]
    items, offsets = [message(*pair) for pair in nodes], [node.start for node, _ in nodes]
    if api is Api.RESPONSES:
        items, offsets = responses.join_answers(items, offsets)
    preamble = [message(request[name], _read_preamble) for name in _PREAMBLE if request[name]]
    return Conversation(
        model=request.word("model")[:_LONGEST_MODEL],
        messages=items,
        offsets=offsets,
        preamble_tokens=sum(part.tokens for part in preamble),
        has_tools=bool(request["tools"]),
        marked=any(item.marked for item in items)
        or bool(MARKER.search(body, 0, history.start) or MARKER.search(body, history.end)),
        marks_newest=bool(request["cache_control"]),
        partial=any(request[name] for name in _SERVER_HISTORY),
        server_edits=_server_edits(request),
    )


def _read_preamble(node: Node, draft: Draft) -> None:
    # Adding a deferred tool changes nothing that the model has read, so it must change no count.
    tools = node.items() or [node]
    draft.tokens += sum(raw_tokens(tool) for tool in tools if not _DEFERRED.search(tool.raw))


def _read_prompt(node: Node, draft: Draft) -> None:
    draft.role = Role.USER
    draft.string(node)


def _server_edits(request: Members) -> bool:
    management = request["context_management"]
    edits = management.items() or management.members()["edits"].items()
    return (
        any(not edit.members().word("type").startswith("clear_thinking") for edit in edits)
        or request.word("truncation") == "auto"
        or any(transform.text() == "middle-out" for transform in request["transforms"].items())
    )
