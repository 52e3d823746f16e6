from concurrent.futures import ThreadPoolExecutor

import pytest

from ffec.scoring.llmlingua2 import LLMLingua2Scorer
from tests.ffec.scoring.tiny_model import OPENS_CHUNK, write_model


def open_scorer(folder):
    return LLMLingua2Scorer(folder / "model.onnx", folder / "tokenizer.json")


@pytest.fixture(scope="module")
def scorer(tmp_path_factory):
    return open_scorer(write_model(tmp_path_factory.mktemp("model")))


def chunk_starts(scorer, words):
    scores = scorer.score(words)
    assert len(scores) == len(words)
    return [place for place, score in enumerate(scores) if score > OPENS_CHUNK]


def test_a_word_scores_the_mean_keep_probability_of_its_subtokens(scorer):
    scores = scorer.score(["the", "the", "cat", "cats", "cats."])
    assert scores[1:] == pytest.approx([1000, 8000, 6000, 5000], abs=1)


def test_a_chunk_holds_510_subtokens(scorer):
    assert chunk_starts(scorer, ["the"] * 1021) == [0, 510, 1020]


def test_a_word_is_never_split_between_chunks(scorer):
    *_, cats, the = scorer.score(["the"] * 509 + ["cats", "the"])
    assert (cats, the) == pytest.approx((7000, 1000), abs=1)


@pytest.mark.parametrize("stop", ["cat.", "。"])
def test_a_chunk_ends_at_a_full_stop_that_is_near(scorer, stop):
    assert chunk_starts(scorer, ["the"] * 480 + [stop] + ["the"] * 100) == [0, 481]


def test_a_distant_full_stop_does_not_shorten_a_chunk(scorer):
    assert chunk_starts(scorer, ["the"] * 400 + ["."] + ["the"] * 200) == [0, 510]


def test_a_word_longer_than_a_chunk_gets_a_chunk_of_its_own(scorer):
    words = ["the", "cat.", "the", "." * 100_000, "the", "cat"]
    assert chunk_starts(scorer, words) == [0, 2, 4]
    assert scorer.score(words)[3] == pytest.approx(3014, abs=1)


def test_words_without_subtokens_score_nothing(scorer):
    assert scorer.score(["the", "\x00", "", "cat"])[1:] == pytest.approx([0, 0, 8000], abs=1)
    assert scorer.score(["\x00"]) == [0]
    assert scorer.score([]) == []


def test_half_an_emoji_is_an_unknown_word(scorer):
    assert scorer.score(["the", "\ud83c"])[1] == pytest.approx(5000, abs=1)


def test_threads_agree(scorer):
    texts = [["the", "cats."] * size for size in range(1, 400, 25)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(scorer.score, texts)) == [scorer.score(words) for words in texts]


def test_padding_and_truncation_in_the_tokenizer_file_are_ignored(scorer, tmp_path):
    padding = {"strategy": {"Fixed": 8}, "direction": "Right", "pad_to_multiple_of": None}
    padding |= {"pad_id": 0, "pad_type_id": 0, "pad_token": "[UNK]"}
    truncation = {"direction": "Right", "max_length": 2, "strategy": "LongestFirst", "stride": 0}
    other = open_scorer(write_model(tmp_path, padding=padding, truncation=truncation))
    assert other.score(["the", "cats."]) == scorer.score(["the", "cats."])


def test_the_digest_covers_both_files(scorer, tmp_path):
    assert open_scorer(write_model(tmp_path)).digest == scorer.digest
    assert open_scorer(write_model(tmp_path, producer="other")).digest != scorer.digest
    assert open_scorer(write_model(tmp_path, normalizer=None)).digest != scorer.digest
