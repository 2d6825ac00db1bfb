"""The n-grams around each token, as 64-bit hashes."""

import numpy as np

from rnn_cli.text.tokens import TokenizedTexts

KEY_MULTIPLIER = 0x9E3779B97F4A7C15


def ngram_hashes(tokens: TokenizedTexts, first: int, last: int) -> np.ndarray:
    """Hash the tokens from `first` to `last` steps away from each position."""
    token_indices = tokens.token_indices
    hashes = tokens.hashes[token_indices.values]
    indices = np.arange(len(hashes)) - np.repeat(token_indices.starts, token_indices.lengths)
    lengths = np.repeat(token_indices.lengths, token_indices.lengths)
    keys = np.full(len(hashes), 1 - first, np.uint64)  # tells "new" in "new york" from "york"
    for step in range(first, last + 1):
        is_inside = (indices + step >= 0) & (indices + step < lengths)
        keys = keys * np.uint64(KEY_MULTIPLIER) + np.roll(hashes, -step) * is_inside
    return keys


def search_sorted_keys(sorted_keys: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return each key's index in `sorted_keys`, or -1 if it is missing."""
    indices = sorted_keys.searchsorted(keys)
    is_found = np.append(sorted_keys, np.uint64(0))[indices] == keys
    return np.where(is_found & (indices < len(sorted_keys)), indices, -1)
