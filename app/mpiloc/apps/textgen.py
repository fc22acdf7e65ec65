"""Seeded text whose words follow Zipf's law, for the demo and the benchmarks."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

# English letters by frequency, in thousandths.
_LETTERS = b"etaoinshrdlcumwfgypbvkjxqz"
_LETTER_WEIGHTS = (127, 91, 82, 75, 70, 67, 63, 61, 60, 43, 40, 28, 28, 24, 24, 22, 20, 20, 19, 15, 10, 8, 2, 2, 1, 1)
_WORDS_A_PIECE = 1 << 18
_WORDS_A_LINE = 12


def vocabulary(count: int, seed: int) -> list[bytes]:
    """Distinct words, by falling frequency. As in real text, rare ones are longer: up to 20 letters."""
    random = np.random.default_rng(seed)
    weights = np.array(_LETTER_WEIGHTS) / sum(_LETTER_WEIGHTS)
    words: dict[bytes, None] = {}
    while missing := count - len(words):
        places = np.arange(len(words), count)
        lengths = np.minimum(20, 2 + random.poisson(1 + np.log10(places + 1) * 1.1, missing))
        letters = random.choice(np.frombuffer(_LETTERS, np.uint8), lengths.sum(), p=weights).tobytes()
        ends = lengths.cumsum().tolist()
        words.update(dict.fromkeys(letters[start:end] for start, end in zip([0, *ends], ends, strict=False)))
    return list(words)


def zipf_places(distinct: int, seed: int) -> Iterator[NDArray[np.int64]]:
    """Give the text without end, as places in the vocabulary."""
    random = np.random.default_rng([seed, 1])
    while True:
        # A place drawn evenly in its logarithm has a chance in inverse proportion to the place.
        yield ((distinct + 1) ** random.random(_WORDS_A_PIECE)).astype(np.int64) - 1


def zipf_text(size: int, *, distinct: int, seed: int) -> Iterator[bytes]:
    """Give `size` bytes of text, a piece for each piece of `zipf_places`."""
    words = pa.array([word + b" " for word in vocabulary(distinct, seed)], pa.binary())
    places = zipf_places(distinct, seed)
    while size:
        _, offsets, data = words.take(next(places)).buffers()
        ends = np.frombuffer(memoryview(offsets), np.int32)[1 : _WORDS_A_PIECE + 1]
        text = np.frombuffer(memoryview(data), np.uint8)[: ends[-1]].copy()
        text[ends[_WORDS_A_LINE - 1 :: _WORDS_A_LINE] - 1] = ord("\n")
        yield text[:size].tobytes()
        size -= min(size, len(text))
