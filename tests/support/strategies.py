"""Messy generators. Each conversation has something to compress, so no property holds vacuously."""

import json

from hypothesis import strategies as st

from tests.support import samples
from tests.support.dialogue import SYSTEM, agent_run, assistant, read, shell, user

WORDS = [
    "the",
    "a",
    "of",
    "really",
    "quite",
    "service",
    "config",
    "backups",
    "Dana",
    "rather",
    "simply",
    "overall,",
    "(see)",
    "it.",
    "done!",
    "not",
    "unless",
    "8080,",
    "-5",
    "10-20",
    "3.14",
    "twelve",
    "`x",
    "",
    "y`",
    "https://example.test/a?b=c",
    "snake_case",
    "naïve",
    "数据库的备份已经完成，",
    "これはテストです。",
    "👩\u200d👩\u200d👧",
    "été",
    '"quoted"',
    "back\\slash",
]
BLOCKS = [
    "```python\nif  x:\n\n\n    return  the value\n```",
    "  ~~~\n  indented  fence\n  ~~~",
    "```\nnever closed and rather wordy",
    "| name | what it is really for |\n|---|---|\n| a | the first of them |",
    "- one of the items\n  - the nested one of them\n    1. and a deeper one",
    "## A heading of some words",
    "def f(x):\n    return x  # the value",
]

sentences = st.lists(st.sampled_from(WORDS), min_size=8, max_size=40).map(
    lambda words: "Well " + " ".join(words) + "."
)
gaps = st.sampled_from(["\n", "\n\n", "\r\n\r\n", "\n\n\n\n", "  \n", "  "])
pieces = st.tuples(st.one_of(sentences, sentences, st.sampled_from(BLOCKS)), gaps).map("".join)
texts = st.lists(pieces, max_size=5).map(lambda parts: f"{samples.FILLER}\n\n{''.join(parts)}")

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=30) | st.floats(-1e9, 1e9),
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=5), inner, max_size=4)
    ),
    max_leaves=12,
)
documents = st.lists(st.builds(dict, name=json_values, detail=json_values), min_size=4)

LOG_CHUNKS = [
    samples.build_log(25),
    samples.build_log(40)[300:],
    samples.TRACEBACK,
    "\n".join(["Waiting for the database to accept connections"] * 12),
    "\n".join(["Retrying the upload", "The server said no"] * 9),
    "_ " * 40,
    "─" * 90,
    "",
    "完成了第一步 👍",
]
logs = st.lists(st.sampled_from(LOG_CHUNKS), min_size=1, max_size=6).map("\n".join)


@st.composite
def files(draw):
    """Views of one file, as it is edited."""
    lines = draw(st.sampled_from([samples.source(60), "\r\n".join(BLOCKS * 3)])).split("\n")
    for position in draw(st.lists(st.integers(0, len(lines) - 1), max_size=2)):
        lines[position] = draw(st.sampled_from(WORDS)) + " \x1b[0m  ====  "
    start = draw(st.integers(0, 20))
    text = "\n".join(lines[start:])
    return samples.numbered(text, start + 1) if draw(st.booleans()) else text


log_steps = st.builds(shell, st.sampled_from(["make", "make test"]), logs)
read_steps = st.builds(read, st.sampled_from(["a.py", "b.md"]), files())
json_steps = st.tuples(st.just("query"), st.just({}), documents.map(samples.pretty))
long_steps = st.just(shell("make", samples.build_log(600)))
OPENING = ("query", {"all": True}, json.dumps(samples.records(), indent=4))
agent_runs = st.lists(log_steps | read_steps | json_steps | long_steps, max_size=7).map(
    lambda steps: agent_run(OPENING, *steps)
)


@st.composite
def chats(draw):
    pool = draw(st.lists(texts, min_size=2, max_size=6))
    history = [SYSTEM]
    for _ in range(draw(st.integers(4, 9))):
        history += user(draw(st.sampled_from(pool))), assistant(draw(st.sampled_from(pool)))
    return [*history, user(draw(texts))]


conversations = chats() | agent_runs
