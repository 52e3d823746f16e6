"""A token estimate that needs no vocabulary.

Each UTF-8 byte falls in a class, and costs what `_COST` gives for its class after the class of the
byte before. The table is a least-squares fit to o200k_base (`scripts/fit_token_estimate.py`).
Estimates decide what is cut and when the gate opens, so the arithmetic is in integers.
"""

import numpy as np
from numpy.typing import NDArray

_CLASSES = {
    "lower": range(ord("a"), ord("z") + 1),
    "upper": range(ord("A"), ord("Z") + 1),
    "digit": b"0123456789",
    "space": b" \t",
    "newline": b"\r\n",
    "stop": b".,:;!?",
    "joiner": b"_-/'",
    "quote": b'"\\',
    "continuation": range(0x80, 0xC0),
    "two bytes": range(0xC0, 0xE0),
    "indic": b"\xe0",
    "symbol": b"\xe1\xe2\xee\xef",
    "kana": b"\xe3",
    "han, hangul": range(0xE4, 0xEE),
    "four bytes": range(0xF0, 0x100),
}
_OTHER = len(_CLASSES)
_REPEATED_SPACE = _OTHER + 1
_REPEATED_MARK = _OTHER + 2
_WIDTH = _OTHER + 3
_CLASS_OF = bytes(
    next((i for i, members in enumerate(_CLASSES.values()) if byte in members), _OTHER)
    for byte in range(256)
)
_CLASS_IF_REPEATED = bytes(
    _REPEATED_SPACE
    if byte in b" \t"
    else _REPEATED_MARK
    if 0x20 < byte < 0x7F and not chr(byte).isalnum()
    else _CLASS_OF[byte]
    for byte in range(256)
)

# Hundredths of a token. Rows are the class before, columns the class of the byte itself.
# fmt: off
_COST = np.array([
      3,  81,  60,  11,  84,  40,  27,  31,  80,  91,  80,   1,   1, 109,  86,   1,  80,  80,
     45,  23, 105,   1,  31,  44,  24,  19,  80,  97,  80, 101,  78,  41,  79,  69,  80,  80,
    227, 100,  19,  60, 112,  96, 136,   1,  80, 121,  80, 147,  83, 124,  82,  59,  80,  80,
     81,  52, 131,   1,  82,  87,  68,  94,  80,  12,   1, 144,  32,   1, 131,  31,  71,  80,
     98, 108,  52,  34,   1,  79,  31,  50,  80, 302,  71, 233, 174, 126,  56,  75,  80,  80,
     74,   1, 103,  68,  21,  41,  89,  82,  80, 148,  80, 240,  80,  53,  82,   1,  80,   1,
     88,  85, 128,  70,  20,  56,  63,  83,  80, 172,  83,  88,  82,  94,  85,  12,  80,   1,
    108,  75,  92,  79,  32,   3,   1,  41,  80,  94,  76, 117,  76, 242,  86,  52,  80,  28,
      1, 131,  68,  43,   2,  87,  98, 355,   1,   1,  40,  11,  69,  82, 161, 105,  80,  80,
     80,  80,  80,  80,  80,  80,  80,  80,  15,  10,  80,  80,  80,  80,  80,  80,  80,  80,
     80,  80,  80,  80,  80,  80,  80,  80,   1,  80,  10,  80,  80,  80,  80,  80,  80,  80,
     80,  80,  80,  80,  80,  80,  80,  80,   1,  80,  80,  10,  80,  80,  80,  80,  80,  80,
     80,  80,  80,  80,  80,  80,  80,  80,   1,  80,  80,  80,  10,  80,  80,  80,  80,  80,
     80,  80,  80,  80,  80,  80,  80,  80,   1,  80,  80,  80,  80,  10,  80,  80,  80,  80,
     80,  80,  80,  80,  80,  80,  80,  80, 223,  80,  80,  80,  80,  80,  10,  80,  80,  80,
    166, 132, 152,  59,  30,   1,  52,  66,  80, 152,  80, 212,  37,  36, 127,  48,  80,   3,
     71,  38, 152,  24,  60,  80,  57, 115,  80,  78,  80, 127,  77,  71,  79,  70,   1,  80,
    182, 175, 137,  38,   1,  42,  74,  94,  80,  94,  80,  74,  81,   1,  50,   8,  80,   3,
], np.uint16)
# fmt: on
_CHUNK = 1 << 18


def class_pairs(data: bytes) -> NDArray[np.uint16]:
    """For every byte but the first, its index into the cost table."""
    raw = np.frombuffer(data, np.uint8)
    classes = np.frombuffer(bytearray(data.translate(_CLASS_OF)), np.uint8)
    repeated = np.frombuffer(data.translate(_CLASS_IF_REPEATED), np.uint8)
    np.copyto(classes[1:], repeated[1:], where=raw[1:] == raw[:-1])
    return classes[:-1] * np.uint16(_WIDTH) + classes[1:]


def estimate_tokens(text: str) -> int:
    hundredths = 0
    for start in range(0, len(text), _CHUNK):
        data = b"\n" + text[start : start + _CHUNK].encode(errors="surrogatepass")
        hundredths += int(_COST.take(class_pairs(data)).sum(dtype=np.int64))
    return -(-hundredths // 100)
