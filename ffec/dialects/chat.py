"""OpenAI's Chat Completions, and the many APIs that copy it."""

from ffec.conversation import Role
from ffec.dialects.draft import ROLES, Draft
from ffec.dialects.spans import Node


def read_message(node: Node, draft: Draft) -> None:
    message = node.members(("content", "tool_calls"))
    role = message.word("role")
    draft.role = ROLES.get(role, Role.OTHER)
    if role in ("tool", "function"):
        draft.role = Role.TOOL
        draft.result(message.word("tool_call_id") or message.word("name"), message["content"])
        return
    texts = draft.content(message["content"])
    if not message["annotations"]:
        draft.texts += texts
    for item in message["tool_calls"].items():
        call = item.members()
        tool = (call["function"] or call["custom"]).members()
        draft.call(call.word("id"), tool.word("name"), tool["arguments"] or tool["input"])
    if legacy := message["function_call"].members():
        draft.call(legacy.word("name"), legacy.word("name"), legacy["arguments"])
