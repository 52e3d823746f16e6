"""Fits the cost table of `ffec.tokens` to o200k_base and prints it. Needs tiktoken.

    python scripts/fit_token_estimate.py PROSE.jsonl.xz FOLDER...

The first argument holds one {"text": ...} a line. The folders supply source code and JSON, from
which numbered listings, file lists and encoded data are derived. A new table changes renderings.
"""

import base64
import contextlib
import json
import lzma
import random
import sys
from pathlib import Path

import numpy as np
import tiktoken

from ffec.tokens import CELLS, byte_pairs

ROWS, WIDTH = 16, 18
SAMPLE_CHARS = 1500


def machine_text(folders, rng):
    paths = sorted(p for folder in folders for p in Path(folder).rglob("*") if p.is_file())
    for suffixes, count in [({".py"}, 1200), ({".js", ".ts", ".md"}, 700), ({".json"}, 700)]:
        matching = [p for p in paths if p.suffix in suffixes and p.stat().st_size < 300_000]
        for path in rng.sample(matching, min(count, len(matching))):
            text = path.read_text(errors="replace")
            yield text
            if path.suffix == ".json":
                with contextlib.suppress(ValueError):
                    yield json.dumps(json.loads(text))
                    yield json.dumps(json.loads(text), separators=(",", ":"))
            elif rng.random() < 0.3:
                row = rng.choice(["{:6}\t{}", "{}\t{}", "{:6}→{}", "{}→{}"])
                yield "\n".join(row.format(*line) for line in enumerate(text.split("\n"), 1))
            elif rng.random() < 0.2:
                yield json.dumps(text)
    for _ in range(150):
        at = rng.randrange(len(paths))
        yield "\n".join(map(str, paths[at : at + 30]))
        yield rng.choice([base64.b64encode, base64.b16encode])(rng.randbytes(300)).decode()
        rows = [
            {"id": rng.randrange(10 ** rng.randint(1, 10)), "value": round(rng.random() * 500, 2)}
            for _ in range(30)
        ]
        yield json.dumps(rows, **rng.choice([{}, {"indent": 2}, {"separators": (",", ":")}]))


def main():
    rng = random.Random(0)
    with lzma.open(sys.argv[1]) as lines:
        texts = [json.loads(line)["text"] for line in lines]
    texts += machine_text(sys.argv[2:], rng)
    encoding = tiktoken.get_encoding("o200k_base")
    rows = []
    for text in texts:
        at = rng.randrange(max(1, len(text) - SAMPLE_CHARS))
        sample = text[at : at + SAMPLE_CHARS]
        if (tokens := len(encoding.encode_ordinary(sample))) > 20:
            rows.append(np.bincount(CELLS[byte_pairs(sample)], minlength=ROWS * WIDTH) / tokens)
    features = np.array(rows)
    # A pair that is seldom seen costs a token where the class changes, and little where it stays.
    prior = np.where(np.eye(ROWS, WIDTH), 0.1, 0.8).ravel()
    gram = features.T @ features + 0.01 * np.eye(ROWS * WIDTH)
    target = features.sum(axis=0) + 0.01 * prior
    cost = prior.copy()
    for _ in range(2000):
        for i in range(len(cost)):
            cost[i] = max(0.01, cost[i] + (target[i] - gram[i] @ cost) / gram[i, i])
    for row in np.rint(100 * cost).astype(int).reshape(ROWS, WIDTH):
        print("    " + " ".join(f"{value:3}," for value in row))


if __name__ == "__main__":
    main()
