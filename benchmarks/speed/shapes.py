"""Conversations as requests. Both models leave reasoning unbound, so every stage runs."""

from dataclasses import dataclass

import orjson

from benchmarks.speed.samples import Conversation, Message


@dataclass(frozen=True, slots=True)
class Request:
    path: str
    body: bytes


def chat(conversation: Conversation) -> Request:
    body = {"model": "gpt-4o", "messages": conversation}
    return Request("/v1/chat/completions", orjson.dumps(body))


def messages(conversation: Conversation) -> Request:
    merged: Conversation = []
    for message in conversation:
        role = "assistant" if message["role"] == "assistant" else "user"
        if not merged or merged[-1]["role"] != role:
            merged.append({"role": role, "content": []})
        merged[-1]["content"] += _blocks(message)
    body = {"model": "claude-sonnet-4-5", "max_tokens": 4096, "messages": merged}
    return Request("/v1/messages", orjson.dumps(body))


def _blocks(message: Message) -> list[Message]:
    text = message.get("content")
    if message["role"] == "tool":
        return [{"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": text}]
    blocks = [{"type": "text", "text": text}] if text else []
    for call in message.get("tool_calls", ()):
        name, arguments = call["function"]["name"], orjson.loads(call["function"]["arguments"])
        blocks.append({"type": "tool_use", "id": call["id"], "name": name, "input": arguments})
    return blocks


SHAPES = {"Chat": chat, "Messages": messages}
