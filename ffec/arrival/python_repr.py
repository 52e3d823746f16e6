"""Text inside the printed form of an MCP result, which is what `str(result)` hands a model."""

import ast
import re
from collections.abc import Callable

_OPENING = "TextContent(type='text', text="
_ESCAPE = r"\\[\\'nrt]|\\x[0-9a-f]{2}|\\u[0-9a-f]{4}|\\U00[01][0-9a-f]{5}"
_LITERAL = re.compile(
    re.escape(_OPENING) + rf"""(['"])((?:[^'"\\\n]++|(?!\1)['"]|{_ESCAPE})*+)(\1?)"""
)


def is_printed_result(text: str) -> bool:
    return _OPENING in text[:200] and "\n" not in text.rstrip()


def map_texts(text: str, nested: Callable[[str], str]) -> str:
    def literal(match: re.Match[str]) -> str:
        quote, body, closing = match.groups()
        try:
            value = ast.literal_eval(quote + body + quote)
            value.encode()
        except (SyntaxError, ValueError):
            return match[0]
        shortened = nested(value)
        written = repr(shortened)
        # A truncated literal stays open.
        return match[0] if shortened == value else _OPENING + written[: None if closing else -1]

    return _LITERAL.sub(literal, text)
