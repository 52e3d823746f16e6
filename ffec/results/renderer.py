"""Shortens one tool result: unwrap, classify, transform, wrap.

The outcome is a pure function of the result's text, its call, the level and the cap.
"""

from typing import NamedTuple

from ffec.changes import Omission, Rewrite
from ffec.conversation import Buffer, Call, Result
from ffec.policy import Level
from ffec.results.calls import Purpose, ToolUse, purpose_of
from ffec.results.classify import Classified, TextKind, is_odd
from ffec.results.json_text import DocumentTooDeep
from ffec.results.limits import MOST_BYTES, has_too_many_lines
from ffec.results.transforms import LEAVE_GAPS, Steps, Transforms
from ffec.results.wrappers import Opened, envelope_of, without_echo

_LEFT_ALONE = {
    TextKind.READ: "a file's characters stay",
    TextKind.DIFF: "a diff is never cut",
    TextKind.DOCUMENT: "a document is never cut",
    TextKind.OTHER: "only what is recognised is changed",
}
_CANNOT_BE_ASKED_AGAIN = ToolUse.UNSEEN, ToolUse.POLL
"""We could not recognise the repeated call, or it would return only what is new."""


class RenderedText(NamedTuple):
    rewrite: Rewrite | None = None
    reason: str = ""
    """Why there is no rewrite."""
    kind: str = ""
    """What the text was taken for, and why, in words for `ffec explain`."""
    failed: bool = False


def render_result(
    result: Result, call: Call | None, level: Level, cap: int, whole: bool
) -> tuple[RenderedText, ...]:
    """One for each of the result's texts. With `whole`, only layout may go, at any level."""
    texts = [buffer.text for buffer in result.buffers]
    if sum(len(text.encode(errors="replace")) for text in texts) > MOST_BYTES:
        return (RenderedText(reason="it is over 4 MB"),) * len(result.buffers)
    if has_too_many_lines(texts):
        return (RenderedText(reason="it has over 20,000 short lines"),) * len(result.buffers)
    purpose = purpose_of(call)
    whole = whole or purpose.use in _CANNOT_BE_ASKED_AGAIN
    return tuple(_guarded(buffer, purpose, level, cap, whole) for buffer in result.buffers)


def _guarded(buffer: Buffer, purpose: Purpose, level: Level, cap: int, whole: bool) -> RenderedText:
    try:
        if is_odd(buffer.text):
            return RenderedText(reason="it is binary, or has a line of over a million characters")
        return _render(buffer, purpose, level, cap, whole)
    except DocumentTooDeep:
        return RenderedText(reason="its JSON is nested too deep")
    except Exception:  # noqa: BLE001
        # Earlier results must still go out as pinned, so one text must not fail the request.
        return RenderedText(reason="a transform failed on it", failed=True)


def _render(buffer: Buffer, purpose: Purpose, level: Level, cap: int, whole: bool) -> RenderedText:
    transforms = Transforms(buffer)
    steps = Steps(Level.LOSSLESS if whole else level, cap, purpose, transforms)
    text, classified = _shortened(buffer.text, steps)
    rewrite = transforms.finish(text)
    return RenderedText(
        rewrite._replace(omits=_omission(rewrite.rules)) if rewrite else None,
        _why_left_alone(classified.kind, whole),
        str(classified),
    )


def _shortened(text: str, steps: Steps) -> tuple[str, Classified]:
    """The parts of a text take several times its memory, which is free again on return."""
    original = envelope_of(text)
    envelope = without_echo(original, steps.purpose.command)
    if envelope != original:
        steps.transforms.applied.append("echo")
    tables = steps.level is not Level.LOSSLESS
    opened = Opened(envelope.body, steps.purpose, steps.transforms, tables)
    body = opened.wrap([steps.shorten(part) for part in opened.parts])
    return envelope.header + body + envelope.reminder, opened.classified


def _omission(rules: tuple[str, ...]) -> Omission:
    if not LEAVE_GAPS.isdisjoint(rules):
        return Omission.LINES
    return Omission.LINE_NUMBERS if "numbers" in rules else Omission.NOTHING


def _why_left_alone(kind: TextKind, whole: bool) -> str:
    if whole and kind not in _LEFT_ALONE:
        return "it was asked for again, or could not be"
    return _LEFT_ALONE.get(kind, "no transform saves tokens here")
