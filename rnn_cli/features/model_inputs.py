"""Texts as a network takes them."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rnn_cli.config.model_spec import InputSizes
from rnn_cli.encoders.alignment import AlignedVectors
from rnn_cli.features.base import Channels, Feature, RowFeatures
from rnn_cli.text.pieces import CONTINUES, is_unknown
from rnn_cli.text.ragged import Ragged
from rnn_cli.text.tokens import TokenizedTexts
from rnn_cli.text.vocabulary import OOV_ID, Vocabulary
from rnn_cli.text.windows import Windows

if TYPE_CHECKING:
    from rnn_cli.config.schema import Side


class OODSignals(NamedTuple):
    """Out-of-distribution signals for each text, which a model's confidence depends on."""

    words: Any  # tokens that are more than punctuation
    known_words: Any
    similarity: Any  # to the nearest training text; 1 where no feature can tell

    @classmethod
    def in_distribution(cls, texts: int) -> OODSignals:
        return cls(*np.ones((3, texts)))

    @property
    def known_share(self) -> np.ndarray:
        return self.known_words / np.maximum(self.words, 1)


@dataclass(frozen=True)
class ModelInputs:
    """Texts, ready to be cut into batches."""

    vocabulary: Vocabulary
    features: tuple[Feature, ...]
    tokens: TokenizedTexts  # those that the model sees
    full_tokens: TokenizedTexts  # of the texts as they were split
    unique_token_ids: np.ndarray  # (unique tokens,)
    dropped: np.ndarray  # (texts,): unknown tokens, where they have no id
    windows: Windows | None = None  # if the rows are those, and not the texts themselves
    channels: dict[str, Channels] = field(default_factory=dict)  # by each feature's key

    def __len__(self) -> int:
        return len(self.tokens)

    @property
    def lengths(self) -> np.ndarray:
        return self.tokens.token_indices.lengths

    @property
    def ids(self) -> Ragged:
        return Ragged(self.unique_token_ids[self.tokens.token_indices.values], self.lengths)

    @property
    def offsets(self) -> Ragged | None:
        return self.full_tokens.offsets if self.full_tokens.alignment else None

    @property
    def row_ids(self) -> np.ndarray:
        """The index of the text that each row belongs to."""
        return self.windows.row_ids if self.windows else np.arange(len(self))

    @cached_property
    def ood_signals(self) -> OODSignals:
        """Each text's word count, known-word count, and similarity to the training texts."""
        token_indices = (self.full_tokens if self.windows else self.tokens).token_indices
        is_word, is_known_word = word_flags(
            self.vocabulary, self.features, self.tokens.unique_tokens
        )
        words = token_indices.count(is_word[token_indices.values]) + self.dropped
        known_words = token_indices.count(is_known_word[token_indices.values])
        similarity = np.ones(len(self.full_tokens))
        for feature in self.features:
            if (feature_similarity := feature.similarity(self.channels[feature.key])) is not None:
                similarity = feature_similarity
        if not self.full_tokens.cells:
            return OODSignals(words, known_words, similarity)
        # Each filled cell counts as a known word, so a row needs no text.
        columns = self.full_tokens.cells.values()
        filled = np.sum([[bool(cell.written) for cell in cells] for cells in columns], 0, int)
        return OODSignals(words + filled, known_words + filled, np.where(words > 0, similarity, 1))

    def reorder_outputs(
        self, batches: Sequence[np.ndarray], outputs: Sequence[np.ndarray], width: int
    ) -> np.ndarray:
        """Put a network's outputs for these batches back into the texts' order.

        That is (texts, width), or in windows (the texts' positions, width).
        """
        if self.windows is None:
            by_text = np.zeros((len(self), width), np.float32)
            for rows, output in zip(batches, outputs, strict=True):
                by_text[rows] = output
            return by_text
        by_position = np.zeros((self.lengths.sum(), width), np.float32)
        for rows, output in zip(batches, outputs, strict=True):
            steps = np.arange(output.shape[1])
            is_token = steps < self.lengths[rows, None]
            by_position[(self.tokens.token_indices.starts[rows, None] + steps)[is_token]] = output[
                is_token
            ]
        return by_position[self.windows.output_mask]

    @property
    def row_values(self) -> np.ndarray:
        """The channels that are constant along a row, as (rows, channels)."""
        kinds = (RowFeatures, AlignedVectors)
        return np.hstack(
            [each.values for each in self.channels.values() if isinstance(each, kinds)]
        )

    def batch(self, rows: np.ndarray) -> np.ndarray:
        """Return these rows as a right-padded batch, with one token for an empty text."""
        batch = self.padded(rows, "post", at_least=1)
        ids = batch if batch.ndim == 2 else batch[..., 0]
        ids[self.lengths[rows] == 0, 0] = self.vocabulary.blank_id
        return batch

    def padded(self, rows: np.ndarray, side: Side, at_least: int = 0) -> np.ndarray:
        """Return int32 (batch, time), or with features float32 (batch, time, [id, channels])."""
        ids = self.unique_token_ids.take(self.tokens.token_indices.padded(rows, side, at_least))
        if not self.channels:
            return ids
        extras = [channels.padded(rows, side, at_least) for channels in self.channels.values()]
        # float32 holds every id exactly: `num_words` stops well short of 2**24.
        return np.concatenate([ids[..., None], *extras], 2, dtype=np.float32)


def input_sizes(vocabulary: Vocabulary, features: Sequence[Feature]) -> InputSizes:
    """Return the sizes of the embedding tables and of the input's channels."""
    row_channels: list[int] = []
    start = 1
    for feature in features:
        row_channels += range(start, start + feature.row_width)
        start += feature.width
    return InputSizes(
        words=vocabulary.table_rows,
        subwords=max((feature.table_rows for feature in features), default=0),
        subword_slots=sum(feature.width for feature in features if feature.table_rows),
        dense_channels=sum(feature.width for feature in features if not feature.table_rows),
        row_channels=tuple(row_channels),
    )


def word_flags(
    vocabulary: Vocabulary, features: Sequence[Feature], unique_tokens: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each token, whether it is more than punctuation, and whether it is known."""
    is_word = np.array(
        [len(t) != 1 or unicodedata.category(t)[0] not in "PZ" for t in unique_tokens]
    )
    is_word[0] = False  # padding
    for feature in features:
        if (is_known := feature.known_mask(unique_tokens)) is not None:
            return is_word, is_word & is_known
    is_known = vocabulary.lookup(unique_tokens) > (OOV_ID if vocabulary.has_oov else 0)
    if vocabulary.settings.level == "piece":  # a word that has to be spelt out is a new one
        is_known &= np.array(
            [not (is_unknown(t) or t.startswith(CONTINUES)) for t in unique_tokens]
        )
    return is_word, is_word & is_known
