"""A tagger's evidence: the tags that a token had in training, alone and among these neighbours.

For each n-gram length, a position gets the root of each tag's share of the counts of the n-grams
that cover it, and then how many counts those are.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from rnn_cli.data.out_of_fold import KeyTable
from rnn_cli.errors import RnnError
from rnn_cli.features.base import Feature, FeatureSetup, LabelledTokens, Saved
from rnn_cli.features.evidence import AUTO_LONGEST, AUTO_NUMBERS, MAX_NUMBERS
from rnn_cli.system.storage import FileReader, mapped_array
from rnn_cli.text.ngrams import keys_around
from rnn_cli.text.ragged import Ragged
from rnn_cli.text.tokens import Tokens

KEYS_FILE = "tag-evidence-keys.npy"
COUNTS_FILE = "tag-evidence-counts.npy"
NUMBERS_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class TagEvidence(Feature):
    longest: int
    tags: int
    keys: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))  # sorted, and repeated
    counts: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), np.uint32))  # [tag, count]

    key = "tag_evidence"
    file_names = (KEYS_FILE, COUNTS_FILE)

    @property
    def width(self) -> int:
        return self.longest * (self.tags + 1)

    @property
    def numbers_held(self) -> int:
        return self.width

    @classmethod
    def fit(cls, setup: FeatureSetup) -> Self | None:
        numbers = max(setup.positions, 1) * (setup.tally_width + 1)
        longest = setup.config.features.evidence
        if longest == "auto":
            longest = min(AUTO_LONGEST, AUTO_NUMBERS // numbers)
        if longest * numbers > MAX_NUMBERS:
            raise RnnError(
                f"Evidence for {setup.tally_width} tags at {setup.positions:,} positions is over "
                f"the limit of {MAX_NUMBERS:,} numbers. Lower features.evidence."
            )
        return cls(longest, setup.tally_width) if longest else None

    def learn(self, texts: LabelledTokens) -> tuple[Self, Ragged]:
        """A training text takes its counts from the other folds alone, as `Evidence` does."""
        from scipy.sparse import csr_array

        lengths = texts.tokens.entries.lengths
        keys = self._keys(texts.tokens)
        counted = np.flatnonzero(np.repeat(texts.is_true, lengths))
        counted_keys = np.hstack(keys)[counted]  # (positions, n-grams)
        distinct, numbers = np.unique(counted_keys.ravel(), return_inverse=True)
        positions = len(texts.tallies)
        tags = csr_array((np.ones(positions), texts.tallies, np.arange(positions + 1)))
        owners = counted.repeat(counted_keys.shape[1])
        by_key = KeyTable(numbers, owners, tags, np.repeat(texts.folds, lengths))

        def table(sums: Any) -> Any:
            cells = sums.sorted_indices().tocoo()
            counts = np.column_stack([cells.col, cells.data]).astype(np.uint32)
            return replace(self, keys=distinct[cells.row], counts=counts)

        features = np.empty((positions, self.width), np.float16)
        for is_inside, sums, _ in by_key.out_of_fold():
            features[is_inside] = table(sums)._features([own[is_inside] for own in keys])
        return table(by_key.sums()[0]), Ragged(features, lengths)

    def transform(self, tokens: Tokens, cache: bool) -> Ragged:
        return Ragged(self._features(self._keys(tokens)), tokens.entries.lengths)

    def save(self) -> Saved:
        files = {KEYS_FILE: self.keys, COUNTS_FILE: self.counts}
        return Saved({"longest": self.longest, "tags": self.tags}, files)

    @classmethod
    def load(cls, entry: dict[str, Any], read: FileReader) -> Self:
        return cls(
            entry["longest"],
            entry["tags"],
            read(KEYS_FILE, mapped_array),
            read(COUNTS_FILE, mapped_array),
        )

    def _keys(self, tokens: Tokens) -> list[np.ndarray]:
        """For each length, (positions, that many): the n-grams that cover each position."""
        return [
            np.column_stack(
                [keys_around(tokens, first, first + length - 1) for first in range(1 - length, 1)]
            )
            for length in range(1, self.longest + 1)
        ]

    def _features(self, keys: list[np.ndarray]) -> np.ndarray:
        features = np.empty((len(keys[0]), self.longest, self.tags + 1), np.float16)
        step = NUMBERS_AT_ONCE // self.tags
        for order, own in enumerate(keys):
            for start in range(0, len(own), step):
                counts = self._tag_counts(own[start : start + step])
                totals = counts.sum(axis=1, keepdims=True)
                features[start : start + step, order, :-1] = np.sqrt(counts / (totals + 1))
                features[start : start + step, order, -1:] = np.log1p(totals) / 8
        return features.reshape(len(features), self.width)

    def _tag_counts(self, keys: np.ndarray) -> np.ndarray:
        """(positions, tags), summed over each position's n-grams."""
        firsts = self.keys.searchsorted(keys.ravel())
        sizes = self.keys.searchsorted(keys.ravel(), "right") - firsts
        rows = np.arange(sizes.sum()) + np.repeat(firsts - (np.cumsum(sizes) - sizes), sizes)
        positions = np.repeat(np.arange(keys.size) // keys.shape[1], sizes)
        tags, counts = self.counts[rows].T
        totals = np.bincount(positions * self.tags + tags, counts, len(keys) * self.tags)
        return totals.reshape(len(keys), self.tags).astype(np.float32)
