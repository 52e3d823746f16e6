"""A stand-in for LLMLingua-2 with the same inputs, output and limit of 512 positions.

A subtoken's keep probability is its entry in `KEEP`, except that the first subtoken of a chunk is
all but certain to be kept. That shows a test where the chunks begin.
"""

import json
import os
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

# `app.models` does this for the service; tests of the library alone need it too.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

KEEP = {"[UNK]": 0.5, "[CLS]": 0.5, "[SEP]": 0.5, "the": 0.1, "cat": 0.8, "##s": 0.4, ".": 0.3}
OPENS_CHUNK = 9990
"""No score is higher than this except that of a one-subtoken word at the start of a chunk."""


def write_model(folder: Path, producer: str = "test", **tokenizer_settings: object) -> Path:
    """Writes `model.onnx` and `tokenizer.json`. Another `producer` gives another digest."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.onnx").write_bytes(_graph(producer))
    (folder / "tokenizer.json").write_text(json.dumps(_tokenizer() | tokenizer_settings))
    return folder


def _graph(producer: str) -> bytes:
    by_token = np.log([[1 - keep, keep] for keep in KEEP.values()]).astype(np.float32)
    by_position = np.zeros((512, 2), np.float32)
    by_position[1, 1] = 20
    constants = {"by_token": by_token, "by_position": by_position, "axis": np.array(1)}
    graph = helper.make_graph(
        [
            helper.make_node("Gather", ["by_token", "input_ids"], ["token_part"]),
            helper.make_node("CumSum", ["attention_mask", "axis"], ["positions"], exclusive=1),
            helper.make_node("Gather", ["by_position", "positions"], ["position_part"]),
            helper.make_node("Add", ["token_part", "position_part"], ["logits"]),
        ],
        "tiny",
        [
            helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", "sequence"])
            for name in ("input_ids", "attention_mask")
        ],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", "sequence", 2])],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    opsets = [helper.make_opsetid("", 17)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=8, producer_name=producer)
    return model.SerializeToString()


def _tokenizer() -> dict[str, object]:
    return {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": True,
            "strip_accents": None,
            "lowercase": False,
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {token: number for number, token in enumerate(KEEP)},
        },
    }
