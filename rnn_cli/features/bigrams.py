"""A vector for each recurring pair of neighbours. In Chinese, most words are such pairs."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from rnn_cli.features.base import Feature, FeatureSetup, Saved
from rnn_cli.system.storage import FileReader, mapped_array
from rnn_cli.text.ngrams import keys_around, places_in
from rnn_cli.text.ragged import Ragged
from rnn_cli.text.tokens import Tokens

KEYS_FILE = "pair-keys.npy"
AROUND = ((-1, 0), (0, 1))  # the pair that a token ends, and the one that it opens
MOST_PAIRS = 100_000
LEAST_COUNT = 2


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
    def fit(cls, setup: FeatureSetup) -> Self | None:
        if not setup.config.features.pairs:
            return None
        keys, counts = np.unique(
            [keys_around(setup.tokens, *reach) for reach in AROUND], return_counts=True
        )
        commonest = np.argsort(-counts, kind="stable")[
            : min(MOST_PAIRS, (counts >= LEAST_COUNT).sum())
        ]
        return cls(max(setup.table_rows, 1), np.sort(keys[commonest]))

    def transform(self, tokens: Tokens, cache: bool) -> Ragged:
        keys = np.column_stack([keys_around(tokens, *reach) for reach in AROUND])
        places = places_in(self.keys, keys)
        return Ragged(
            np.where(places < 0, 0, self.first_id + places).astype(np.int32), tokens.entries.lengths
        )

    def save(self) -> Saved:
        return Saved({"first_id": self.first_id, "around": AROUND}, {KEYS_FILE: self.keys})

    @classmethod
    def load(cls, entry: dict[str, Any], read: FileReader) -> Self:
        return cls(entry["first_id"], read(KEYS_FILE, mapped_array))
