"""The n-grams around each token, as 64-bit hashes."""

import numpy as np

from rnn_cli.text.tokens import Tokens

KEY_MULTIPLIER = 0x9E3779B97F4A7C15


def keys_around(tokens: Tokens, first: int, last: int) -> np.ndarray:
    """(positions,): of the tokens from `first` to `last` steps away. Past a text's edge, 0."""
    entries = tokens.entries
    hashes = tokens.hashes[entries.values]
    places = np.arange(len(hashes)) - np.repeat(entries.starts, entries.lengths)
    lengths = np.repeat(entries.lengths, entries.lengths)
    keys = np.full(len(hashes), 1 - first, np.uint64)  # tells "new" in "new york" from "york"
    for step in range(first, last + 1):
        is_inside = (places + step >= 0) & (places + step < lengths)
        keys = keys * np.uint64(KEY_MULTIPLIER) + np.roll(hashes, -step) * is_inside
    return keys


def places_in(known: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Where each key is among the sorted `known` ones, or -1."""
    places = known.searchsorted(keys)
    is_found = np.append(known, np.uint64(0))[places] == keys
    return np.where(is_found & (places < len(known)), places, -1)
