"""Hash each text's word bigrams, and measure how many of them two texts share.

Splitting rows needs these before any tokenizer is chosen, so a word is simply a run of letters and
digits, or one character of a script that has no spaces.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from rnn_cli.kernels.compiling import Kernel, compiled

SEPARATOR = 0
LETTER = 1
DIGIT = 2
WHOLE_WORD = 3  # a Chinese character, or half of an emoji
UNSPACED = ((0x0E00, 0x0EFF), (0x2600, 0x27BF), (0x3040, 0x9FFF), (0xD800, 0xDFFF))
ANY_NUMBER = np.uint64(1)
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
HASHES = 64


def word_pairs(texts: Sequence[str], fold_numbers: bool) -> tuple[np.ndarray, np.ndarray]:
    """Hash the texts' word bigrams to uint32 keys, and return those and where each text's end.

    A lone word counts as a bigram.

    With `fold_numbers`, all words that hold a digit are the same word.
    """
    encoded = [text.encode("utf-16-le", "surrogatepass") for text in texts]
    characters = np.frombuffer(b"".join(encoded), np.uint16)
    ends = np.cumsum([len(text) // 2 for text in encoded], dtype=np.int64)
    keys = np.empty(len(characters), np.uint32)
    count = _kernels()[0](characters, *_character_tables(), fold_numbers, keys, ends)
    return keys[:count], ends


def min_hashes(keys: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return MinHash signatures, (texts, HASHES), whose agreement estimates Jaccard similarity."""
    multipliers = np.random.default_rng(0).integers(2**32, size=HASHES, dtype=np.uint32) | 1
    minima = np.full((len(ends), HASHES), 2**32 - 1, np.uint32)
    _kernels()[1](keys, ends, multipliers, minima)
    return minima.astype(np.uint16)


def jaccard(keys: np.ndarray, ends: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return the exact Jaccard similarity of the keys of each pair of texts."""
    row_ids = np.repeat(np.arange(len(ends), dtype=np.uint64), np.diff(ends, prepend=0))
    keyed = np.sort(row_ids << np.uint64(32) | keys)
    keyed = keyed[np.append(True, keyed[1:] != keyed[:-1])]
    starts = np.searchsorted(keyed, np.arange(len(ends) + 1, dtype=np.uint64) << np.uint64(32))
    shared = np.zeros(len(pairs), np.int64)
    _kernels()[2](keyed.astype(np.uint32), starts, np.ascontiguousarray(pairs, np.int64), shared)
    return shared / (np.diff(starts)[pairs].sum(axis=1) - shared)


@cache
def _character_tables() -> tuple[np.ndarray, np.ndarray]:
    """Return the kind and the lower case of each UTF-16 code unit."""
    characters = np.arange(2**16, dtype=np.uint32).view("U1")
    kinds = np.where(np.strings.isalpha(characters), LETTER, SEPARATOR).astype(np.uint8)
    kinds[np.strings.isdecimal(characters)] = DIGIT
    for first, last in UNSPACED:
        kinds[first : last + 1] = WHOLE_WORD
    return kinds, np.strings.lower(characters).astype("U1").view(np.uint32).astype(np.uint64)


def _pair_keys(
    characters: np.ndarray,
    kinds: np.ndarray,
    lower: np.ndarray,
    fold_numbers: bool,
    keys: np.ndarray,
    ends: np.ndarray,
) -> int:
    """Write the texts' bigram hashes into `keys`, convert `ends` to index those, and count them."""
    count = 0
    index = 0
    for text in range(len(ends)):
        first_key = count
        before = np.uint64(0)
        while index < ends[text]:
            kind = kinds[characters[index]]
            word = lower[characters[index]]
            has_digit = kind == DIGIT
            index += 1
            if kind == SEPARATOR:
                continue
            while kind != WHOLE_WORD and index < ends[text]:
                following = kinds[characters[index]]
                if following in (SEPARATOR, WHOLE_WORD):
                    break
                has_digit |= following == DIGIT
                word = word * MULTIPLIER + lower[characters[index]]
                index += 1
            if fold_numbers and has_digit:
                word = ANY_NUMBER
            if before and not (word == ANY_NUMBER and before == ANY_NUMBER):  # 1,250 is one
                mixed = (before ^ before >> np.uint64(29)) * MULTIPLIER * MULTIPLIER ^ word
                keys[count] = mixed * MULTIPLIER >> np.uint64(32)
                count += 1
            before = word
        if before and count == first_key:
            keys[count] = before * MULTIPLIER >> np.uint64(32)
            count += 1
        ends[text] = count
    return count


def _fill_min_hashes(
    keys: np.ndarray, ends: np.ndarray, multipliers: np.ndarray, minima: np.ndarray
) -> None:
    """Lower each text's signature to the minimum of its keys under each multiplier."""
    start = 0
    for text in range(len(ends)):
        signature = minima[text]
        for index in range(start, ends[text]):
            key = keys[index]
            for hash_index in range(len(multipliers)):
                signature[hash_index] = min(
                    signature[hash_index], np.uint32(key * multipliers[hash_index])
                )
        start = ends[text]


def _count_shared(
    keys: np.ndarray, starts: np.ndarray, pairs: np.ndarray, shared: np.ndarray
) -> None:
    """Count the keys that each pair of texts shares. Each text's are distinct and sorted."""
    for pair in range(len(pairs)):
        left = starts[pairs[pair, 0]]
        right = starts[pairs[pair, 1]]
        while left < starts[pairs[pair, 0] + 1] and right < starts[pairs[pair, 1] + 1]:
            gap = np.int64(keys[left]) - np.int64(keys[right])
            shared[pair] += gap == 0
            left += gap <= 0
            right += gap >= 0


@cache
def _kernels() -> list[Kernel]:
    return compiled("near-duplicate", _pair_keys, _fill_min_hashes, _count_shared)
