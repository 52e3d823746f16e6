import pytest

from ffec.tokens import estimate_tokens
from tests.support import samples


# The counts are o200k_base's.
@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        (samples.FILLER, 48),
        (samples.source(), 3_200),
        (samples.build_log(), 24_999),
        (samples.pretty(samples.records()), 1_832),
    ],
    ids=["prose", "source", "log", "json"],
)
def test_the_estimate_is_within_fifteen_percent(text, tokens):
    assert estimate_tokens(text) == pytest.approx(tokens, rel=0.15)


def test_any_text_has_an_estimate():
    assert estimate_tokens("") == 0
    assert 0 < estimate_tokens("\ud83c") < estimate_tokens("数据库的备份已经完成 👍\0")
