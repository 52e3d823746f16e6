from hypothesis import given
from hypothesis import strategies as st

from app.explanation.diff import Piece, by_lines, by_words

TEXTS = st.lists(
    st.sampled_from(["a", "8080,", " ", "\n", "\r\n", "\\n", "\x1b[31m", "漢", "👩‍💻", "\t"])
).map("".join)


def sides(pieces):
    return tuple("".join(p.text for p in pieces if p.fate != gone) for gone in ("added", "removed"))


@given(TEXTS, TEXTS)
def test_a_diff_holds_both_texts_exactly(before, after):
    assert sides(by_lines(before, after)) == (before, after)
    words = by_words(before, after)
    assert words is None or sides(words) == (before, after)


def test_dropped_words_are_shown_in_place():
    assert by_words("see the cat 这是猫", "see cat 这猫") == [
        Piece("kept", "see "),
        Piece("removed", "the "),
        Piece("kept", "cat 这"),
        Piece("removed", "是"),
        Piece("kept", "猫"),
    ]


def test_a_cut_stands_apart_from_lines_that_only_lost_their_colour():
    before = "".join(f"\x1b[32m{word}\x1b[0m\n" for word in ("one", "two", "three"))
    pieces = by_lines(before, "one\n[gap]\nthree\n")
    assert pieces[2:4] == [Piece("removed", "\x1b[32mtwo\x1b[0m\n"), Piece("added", "[gap]\n")]


def test_a_log_inside_a_json_string_is_compared_by_its_lines():
    pieces = by_lines(r'{"out":"a\nb\nc"}', r'{"out":"a\nc"}')
    assert [piece.text for piece in pieces if piece.fate != "kept"] == [r"b\n"]
