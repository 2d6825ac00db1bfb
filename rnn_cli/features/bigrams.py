"""A vector for each recurring pair of neighbours. In Chinese, most words are such pairs."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from rnn_cli.features.base import Feature, FeatureContext, SavedFeature
from rnn_cli.system.storage import FileReader, mapped_array
from rnn_cli.text.ngrams import ngram_hashes, search_sorted_keys
from rnn_cli.text.ragged import Ragged
from rnn_cli.text.tokens import TokenizedTexts

KEYS_FILE = "pair-keys.npy"
AROUND = ((-1, 0), (0, 1))  # the pair that a token ends, and the one that it opens
MAX_PAIRS = 100_000
MIN_COUNT = 2


@dataclass(frozen=True)
class Bigrams(Feature):
    first_id: int  # in the table that it shares with the subwords
    keys: np.ndarray  # uint64, sorted

    key = "pairs"
    file_names = (KEYS_FILE,)

    @property
    def width(self) -> int:
        return len(AROUND)

    @property
    def table_rows(self) -> int:
        return self.first_id + len(self.keys)

    @classmethod
    def from_context(cls, context: FeatureContext) -> Self | None:
        """Keep the commonest bigrams that recur, if `features.pairs` is on."""
        if not context.config.features.pairs:
            return None
        keys, counts = np.unique(
            [ngram_hashes(context.tokens, *reach) for reach in AROUND], return_counts=True
        )
        commonest = np.argsort(-counts, kind="stable")[
            : min(MAX_PAIRS, (counts >= MIN_COUNT).sum())
        ]
        return cls(max(context.table_rows, 1), np.sort(keys[commonest]))

    def transform(self, tokens: TokenizedTexts, cache: bool) -> Ragged:
        keys = np.column_stack([ngram_hashes(tokens, *reach) for reach in AROUND])
        indices = search_sorted_keys(self.keys, keys)
        return Ragged(
            np.where(indices < 0, 0, self.first_id + indices).astype(np.int32),
            tokens.token_indices.lengths,
        )

    def save(self) -> SavedFeature:
        return SavedFeature({"first_id": self.first_id, "around": AROUND}, {KEYS_FILE: self.keys})

    @classmethod
    def load(cls, entry: dict[str, Any], read: FileReader) -> Self:
        return cls(entry["first_id"], read(KEYS_FILE, mapped_array))
