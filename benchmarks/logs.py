"""Measures what is left of real command output, and what a large tool result costs to shorten.

    python -m benchmarks.logs --corpus DIR [--level max]
    python -m benchmarks.logs --cost [--level max] [--megabytes 2]

DIR holds `outputs.jsonl.xz` and `ci-logs.jsonl.xz`, whose rows have a `kind`, a `command`, its
`output`, and the facts that it `must_keep`.
"""

import argparse
import json
import lzma
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import count
from pathlib import Path
from typing import Any

from ffec import Api, Level, Mode, Policy, Runtime, optimize
from ffec.results.classify import is_odd
from ffec.results.limits import has_too_many_lines, has_too_many_values
from ffec.tokens import estimate_tokens

SAMPLES = Path(__file__).parent.parent / "tests/ffec/results/logs/samples"
COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
CLOSINGS = {"[\n": "\n]", '{"exit_code"': '"}'}
MOST_GROWTH = 2.0
MOST_MEMORY_PER_BYTE = 10
MOST_SECONDS_PER_BYTE = 0.3e-6


def request(command: str, output: str) -> bytes:
    """Without a command, the call is to an API that lists records."""
    name = "Bash" if command else "list_orders"
    function = {"name": name, "arguments": json.dumps({"command": command})}
    messages = [
        {"role": "assistant", "tool_calls": [{"id": "1", "function": function}]},
        {"role": "tool", "tool_call_id": "1", "content": output},
    ]
    return json.dumps({"model": "any", "messages": messages}, ensure_ascii=False).encode()


def send(body: bytes, level: Level) -> bytes:
    return optimize(body, Api.CHAT, Policy(Mode.LIVE, level), Runtime(scorer=None)).body


def rows(corpus: Path) -> Iterator[dict[str, Any]]:
    for name in ("outputs", "ci-logs"):
        with lzma.open(corpus / f"{name}.jsonl.xz") as file:
            yield from map(json.loads, file)


def squeezed(text: str) -> str:
    return "".join(COLOUR.sub("", text).split())


def report_savings(corpus: Path, level: Level) -> None:
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for row in rows(corpus):
        sent = json.loads(send(request(row["command"], row["output"]), level))
        shown = sent["messages"][-1]["content"]
        words = squeezed(shown)
        totals[row["kind"]].update(
            outputs=1,
            before=estimate_tokens(row["output"]),
            after=estimate_tokens(shown),
            facts=len(row["must_keep"]),
            kept=sum(squeezed(fact) in words for fact in row["must_keep"]),
        )
    print("| kind | outputs | estimated tokens | left | facts kept |\n|---|---|---|---|---|")
    for kind, n in totals.items():
        left = n["after"] / n["before"]
        facts = f"{n['kept']} of {n['facts']}"
        print(f"| {kind} | {n['outputs']} | {n['before']:,} | {left:.0%} | {facts} |")


def shapes() -> dict[str, tuple[str, Callable[[int], str]]]:
    """For each hard input, its command and the nth piece of its output."""
    real = "".join(path.read_text(encoding="utf-8") for path in sorted(SAMPLES.glob("*.txt")))
    lines = real.splitlines()
    fillers = [" ", "_ ", "a > ", "a:1:", " ... ", "(", "= ", "-c ", ".", "a.py::", "1", "-"]

    def near_miss(n: int) -> str:
        """A real line's start, then something that a pattern may try to match in many ways."""
        start = lines[n * 7 % len(lines)][: n % 40]
        return real if n == 0 else (start + fillers[n % len(fillers)] * 600)[:590] + "!\n"

    every_tool = "pytest; jest; mocha; go test -json; cargo test; make; mvn test; pip install a"
    return {
        "every format": (every_tool, lambda n: real),
        "near misses of every pattern": (every_tool, near_miss),
        "passing tests": ("pytest -v", lambda n: f"tests/test_a.py::test_{n} PASSED [ 5%]\n"),
        "small gaps": ("pytest -v", lambda n: f"a.py::t{n} {'PASSED' if n % 6 else 'FAILED'}\n"),
        "distinct errors": ("make", lambda n: f"src/cart{n % 99}.c:{n}:1: error: no name a{n}\n"),
        "one repeated error": ("make", lambda n: f"src/cart.c:{n}:1: error: no such name here\n"),
        "a service's log": ("cat a.log", lambda n: f"10:00:00 INFO sold {n} at till {n % 7}\n"),
        "colours": ("./run", lambda n: f"\x1b[32mok\x1b[0m item {n} of the order\n"),
        "progress frames": ("./run", lambda n: f"copied {n % 100}%" + "\r\n"[n % 100 == 99]),
        "tiny lines": ("make", lambda n: f"{n % 100}\n"),
        "a numbered read": ("cat -n a.py", lambda n: f"{n + 1:6}\t    total = rate({n})\n"),
        "search hits": ("rg -n x", lambda n: f"src/part_{n // 9}.py:{n}:    total = rate({n})\n"),
        "a listing": ("find .", lambda n: f"./src/shop/group_{n // 50}/part_{n}.py\n"),
        "a listing in columns": ("ls", lambda n: f"a{n}.py   b{n}.py   c{n}.py\n"),
        "hits with context": (
            "rg -nC9 x",
            lambda n: f"a.py{'-:'[n % 9 < 1]}{n}{'-:'[n % 9 < 1]}\n",
        ),
        "comparisons": (
            "./run",
            lambda n: f"\x1b[1m{n}\x1b[m" * (n == 0) + f"got {n} want 1" + " \n"[n % 99 < 1],
        ),
        "a read with an emoji": ("cat -n a.py", lambda n: f"{n + 1:6}\t{'x = 1; ' * 7}# 🙂\n"),
        "a wrapped run": ("pytest -v", in_wrapper),
        "JSON lines": ("./export", lambda n: f'{{"id": {n}}}\n'),
        "JSON documents": ("", lambda n: f'{{\n  "id": {n}\n}}\n'),
        "JSON that never closes": ("", lambda n: '{"a": [\n' if n % 50 else "x\n"),
        "JSON of tiny values": ("", in_array(lambda n: '{}, [], "", 1')),
        "JSON of escapes": ("", in_array(lambda n: f'"\\u00e9\\/{n}"')),
        "JSON of outputs": ("", in_array(lambda n: f'{{"output": "{n} {"sold " * 9}"}}')),
        "a table": ("", in_array(lambda n: f'{{"id": {n}, "item": "tea", "price": {{"net": 1}}}}')),
        "a table of texts": ("", in_array(lambda n: f'{{"id": {n}, "note": "{"sold " * 40}"}}')),
        "a deep table": ("", in_array(lambda n: '{"part": ' * 150 + str(n) + "}" * 150)),
    }


def in_wrapper(n: int) -> str:
    return '{"exit_code": 1, "output": "' * (n == 0) + f"{'a/' * 20}a.py::t{n} PASSED\\n"


def in_array(item: Callable[[int], str]) -> Callable[[int], str]:
    """`text_of` closes the array."""
    return lambda n: (",\n" if n else "[\n") + item(n)


def text_of(piece: Callable[[int], str], size: int) -> str:
    pieces, length = [], 0
    for text in map(piece, count()):
        pieces.append(text)
        length += len(text.encode())
        if length >= size:
            break
    closing = (end for start, end in CLOSINGS.items() if pieces[0].startswith(start))
    return "".join([*pieces, *closing])


def seconds_for(body: bytes, level: Level) -> float:
    start = time.process_time()
    send(body, level)
    return time.process_time() - start


def peak_bytes_for(body: bytes, level: Level) -> int:
    """Resident memory, on Linux. `tracemalloc` would count what orjson reserves and never uses."""

    def peak() -> int:
        status = Path("/proc/self/status").read_text()
        return 1024 * int(status.partition("VmHWM:")[2].split()[0])

    send(request("make", "warming up"), level)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = peak()
    send(body, level)
    return peak() - before


def hardest(command: str, piece: Callable[[int], str], size: int) -> str:
    """The largest text up to `size` that is within the limits on lines and values."""
    while True:
        text = text_of(piece, size)
        is_past_json_limit = not command and has_too_many_values(text)
        if not (is_odd(text) or has_too_many_lines([text]) or is_past_json_limit):
            return text
        size = size * 9 // 10


def report_cost(megabytes: float, level: Level) -> None:
    """The limits give a smaller text the share of one megabyte, so it is charged as one."""
    print("| input | MB | CPU seconds per MB | peak MB per MB | time per byte, against a tenth |")
    print("|---|---|---|---|---|")
    missed = []
    for name, (command, piece) in shapes().items():
        text = hardest(command, piece, int(megabytes * 1e6))
        size = len(text.encode())
        small, large = request(command, text_of(piece, size // 10)), request(command, text)
        seconds = seconds_for(large, level)
        growth = seconds / seconds_for(small, level) / 10
        charged = max(size, 1e6)
        # A fresh process has no freed memory to reuse.
        with ProcessPoolExecutor(max_tasks_per_child=1) as process:
            memory = process.submit(peak_bytes_for, large, level).result() / charged
        figures = f"{size / 1e6:.2f} | {seconds / charged * 1e6:.2f} | {memory:.1f} | {growth:.2f}"
        print(f"| {name} | {figures} |", flush=True)
        is_costly = memory > MOST_MEMORY_PER_BYTE or seconds / charged > MOST_SECONDS_PER_BYTE
        if growth > MOST_GROWTH or (level is Level.STANDARD and is_costly):
            missed.append(name)
    if missed:
        raise SystemExit(f"Too costly, or time outgrows size: {', '.join(missed)}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    task = parser.add_mutually_exclusive_group(required=True)
    task.add_argument("--corpus", type=Path, metavar="DIR")
    task.add_argument("--cost", action="store_true")
    parser.add_argument("--level", type=Level, default=Level.STANDARD)
    parser.add_argument("--megabytes", type=float, default=2)
    arguments = parser.parse_args()
    if arguments.cost:
        report_cost(arguments.megabytes, arguments.level)
    else:
        report_savings(arguments.corpus, arguments.level)


if __name__ == "__main__":
    main()
