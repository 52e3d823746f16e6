"""A text that was sent before becomes a marker. The first stays, so no verdict looks ahead."""

from ffec.conversation import Role

_QUOTED_CHARS = 40


def marker(first: str, role: Role) -> str:
    """`first` is the earlier text as the model sees it."""
    opening = " ".join(first[: 4 * _QUOTED_CHARS].split())
    if len(opening) > _QUOTED_CHARS:
        opening = opening[:_QUOTED_CHARS].rsplit(" ", 1)[0]
    return f'[ffec: omitted from this view; same text as the earlier {role} message "{opening}…"]'
