"""LLMLingua-2: a multilingual BERT that gives every subtoken a probability of being kept.

A word's subtokens never straddle two chunks, and every chunk runs alone, so a score never depends
on what else is being scored. Unlike `builtin` this uses floats: two kinds of CPU may disagree.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ffec.scoring.protocol import SCALE

CHUNK_SUBTOKENS = 510
"""The model's 512 positions, less the two that open and close a chunk."""

_FULL_STOPS = (".", "。")
_FULL_STOP_LOOKBACK = 50
_PRESERVE = 1
_METHOD = b"llmlingua2/1"
# Tokenising costs many times a word's length in memory, and only its first chunk is read.
_WORD_CHARS = 16 * CHUNK_SUBTOKENS


class LLMLingua2Scorer:
    inline_chars = 0

    def __init__(self, model: Path, tokenizer: Path, threads: int = 1) -> None:
        # Imported here so that a process which never uses this scorer never pays for them.
        import onnxruntime
        import tokenizers

        self.digest = hashlib.sha256(_METHOD + _digest(model) + _digest(tokenizer)).hexdigest()

        # Padding would be added to every word. Editing the file's content turns it off in every
        # release of tokenizers, whose 1.0 also moved `encode` behind `compile`.
        definition = json.loads(tokenizer.read_bytes()) | {"padding": None, "truncation": None}
        loaded = tokenizers.Tokenizer.from_str(json.dumps(definition))
        self._tokenizer = loaded.compile() if hasattr(loaded, "compile") else loaded
        self._open, self._close = self._tokenizer.encode("").ids

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.inter_op_num_threads = 1
        # Idle workers would otherwise spin on a core that the event loop needs.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(
            str(model), options, providers=["CPUExecutionProvider"]
        )
        self._inputs = {node.name for node in self._session.get_inputs()}

    def score(self, words: Sequence[str]) -> Sequence[int]:
        scores: list[int] = []
        for chunk in self._chunks(words):
            kept = self._keep_probabilities([subtoken for word in chunk for subtoken in word])
            at = 0
            for word in chunk:
                # A word of control characters has no subtokens: the model could not read it.
                scores.append(int(kept[at : at + len(word)].mean() * SCALE) if word else 0)
                at += len(word)
        return scores

    def _chunks(self, words: Sequence[str]) -> Iterator[list[list[int]]]:
        """Each word's subtokens, packed into chunks that end at a full stop where one is near."""
        chunk: list[list[int]] = []
        size = 0
        for index, word in enumerate(words):
            subtokens = self._subtokens(word)
            while size + len(subtokens) > CHUNK_SUBTOKENS:
                end = _chunk_end(words, index - len(chunk), index)
                yield chunk[:end]
                chunk = chunk[end:]
                size = sum(map(len, chunk))
            chunk.append(subtokens)
            size += len(subtokens)
        if chunk:
            yield chunk

    def _subtokens(self, word: str) -> list[int]:
        """A word that is longer than a chunk is judged by as much of it as fits one."""
        # The tokenizer refuses lone surrogates, which JSON can carry.
        readable = word[:_WORD_CHARS].encode(errors="replace").decode()
        ids: list[int] = self._tokenizer.encode(readable, add_special_tokens=False).ids
        return ids[:CHUNK_SUBTOKENS]

    def _keep_probabilities(self, subtokens: list[int]) -> NDArray[np.float64]:
        ids = np.array([[self._open, *subtokens, self._close]], dtype=np.int64)
        feed = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        (logits,) = self._session.run(["logits"], {name: feed[name] for name in self._inputs})
        inner: NDArray[np.float64] = logits[0, 1:-1].astype(np.float64)
        weights = np.exp(inner - inner.max(axis=1, keepdims=True))
        kept: NDArray[np.float64] = weights[:, _PRESERVE] / weights.sum(axis=1)
        return kept


def _chunk_end(words: Sequence[str], start: int, end: int) -> int:
    """How many of `words[start:end]`, which fill a chunk, go into it."""
    for index in range(end, max(start, end - _FULL_STOP_LOOKBACK), -1):
        if words[index - 1].endswith(_FULL_STOPS):
            return index - start
    return end - start


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
