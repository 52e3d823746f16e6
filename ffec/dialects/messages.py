"""Anthropic's Messages."""

from ffec.conversation import Buffer, MarkerSite, Role
from ffec.dialects.draft import ROLES, Draft
from ffec.dialects.spans import Node

_MARKABLE = frozenset({"image", "document", "search_result", "tool_use", "tool_result"})
_RUNS = frozenset({"tool_use", "tool_result"})
"""A run of such blocks is one position in the cache's lookback."""


def read_system(node: Node, draft: Draft) -> None:
    draft.role = Role.SYSTEM
    _read_content(node, draft)


def read_message(node: Node, draft: Draft) -> None:
    message = node.members(("content",))
    draft.role = ROLES.get(message.word("role"), Role.OTHER)
    _read_content(message["content"], draft)
    if draft.role is Role.OTHER:
        draft.site, draft.results = None, []


def _read_content(content: Node, draft: Draft) -> None:
    if content.is_string:
        draft.texts += draft.string(content)
        if _says_something(draft.texts):
            draft.site = _site(content, draft)
        return
    draft.positions = 0
    previous = None
    for node in content.items():
        block = node.members()
        kind = block.word("type")
        texts = []
        if kind == "tool_use":
            draft.call(block.word("id"), block.word("name"), block["input"])
        elif kind == "tool_result":
            draft.result(block.word("tool_use_id"), block["content"])
        else:
            texts = draft.part(block)
        draft.texts += texts
        draft.compacts |= kind == "compaction"
        draft.positions += kind != previous or kind not in _RUNS
        previous = kind
        # A null `cache_control` is no marker, but ours beside it would repeat the key.
        if (kind in _MARKABLE or _says_something(texts)) and "cache_control" not in block:
            draft.site = _site(node, draft)


def _says_something(texts: list[Buffer]) -> bool:
    return any(not buffer.text.isspace() for buffer in texts)


def _site(node: Node, draft: Draft) -> MarkerSite:
    return MarkerSite(node.start - draft.origin, node.end - draft.origin, node.is_string)
