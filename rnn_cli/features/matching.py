"""For a pair of texts: which side each token is on, and how it matches the other side."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from rnn_cli.features.base import Feature, FeatureContext, RowFeatures, SavedFeature
from rnn_cli.system.storage import FileReader, mapped_array
from rnn_cli.text.ngrams import search_sorted_keys
from rnn_cli.text.ragged import Ragged
from rnn_cli.text.tokens import TokenizedTexts, from_token_lists

HASHES_FILE = "matching-hashes.npy"
RARITY_FILE = "matching-rarity.npy"
TOKEN_CHANNELS = 7
PAIR_CHANNELS = 16
MAX_WORD_LENGTH = 30
NEAR = 5  # tokens, over which nearness falls to about a third
FAR = 1_000
PAIRS_PER_CHUNK = 2_000


@dataclass(frozen=True)
class PairOverlap(Feature):
    hashes: np.ndarray  # of the training tokens, sorted
    idf: np.ndarray  # of each, as an IDF that ends at 1 for a token that was never seen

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
    def floats_per_position(self) -> int:
        return TOKEN_CHANNELS

    @classmethod
    def from_context(cls, context: FeatureContext) -> Self | None:
        """Compute each training token's IDF, if the rows are pairs."""
        tokens = context.tokens
        if tokens.pair_lengths is None:
            return None
        counts = np.bincount(tokens.token_indices.values, minlength=len(tokens.unique_tokens))
        idf = 1 - np.log(np.maximum(counts, 1)) / np.log(2 * len(tokens) + 1)
        order = np.argsort(tokens.hashes)
        return cls(tokens.hashes[order], idf[order].clip(0.02).astype(np.float32))

    def transform(self, tokens: TokenizedTexts, cache: bool) -> RowFeatures:
        """Compute the overlap features of each pair and of each of its tokens."""
        idf = np.append(self.idf, 1)[search_sorted_keys(self.hashes, tokens.hashes)]
        trigrams = from_token_lists(map(_trigrams, tokens.unique_tokens)).token_indices
        parts = np.array_split(np.arange(len(tokens)), len(tokens) // PAIRS_PER_CHUNK + 1)
        chunks = [_overlap_features(tokens.take(rows).sides, idf, trigrams) for rows in parts]
        by_pair, by_token = map(np.concatenate, zip(*chunks, strict=True))
        lengths = tokens.token_indices.lengths
        return RowFeatures(by_pair, lengths, Ragged(by_token, lengths))

    def save(self) -> SavedFeature:
        return SavedFeature(
            {"width": self.width}, {HASHES_FILE: self.hashes, RARITY_FILE: self.idf}
        )

    @classmethod
    def load(cls, entry: dict[str, Any], read: FileReader) -> Self:
        return cls(read(HASHES_FILE, mapped_array), read(RARITY_FILE, mapped_array))


def marked_by_side(tokens: TokenizedTexts) -> TokenizedTexts:
    """Prefix each token of a pair with its side, and with whether the other side has it too."""
    if tokens.pair_lengths is None:
        return tokens
    sides = tokens.sides
    marks = sides.row_ids % 2 * 2 + _is_on_other_side(sides.values, sides.row_ids)
    distinct, token_indices = np.unique(
        sides.values.astype(np.int64) * 4 + marks, return_inverse=True
    )
    unique_tokens = [
        "",
        *(f"{key % 4} {tokens.unique_tokens[key // 4]}" for key in distinct.tolist()),
    ]
    return TokenizedTexts(
        unique_tokens, Ragged(token_indices.astype(np.int32) + 1, tokens.token_indices.lengths)
    )


def _overlap_features(
    sides: Ragged, idf: np.ndarray, trigrams: Ragged
) -> tuple[np.ndarray, np.ndarray]:
    """Return overlap features as (pairs, PAIR_CHANNELS) and (positions, TOKEN_CHANNELS)."""
    token_indices = sides.values.astype(np.int64)
    row_ids = sides.row_ids  # 2n is the first side of pair n, and 2n + 1 its second
    weights = idf[token_indices]
    is_shared = _is_on_other_side(token_indices, row_ids)

    # With the token before it. A side's first token has only the start before it.
    before = np.where(np.diff(row_ids, prepend=-1) == 0, np.roll(token_indices, 1), 0)
    bigrams = np.unique(before * len(idf) + token_indices, return_inverse=True)[1]
    is_bigram_shared = _is_on_other_side(bigrams, row_ids)

    token_trigrams = trigrams.take(token_indices)
    is_trigram_shared = _is_on_other_side(token_trigrams.values, row_ids[token_trigrams.row_ids])
    likeness = np.bincount(
        token_trigrams.row_ids, is_trigram_shared, len(token_indices)
    ) / np.maximum(token_trigrams.lengths, 1)

    def total(values: np.ndarray) -> np.ndarray:
        """Sum values over each side, giving (pairs, 2)."""
        return np.bincount(row_ids, values, len(sides.lengths)).reshape(-1, 2)

    lengths = np.maximum(sides.lengths.reshape(-1, 2), 1)
    weight = np.maximum(total(weights), 1e-6)
    overlaps = [
        total(is_shared) / lengths,
        total(is_bigram_shared) / lengths,
        total(weights * is_shared) / weight,
        total(weights * likeness) / weight,
    ]
    unmatched = np.log1p(total(weights * (1 - likeness))) / 2
    in_both = [overlap.mean(axis=1) for overlap in overlaps]
    by_pair = np.column_stack([*overlaps, unmatched, np.log(lengths) / 4, *in_both])
    by_token = [row_ids % 2 * 2 - 1, is_shared, is_bigram_shared, likeness, weights]
    by_token += [weights * is_shared, _proximity(is_shared, row_ids)]
    return by_pair.astype(np.float32), np.column_stack(by_token).astype(np.float16)


def _proximity(is_shared: np.ndarray, row_ids: np.ndarray) -> np.ndarray:
    """Return a weight that decays with the distance to the nearest shared token of that side."""
    indices = np.arange(len(row_ids)) + row_ids.astype(np.int64) * FAR
    shared = np.concatenate([[-np.inf], indices[is_shared], [np.inf]])
    following = np.searchsorted(shared, indices)
    distances = np.minimum(shared[following] - indices, indices - shared[following - 1])
    return 2 * np.exp(-distances / NEAR)


def _is_on_other_side(values: np.ndarray, row_ids: np.ndarray) -> np.ndarray:
    keys = values.astype(np.int64) << 32
    return np.isin(keys | row_ids ^ 1, keys | row_ids)


def _trigrams(token: str) -> list[str]:
    marked = f"<{token[:MAX_WORD_LENGTH]}>"
    return [marked[start : start + 3] for start in range(len(marked) - 2)]
