"""For a pair of texts: which side each token is on, and how it matches the other side."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from rnn_cli.features.base import ByRow, Feature, FeatureSetup, Saved
from rnn_cli.system.storage import FileReader, mapped_array
from rnn_cli.text.ngrams import places_in
from rnn_cli.text.ragged import Ragged
from rnn_cli.text.tokens import Tokens, collect

HASHES_FILE = "matching-hashes.npy"
RARITY_FILE = "matching-rarity.npy"
TOKEN_CHANNELS = 7
PAIR_CHANNELS = 16
LONGEST_WORD = 30
NEAR = 5  # tokens, over which nearness falls to about a third
FAR = 1_000
PAIRS_AT_ONCE = 2_000


@dataclass(frozen=True)
class Matching(Feature):
    hashes: np.ndarray  # of the training tokens, sorted
    rarity: np.ndarray  # of each, as an IDF that ends at 1 for a token that was never seen

    key = "matching"
    file_names = (HASHES_FILE, RARITY_FILE)
    reads_unknown_words = True

    @property
    def width(self) -> int:
        return PAIR_CHANNELS + TOKEN_CHANNELS

    @property
    def row_width(self) -> int:
        return PAIR_CHANNELS

    @property
    def numbers_held(self) -> int:
        return TOKEN_CHANNELS

    @classmethod
    def fit(cls, setup: FeatureSetup) -> Self | None:
        tokens = setup.tokens
        if tokens.side_lengths is None:
            return None
        counts = np.bincount(tokens.entries.values, minlength=len(tokens.lexicon))
        rarity = 1 - np.log(np.maximum(counts, 1)) / np.log(2 * len(tokens) + 1)
        order = np.argsort(tokens.hashes)
        return cls(tokens.hashes[order], rarity[order].clip(0.02).astype(np.float32))

    def transform(self, tokens: Tokens, cache: bool) -> ByRow:
        rarity = np.append(self.rarity, 1)[places_in(self.hashes, tokens.hashes)]
        trigrams = collect(map(_trigrams, tokens.lexicon)).entries
        parts = np.array_split(np.arange(len(tokens)), len(tokens) // PAIRS_AT_ONCE + 1)
        found = [_channels(tokens.take(rows).sides, rarity, trigrams) for rows in parts]
        by_pair, by_token = map(np.concatenate, zip(*found, strict=True))
        lengths = tokens.entries.lengths
        return ByRow(by_pair, lengths, Ragged(by_token, lengths))

    def save(self) -> Saved:
        return Saved({"width": self.width}, {HASHES_FILE: self.hashes, RARITY_FILE: self.rarity})

    @classmethod
    def load(cls, entry: dict[str, Any], read: FileReader) -> Self:
        return cls(read(HASHES_FILE, mapped_array), read(RARITY_FILE, mapped_array))


def marked_by_side(tokens: Tokens) -> Tokens:
    """For counting labels: a "not" that only the second text has is a token of its own."""
    if tokens.side_lengths is None:
        return tokens
    sides = tokens.sides
    marks = sides.owners % 2 * 2 + _is_on_other_side(sides.values, sides.owners)
    distinct, entries = np.unique(sides.values.astype(np.int64) * 4 + marks, return_inverse=True)
    lexicon = ["", *(f"{key % 4} {tokens.lexicon[key // 4]}" for key in distinct.tolist())]
    return Tokens(lexicon, Ragged(entries.astype(np.int32) + 1, tokens.entries.lengths))


def _channels(sides: Ragged, rarity: np.ndarray, trigrams: Ragged) -> tuple[np.ndarray, np.ndarray]:
    """(pairs, PAIR_CHANNELS) and (positions, TOKEN_CHANNELS)"""
    entries = sides.values.astype(np.int64)
    owners = sides.owners  # 2n is the first side of pair n, and 2n + 1 its second
    weights = rarity[entries]
    is_shared = _is_on_other_side(entries, owners)

    # With the token before it. A side's first token has only the start before it.
    before = np.where(np.diff(owners, prepend=-1) == 0, np.roll(entries, 1), 0)
    bigrams = np.unique(before * len(rarity) + entries, return_inverse=True)[1]
    is_bigram_shared = _is_on_other_side(bigrams, owners)

    own = trigrams.take(entries)
    found = _is_on_other_side(own.values, owners[own.owners])
    likeness = np.bincount(own.owners, found, len(entries)) / np.maximum(own.lengths, 1)

    def total(values: np.ndarray) -> np.ndarray:
        """(pairs, 2)"""
        return np.bincount(owners, values, len(sides.lengths)).reshape(-1, 2)

    lengths = np.maximum(sides.lengths.reshape(-1, 2), 1)
    weight = np.maximum(total(weights), 1e-6)
    shares = [
        total(is_shared) / lengths,
        total(is_bigram_shared) / lengths,
        total(weights * is_shared) / weight,
        total(weights * likeness) / weight,
    ]
    unmatched = np.log1p(total(weights * (1 - likeness))) / 2
    in_both = [share.mean(axis=1) for share in shares]
    by_pair = np.column_stack([*shares, unmatched, np.log(lengths) / 4, *in_both])
    by_token = [owners % 2 * 2 - 1, is_shared, is_bigram_shared, likeness, weights]
    by_token += [weights * is_shared, _nearness(is_shared, owners)]
    return by_pair.astype(np.float32), np.column_stack(by_token).astype(np.float16)


def _nearness(is_shared: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """To the nearest shared token of the same side. What is said of an aspect stands near it."""
    places = np.arange(len(owners)) + owners.astype(np.int64) * FAR
    shared = np.concatenate([[-np.inf], places[is_shared], [np.inf]])
    following = np.searchsorted(shared, places)
    distances = np.minimum(shared[following] - places, places - shared[following - 1])
    return 2 * np.exp(-distances / NEAR)


def _is_on_other_side(values: np.ndarray, owners: np.ndarray) -> np.ndarray:
    keys = values.astype(np.int64) << 32
    return np.isin(keys | owners ^ 1, keys | owners)


def _trigrams(token: str) -> list[str]:
    marked = f"<{token[:LONGEST_WORD]}>"
    return [marked[start : start + 3] for start in range(len(marked) - 2)]
