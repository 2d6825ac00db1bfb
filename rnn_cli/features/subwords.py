"""Character n-grams of a word, which give typos and unseen words a vector."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from rnn_cli.features.base import ExportGraph, FeatureContext, PortableFeature, SavedFeature
from rnn_cli.system.storage import FileReader
from rnn_cli.text.ragged import Ragged
from rnn_cli.text.tokens import TokenizedTexts

if TYPE_CHECKING:
    from rnn_cli.config.schema import Side

SUBWORDS_PER_WORD = 24  # all 3- to 5-grams of a nine-letter word
MAX_SUBWORDS = 30_000
MAX_WORD_LENGTH = 64


@dataclass(frozen=True)
class LookupFeatures:
    """Channels that are the same wherever a token stands."""

    table: np.ndarray  # (unique tokens, channels)
    token_indices: Ragged

    def padded(self, rows: np.ndarray, side: Side, at_least: int) -> np.ndarray:
        return self.table.take(self.token_indices.padded(rows, side, at_least), axis=0)


@dataclass(frozen=True)
class Subwords(PortableFeature):
    sizes: tuple[int, int]
    ids: dict[str, int]  # from 1; 0 fills a word's unused slots

    key = "subwords"
    reads_unknown_words = True

    @property
    def width(self) -> int:
        return SUBWORDS_PER_WORD

    @property
    def table_rows(self) -> int:
        return len(self.ids) + 1

    @classmethod
    def from_context(cls, context: FeatureContext) -> Self | None:
        """Keep the character n-grams that the most distinct words share."""
        if not (sizes := context.config.features.subwords):
            return None
        counts = Counter(
            ngram for word in context.tokens.counts() for ngram in _ngrams(word, sizes)
        )
        kept = counts.most_common(MAX_SUBWORDS)
        return cls(sizes, {ngram: subword_id for subword_id, (ngram, _) in enumerate(kept, 1)})

    def transform(self, tokens: TokenizedTexts, cache: bool) -> LookupFeatures:
        return LookupFeatures(self.lookup(tokens.unique_tokens), tokens.token_indices)

    def lookup(self, unique_tokens: list[str]) -> np.ndarray:
        """Return each token's subword ids, as (tokens, SUBWORDS_PER_WORD)."""
        table = np.zeros((len(unique_tokens), SUBWORDS_PER_WORD), np.int32)
        for row, word in zip(table[1:], unique_tokens[1:], strict=True):
            found_ids = filter(None, map(self.ids.get, _ngrams(word, self.sizes)))
            ids = list(islice(found_ids, SUBWORDS_PER_WORD))
            row[: len(ids)] = ids
        return table

    def save(self) -> SavedFeature:
        limits = {"slots": SUBWORDS_PER_WORD, "longest_word": MAX_WORD_LENGTH}  # for other programs
        return SavedFeature({"sizes": self.sizes, **limits, "ids": self.ids})

    @classmethod
    def load(cls, entry: dict[str, Any], read: FileReader) -> Self:
        return cls(tuple(entry["sizes"]), dict(entry["ids"]))

    def add_to_graph(self, export: ExportGraph) -> str:
        return export.graph.to_float(
            export.graph("Gather", self.lookup(export.pieces.unique_tokens), export.token_indices)
        )


def _ngrams(word: str, sizes: tuple[int, int]) -> Iterator[str]:
    marked = f"<{word[:MAX_WORD_LENGTH]}>"
    for size in range(sizes[0], min(sizes[1], len(marked) - 1) + 1):  # never the whole word
        for start in range(len(marked) - size + 1):
            yield marked[start : start + size]
