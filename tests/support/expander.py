"""Reads lossless renderings back, using only what a model would see."""

import re

NUMBERED = re.compile(r"( *)(\d+)([\t→]|: |\| ?)(.*)", re.DOTALL)
FOLD = re.compile(r"\[ffec: the (?:line|(\d+) lines) above repeats? (\d+) more times;.*\]")
WHOLE = re.compile(r"\[ffec: \d+ lines? omitted .* (\d+) results? back\. .*\]")
LINES = re.compile(
    r"\[ffec: next (\d+) lines as after the line above in "
    r"(?:this result|.* (\d+) results? back).*\]"
)
RULE = re.compile(r"\[([^\s\w]|_)( ?)×(\d+)\]")


def expand(renderings, numbered=True):
    """`numbered` says that line numbers, where there are any, are the tool's."""
    return [
        RULE.sub(_rule, _unfold(_follow(renderings, index, numbered)))
        for index in range(len(renderings))
    ]


def _follow(renderings, index, numbered):
    body_of = _body if numbered else str
    if whole := WHOLE.fullmatch(renderings[index]):
        return renderings[index - int(whole[1])].split("\n")
    lines = []
    for line in renderings[index].split("\n"):
        pointer = LINES.fullmatch(line)
        if not pointer:
            lines.append(line)
            continue
        source = [body_of(seen) for seen in renderings[index - int(pointer[2] or 0)].split("\n")]
        assert not pointer[2] or source.count(body_of(lines[-1])) == 1, "the anchor is ambiguous"
        start = source.index(body_of(lines[-1])) + 1
        anchor = numbered and NUMBERED.fullmatch(lines[-1])
        for step, body in enumerate(source[start : start + int(pointer[1])], 1):
            assert not body.startswith("[ffec"), "a pointer may name only visible text"
            lines.append(f"{int(anchor[2]) + step}{anchor[3]}{body}" if anchor else body)
    return lines


def _unfold(lines):
    unfolded = []
    for line in lines:
        fold = FOLD.fullmatch(line)
        unfolded += unfolded[-int(fold[1] or 1) :] * int(fold[2]) if fold else [line]
    return "\n".join(unfolded)


def _body(line):
    match = NUMBERED.fullmatch(line)
    return match[4] if match else line


def _rule(match):
    return (match[1] + match[2]) * int(match[3])


def without_padding(text):
    return re.sub(r"(?m)^ {1,5}(?=\d+[\t→])", "", text)


def untable(value):
    """The records that a table stands for."""
    if isinstance(value, list):
        return [untable(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "@columns" not in value:
        return {key: untable(member) for key, member in value.items()}
    rows = []
    for cells in value["@rows"]:
        rows.append({})
        for column, cell in zip(value["@columns"], cells, strict=True):
            *parents, last = column.split(".")
            holder = rows[-1]
            for parent in parents:
                holder = holder.setdefault(parent, {})
            holder[last] = untable(cell)
    return {row.pop("@key"): row for row in rows} if value["@columns"][0] == "@key" else rows
