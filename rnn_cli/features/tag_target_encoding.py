"""A tagger's target encoding: the tags that a token had in training, alone and in n-grams.

For each n-gram length, a position gets the root of each tag's fraction of the counts of the n-grams
that cover it, and then how many counts those are.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from rnn_cli.data.out_of_fold import LabelSums
from rnn_cli.errors import RnnError
from rnn_cli.features.base import Feature, FeatureContext, LabelledTokens, SavedFeature
from rnn_cli.features.target_encoding import AUTO_MAX_NGRAM, AUTO_NUMBERS, MAX_NUMBERS
from rnn_cli.system.storage import FileReader, mapped_array
from rnn_cli.text.ngrams import ngram_hashes
from rnn_cli.text.ragged import Ragged
from rnn_cli.text.tokens import TokenizedTexts

KEYS_FILE = "tag-evidence-keys.npy"
COUNTS_FILE = "tag-evidence-counts.npy"
NUMBERS_PER_CHUNK = 4_000_000


@dataclass(frozen=True)
class TagTargetEncoder(Feature):
    max_ngram: int
    tags: int
    keys: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))  # sorted, and repeated
    counts: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), np.uint32))  # [tag, count]

    key = "tag_evidence"
    file_names = (KEYS_FILE, COUNTS_FILE)

    @property
    def width(self) -> int:
        return self.max_ngram * (self.tags + 1)

    @property
    def floats_per_position(self) -> int:
        return self.width

    @classmethod
    def from_context(cls, context: FeatureContext) -> Self | None:
        """Choose the longest n-gram, and return an empty table for `fit_transform` to fill."""
        numbers = max(context.positions, 1) * (context.num_labels + 1)
        max_ngram = context.config.features.evidence
        if max_ngram == "auto":
            max_ngram = min(AUTO_MAX_NGRAM, AUTO_NUMBERS // numbers)
        if max_ngram * numbers > MAX_NUMBERS:
            raise RnnError(
                f"Evidence for {context.num_labels} tags at {context.positions:,} positions is "
                f"over the limit of {MAX_NUMBERS:,} numbers. Lower features.evidence."
            )
        return cls(max_ngram, context.num_labels) if max_ngram else None

    def fit_transform(self, texts: LabelledTokens) -> tuple[Self, Ragged]:
        """Count the tags of each n-gram, and encode the training texts out of fold."""
        from scipy.sparse import csr_array

        lengths = texts.tokens.token_indices.lengths
        keys = self._keys(texts.tokens)
        supervised = np.flatnonzero(np.repeat(texts.is_supervised, lengths))
        supervised_keys = np.hstack(keys)[supervised]  # (positions, n-grams)
        distinct, numbers = np.unique(supervised_keys.ravel(), return_inverse=True)
        positions = len(texts.encoded_labels)
        tags = csr_array((np.ones(positions), texts.encoded_labels, np.arange(positions + 1)))
        row_ids = supervised.repeat(supervised_keys.shape[1])
        by_key = LabelSums(numbers, row_ids, tags, np.repeat(texts.folds, lengths))

        def table(sums: Any) -> Any:
            cells = sums.sorted_indices().tocoo()
            counts = np.column_stack([cells.col, cells.data]).astype(np.uint32)
            return replace(self, keys=distinct[cells.row], counts=counts)

        features = np.empty((positions, self.width), np.float16)
        for is_inside, sums, _ in by_key.out_of_fold():
            features[is_inside] = table(sums)._features(
                [ngram_keys[is_inside] for ngram_keys in keys]
            )
        return table(by_key.sums()[0]), Ragged(features, lengths)

    def transform(self, tokens: TokenizedTexts, cache: bool) -> Ragged:
        return Ragged(self._features(self._keys(tokens)), tokens.token_indices.lengths)

    def save(self) -> SavedFeature:
        files = {KEYS_FILE: self.keys, COUNTS_FILE: self.counts}
        return SavedFeature({"longest": self.max_ngram, "tags": self.tags}, files)

    @classmethod
    def load(cls, entry: dict[str, Any], read: FileReader) -> Self:
        return cls(
            entry["longest"],
            entry["tags"],
            read(KEYS_FILE, mapped_array),
            read(COUNTS_FILE, mapped_array),
        )

    def _keys(self, tokens: TokenizedTexts) -> list[np.ndarray]:
        """Return, for each length, the hashes of the n-grams that cover each position."""
        return [
            np.column_stack(
                [ngram_hashes(tokens, first, first + length - 1) for first in range(1 - length, 1)]
            )
            for length in range(1, self.max_ngram + 1)
        ]

    def _features(self, keys: list[np.ndarray]) -> np.ndarray:
        """Turn the tag counts of each position's n-grams into its channels."""
        features = np.empty((len(keys[0]), self.max_ngram, self.tags + 1), np.float16)
        step = NUMBERS_PER_CHUNK // self.tags
        for order, ngram_keys in enumerate(keys):
            for start in range(0, len(ngram_keys), step):
                counts = self._tag_counts(ngram_keys[start : start + step])
                totals = counts.sum(axis=1, keepdims=True)
                features[start : start + step, order, :-1] = np.sqrt(counts / (totals + 1))
                features[start : start + step, order, -1:] = np.log1p(totals) / 8
        return features.reshape(len(features), self.width)

    def _tag_counts(self, keys: np.ndarray) -> np.ndarray:
        """Return (positions, tags): the tag counts summed over each position's n-grams."""
        firsts = self.keys.searchsorted(keys.ravel())
        sizes = self.keys.searchsorted(keys.ravel(), "right") - firsts
        rows = np.arange(sizes.sum()) + np.repeat(firsts - (np.cumsum(sizes) - sizes), sizes)
        positions = np.repeat(np.arange(keys.size) // keys.shape[1], sizes)
        tags, counts = self.counts[rows].T
        totals = np.bincount(positions * self.tags + tags, counts, len(keys) * self.tags)
        return totals.reshape(len(keys), self.tags).astype(np.float32)
