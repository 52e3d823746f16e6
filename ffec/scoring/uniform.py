"""The baseline: with equal scores, selection keeps the forced words and then the earliest."""

from collections.abc import Sequence

from ffec.scoring.protocol import SCALE


class UniformScorer:
    digest = "uniform"
    inline_chars = 20_000

    def score(self, words: Sequence[str]) -> Sequence[int]:
        return [SCALE // 2] * len(words)
