"""Google's generateContent, on the Gemini API and on Vertex. Its cache needs no markers.

Calls need not have ids. `pair` matches results to them as the model does: by name, and among the
calls of one name by position.
"""

import re
from collections import defaultdict

from msgspec.structs import replace

from ffec.conversation import Api, Call, Message, Result, Role
from ffec.dialects.builder import MessageBuilder, wrapped_texts
from ffec.dialects.dialect import (
    Dialect,
    EndpointUse,
    InnerRequest,
    Json,
    UsageFormat,
    count,
    mapping,
    mappings,
)
from ffec.dialects.spans import Members, Node, parse
from ffec.memo import digest
from ffec.usage import Usage

_ROLES = {"model": Role.ASSISTANT, "user": Role.USER, "": Role.USER}
_ROLES |= {"function": Role.TOOL, "tool": Role.TOOL}
_MODEL = r"(?:publishers/google/)?(?:models|tunedModels|endpoints)/(?P<model>[^/:]+)"
_STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    500: "INTERNAL",
    502: "UNAVAILABLE",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}
_TIERS = {"ON_DEMAND_PRIORITY": "priority", "ON_DEMAND_FLEX": "flex"}
_TIERS |= {"priority": "priority", "flex": "flex"}


def read_system(node: Node, builder: MessageBuilder) -> None:
    read_content(node, builder)
    builder.role = Role.SYSTEM


def read_content(node: Node, builder: MessageBuilder) -> None:
    content = node.members(("parts",))
    builder.role = _ROLES.get(content.word("role").lower(), Role.OTHER)
    for item in content["parts"].items():
        _read_part(item.members(), builder)
    if builder.role is Role.OTHER:
        builder.results = []


def _read_part(part: Members, builder: MessageBuilder) -> None:
    # The API takes each field's name in both of protobuf's spellings.
    is_reasoning = part["thought"] or part["thoughtSignature"] or part["thought_signature"]
    builder.has_reasoning |= bool(is_reasoning)
    if call := (part["functionCall"] or part["function_call"]).members():
        builder.call(call.word("id"), call.word("name"), call["args"])
    elif result := (part["functionResponse"] or part["function_response"]).members():
        texts = wrapped_texts(result["response"], builder)
        builder.add_result(result.word("id"), texts, tool=result.word("name"))
        for attachment in result["parts"].items():
            builder.opaque(attachment.members())
    elif part["text"] and not is_reasoning:
        builder.texts += builder.string(part["text"])
    else:
        builder.opaque(part)


def pair(contents: list[Message], offsets: list[int]) -> tuple[list[Message], list[int]]:
    """Gives each call and its result one id. These ids are ours, and are never sent."""
    paired: list[Message] = []
    turn: list[Message] = []
    for content in contents:
        if content.role is Role.ASSISTANT and turn and turn[-1].role is not Role.ASSISTANT:
            paired += _paired_turn(turn)
            turn = []
        turn.append(content)
    return paired + _paired_turn(turn), offsets


def _paired_turn(turn: list[Message]) -> list[Message]:
    """One answer of the model, and all that came before its next."""
    calls = [call for content in turn for call in content.calls]
    results = [result for content in turn for result in content.results]
    if not (calls or results) or _are_paired_by_id(calls, results):
        return turn
    # The answer's digest is in the id, so that a result never finds another answer's call.
    answer = (content.digest for content in turn if content.role is Role.ASSISTANT)
    start = digest(*answer)[:8].hex()
    call_ids, result_ids = (iter(f"{start}:{i}" for i in ids) for ids in _ids(calls, results))
    return [
        replace(
            content,
            calls=tuple(replace(call, id=next(call_ids)) for call in content.calls),
            results=tuple(replace(result, call_id=next(result_ids)) for result in content.results),
        )
        for content in turn
    ]


def _are_paired_by_id(calls: list[Call], results: list[Result]) -> bool:
    names = {call.id: call.name for call in calls if call.id}
    return len(names) == len(calls) and all(names.get(r.call_id) == r.tool for r in results)


def _ids(calls: list[Call], results: list[Result]) -> tuple[list[str], list[str]]:
    """Calls that cannot be told apart share an id, which keeps their results untouched."""
    called: dict[str, list[str]] = defaultdict(list)
    answered: dict[str, list[str]] = defaultdict(list)
    for call in calls:
        called[call.name].append(call.id)
    for result in results:
        answered[result.tool].append(result.call_id)
    places = {name: _places(called[name], answered[name]) for name in {*called, *answered}}
    of_calls = {name: iter(pair[0]) for name, pair in places.items()}
    of_results = {name: iter(pair[1]) for name, pair in places.items()}
    return (
        [f"{next(of_calls[call.name])}:{call.name}" for call in calls],
        [f"{next(of_results[result.tool])}:{result.tool}" for result in results],
    )


def _places(called: list[str], answered: list[str]) -> tuple[list[int], list[int]]:
    """Numbers the calls of one name and their results alike, given the ids that they came with."""
    in_order = list(range(len(called)))
    place_of = {call_id: place for place, call_id in enumerate(called) if call_id}
    if len(place_of) == len(called) and all(call_id in place_of for call_id in answered):
        return in_order, [place_of[call_id] for call_id in answered]
    ids_agree = all(
        theirs == ours or theirs not in place_of
        for ours, theirs in zip(called, answered, strict=False)
    )
    if len(called) == len(answered) and ids_agree:
        return in_order, in_order
    return [0] * len(called), [0] * len(answered)


def unwrap(body: bytes, purpose: EndpointUse) -> InnerRequest:
    """A count of tokens may hold a whole request in place of its contents."""
    if purpose is EndpointUse.COUNT_TOKENS:
        outer = parse(body)
        if request := outer["generateContentRequest"] or outer["generate_content_request"]:
            return InnerRequest.at(body, request)
    return InnerRequest(body)


def _usage_fields(event: Json) -> Json:
    fields = mapping(event.get("usageMetadata"))
    for candidate in mappings(event.get("candidates")):
        queries = mapping(candidate.get("groundingMetadata")).get("webSearchQueries")
        if isinstance(queries, list) and queries:
            # Before Gemini 3, a prompt is billed once, however many searches it makes.
            once = str(event.get("modelVersion")).startswith("gemini-2")
            return fields | {"searches": 1 if once else len(queries)}
    return fields


def _usage(fields: Json) -> Usage:
    """The prompt's count includes the cached tokens. Thoughts are billed as output, on top."""
    read = count(fields, "cachedContentTokenCount")
    plain = max(count(fields, "promptTokenCount") - read, 0)
    plain += count(fields, "toolUsePromptTokenCount")
    output = count(fields, "candidatesTokenCount") + count(fields, "thoughtsTokenCount")
    tier = _TIERS.get(str(fields.get("serviceTier") or fields.get("trafficType")), "")
    return Usage(plain, read, output=output, tier=tier, web_searches=count(fields, "searches"))


def error(status: int, message: str) -> Json:
    name = _STATUSES.get(status, "INVALID_ARGUMENT")
    return {"error": {"code": status, "message": message, "status": name}}


DIALECT = Dialect(
    api=Api.GEMINI,
    provider="gemini",
    endpoints={
        f"{_MODEL}:(?:generateContent|streamGenerateContent)": EndpointUse.ANSWER,
        f"{_MODEL}:countTokens": EndpointUse.COUNT_TOKENS,
    },
    history_key="contents",
    read_message=read_content,
    usage=UsageFormat(re.compile(rb'"usageMetadata"'), _usage_fields, _usage),
    error=error,
    preamble_keys=("tools", "system_instruction"),
    system=("systemInstruction", read_system),
    server_history_keys=("cachedContent", "cached_content"),
    join_answers=pair,
    unwrap=unwrap,
)
