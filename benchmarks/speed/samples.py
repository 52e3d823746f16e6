"""Coding agents' conversations in OpenAI's Chat form, from a corpus or made up."""

import json
import lzma
import random
import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

Message = dict[str, Any]
Conversation = list[Message]

_LONG_WORD = re.compile(r"[A-Za-z]{7,}")
_WORDS = re.findall(
    r"\w+",
    "the a of to and in that it is for with when then so we should probably because before "
    "request handler session config parser timeout buffer record schema client module cache "
    "returns checks updates builds reads existing missing current broken previous function",
)


def load(corpus: Path) -> list[Conversation]:
    lines = lzma.decompress((corpus / "coding.jsonl.xz").read_bytes()).split(b"\n")
    return [json.loads(line)["messages"] for line in lines if line]


def generate(lengths: tuple[int, ...] = (80, 60, *range(10, 38, 2))) -> list[Conversation]:
    rng = random.Random(0)
    return [_conversation(rng, turns) for turns in lengths]


def turns(conversation: Conversation) -> list[Conversation]:
    """Each request that a client sent on the way."""
    ends = [i for i, message in enumerate(conversation) if message["role"] == "assistant" and i]
    return [conversation[:end] for end in ends]


def endless(conversations: list[Conversation]) -> Iterator[Message]:
    """One conversation after another, worded differently each time round."""
    for lap in count():
        for number, conversation in enumerate(conversations):
            for message in conversation:
                if message["role"] != "system":
                    yield _reworded(message, lap, f"{lap}_{number}")


def with_call_ids(conversation: Conversation, tag: str) -> Conversation:
    """The same text, as results that no pin knows."""
    return [_reworded(message, 0, tag) for message in conversation]


def with_a_log(conversation: Conversation, size: int) -> Conversation:
    """Its first call is a test run that prints `size` bytes."""
    line = "tests/test_shop.py::test_case_{:06} PASSED\n"
    log = "".join(map(line.format, range(size // len(line.format(0)))))
    call = {"id": "log", "function": {"name": "Bash", "arguments": '{"command": "pytest -v"}'}}
    asked = {"role": "assistant", "content": None, "tool_calls": [call]}
    first = next(i for i, message in enumerate(conversation) if message["role"] == "assistant")
    result = {"role": "tool", "tool_call_id": "log", "content": log}
    return [*conversation[:first], asked, result, *conversation[first:]]


def of_size(conversations: list[Conversation], size: int) -> list[Conversation]:
    """The first request of at least `size` bytes in an endless conversation, and two more."""
    messages: Conversation = []
    requests = []
    for message in endless(conversations):
        if size <= 0 and message["role"] == "assistant":
            requests.append(messages.copy())
            if len(requests) == 3:
                break
        messages.append(message)
        size -= len(json.dumps(message, ensure_ascii=False, separators=(",", ":")).encode())
    return requests


def lengthened(conversation: Conversation, times: int) -> Conversation:
    """As many messages, each with `times` the text."""

    def longer(text: str) -> str:
        return "\n".join(_vary(text, 100 * copy) for copy in range(times))

    def call(old: Message) -> Message:
        arguments = json.loads(old["function"]["arguments"])
        grown = {k: longer(v) if isinstance(v, str) else v for k, v in arguments.items()}
        text = json.dumps(grown, ensure_ascii=False)
        return {**old, "function": {**old["function"], "arguments": text}}

    return [
        {
            **message,
            "content": message["content"] and longer(message["content"]),
            **(
                {"tool_calls": [*map(call, message["tool_calls"])]}
                if "tool_calls" in message
                else {}
            ),
        }
        for message in conversation
    ]


def _vary(text: str, lap: int) -> str:
    """A plain copy would count as asking again, which is less work than new text."""
    suffix = "".join(chr(ord("a") + int(digit)) for digit in str(lap))
    return _LONG_WORD.sub(lambda word: word[0][: -len(suffix)] + suffix, text) if lap else text


def _reworded(message: Message, lap: int, tag: str) -> Message:
    copy = {**message, "content": message.get("content") and _vary(message["content"], lap)}
    if "tool_call_id" in message:
        copy["tool_call_id"] += tag
    if "tool_calls" in message:
        copy["tool_calls"] = [{**call, "id": call["id"] + tag} for call in message["tool_calls"]]
    return copy


def _conversation(rng: random.Random, length: int) -> Conversation:
    messages: Conversation = [{"role": "user", "content": _prose(rng, 8)}]
    for turn in range(length):
        name, arguments, result = _tool_use(rng)
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"id": f"call_{turn}", "type": "function", "function": function}
        messages += [
            {"role": "assistant", "content": _prose(rng, rng.randint(1, 5)), "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": result},
        ]
    return messages


def _prose(rng: random.Random, sentences: int) -> str:
    words = (rng.choices(_WORDS, k=rng.randint(6, 18)) for _ in range(sentences))
    return " ".join(" ".join(sentence).capitalize() + "." for sentence in words)


def _tool_use(rng: random.Random) -> tuple[str, dict[str, str], str]:
    def name() -> str:
        return "_".join(rng.choices(_WORDS[17:], k=2))

    lines = range(1, int(rng.lognormvariate(3.2, 1.0)) + 3)
    kind = rng.random()
    if kind < 0.45:
        source = (f"{line:6}\t    {name()} = {name()}({name()}, {line})" for line in lines)
        return "Read", {"file_path": f"src/{name()}.py"}, "\n".join(source)
    if kind < 0.85:
        log = (f"tests/test_{name()}.py::test_{name()} \x1b[32mPASSED\x1b[0m" for _ in lines)
        return "Bash", {"command": f"pytest -v -k {name()}"}, "\n".join(log)
    rows = [{"id": line, "name": name(), "open": rng.random() < 0.5} for line in lines]
    return "search_issues", {"query": name()}, json.dumps(rows, indent=2)
