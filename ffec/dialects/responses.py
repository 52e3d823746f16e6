"""OpenAI's Responses. Each item is read as a message; `join_answers` makes turns of them."""

from msgspec.structs import replace

from ffec.conversation import Api, Call, Message, Role
from ffec.dialects.builder import ROLES, MessageBuilder, fingerprint_of
from ffec.dialects.dialect import OPENAI_OR_ANTHROPIC_USAGE, Dialect, EndpointUse, openai_error
from ffec.dialects.spans import Node
from ffec.memo import digest


def read_item(node: Node, builder: MessageBuilder) -> None:
    item = node.members(("content", "output"))
    kind = item.word("type") or ("message" if item["role"] else "item_reference")
    if kind == "message":
        builder.role = ROLES.get(item.word("role"), Role.OTHER)
        builder.texts += builder.content(item["content"])
    elif kind in ("function_call", "custom_tool_call"):
        builder.role = Role.ASSISTANT
        arguments = item["arguments"] or item["input"]
        builder.call(item.word("call_id"), item.word("name"), arguments, item["caller"])
    elif kind in ("function_call_output", "custom_tool_call_output"):
        builder.role = Role.TOOL
        builder.result(item.word("call_id"), item["output"], item["caller"])
    else:
        builder.refers = kind == "item_reference"
        if kind == "reasoning" or builder.refers:
            builder.role = Role.ASSISTANT
        elif kind.endswith("_call"):
            builder.role = Role.ASSISTANT
            builder.calls.append(Call(item.word("call_id"), kind, ""))
        elif kind.endswith("_output"):
            builder.role = Role.TOOL
        builder.compacts = kind.startswith("compaction")
        builder.opaque(item)


def join_answers(items: list[Message], offsets: list[int]) -> tuple[list[Message], list[int]]:
    """One message for each answer's reasoning, text and calls, as in the other dialects."""
    starts = [
        index
        for index, item in enumerate(items)
        if not (index and item.role is items[index - 1].role is Role.ASSISTANT)
    ]
    joined = [
        _join(items[start:end], offsets[start:end])
        for start, end in zip(starts, [*starts[1:], len(items)], strict=False)
    ]
    return joined, [offsets[start] for start in starts]


def _join(items: list[Message], offsets: list[int]) -> Message:
    if len(items) == 1:
        return items[0]
    texts = (
        replace(text, start=text.start + offset - offsets[0], end=text.end + offset - offsets[0])
        for item, offset in zip(items, offsets, strict=True)
        for text in item.texts
    )
    said = [item.identity for item in items if not item.has_reasoning]
    return Message(
        Role.ASSISTANT,
        digest(*(item.digest for item in items)),
        sum(item.tokens for item in items),
        tuple(texts),
        tuple(call for item in items for call in item.calls),
        marked=any(item.marked for item in items),
        refers=any(item.refers for item in items),
        fingerprint=fingerprint_of(*(item.fingerprint for item in items)),
        has_reasoning=any(item.has_reasoning for item in items),
        identity=said[0] if len(said) == 1 else fingerprint_of(*said),
        longest_text=max(item.longest_text for item in items),
    )


DIALECT = Dialect(
    api=Api.RESPONSES,
    provider="openai",
    endpoints={
        "responses": EndpointUse.ANSWER,
        "responses/compact": EndpointUse.ANSWER,
        "responses/input_tokens": EndpointUse.COUNT_TOKENS,
    },
    history_key="input",
    read_message=read_item,
    usage=OPENAI_OR_ANTHROPIC_USAGE,
    error=openai_error,
    needs_history=False,
    join_answers=join_answers,
)
