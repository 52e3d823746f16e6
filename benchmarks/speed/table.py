"""What a measure is given, and what it gives back."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks.speed.samples import Conversation
from benchmarks.speed.servers import Server

HEADING = "| measure | result | target | |\n|---|---|---|---|"


@dataclass(frozen=True, slots=True)
class Bench:
    provider: Server
    relay: Server
    conversations: list[Conversation]
    corpus: Path | None = None


@dataclass(frozen=True, slots=True)
class Row:
    measure: str
    result: str
    target: str = ""
    met: bool | None = None

    def __str__(self) -> str:
        verdict = {True: "met", False: "missed", None: ""}[self.met]
        return f"| {self.measure} | {self.result} | {self.target} | {verdict} |"


def ratio_row(measure: str, ours: float, other: float, most: float, note: str = "") -> Row:
    """`ours` and `other` are in seconds."""
    digits = 2 if other < 0.1 else 0
    times = f"{1000 * ours:,.{digits}f} ms against {1000 * other:,.{digits}f} ms{note}"
    return Row(measure, f"{ours / other:.2f}x ({times})", f"{most}x", ours <= most * other)
