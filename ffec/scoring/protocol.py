"""What the frontier stage asks of a scorer."""

from collections.abc import Sequence
from typing import Protocol

SCALE = 10_000
"""Scores and ratios are integers out of this, so that no comparison depends on a float."""


class Scorer(Protocol):
    """Scores depend on the words and `digest` alone. Several threads may call at once."""

    @property
    def digest(self) -> str:
        """Identifies the weights and the method. It is part of the policy version."""

    @property
    def inline_chars(self) -> int:
        """The longest text that is scored in a small part of the deadline.

        A longer one goes to the background queue, so that a request can stop waiting for it.
        """

    def score(self, words: Sequence[str]) -> Sequence[int]:
        """One keep probability a word, from 0 to `SCALE`."""
